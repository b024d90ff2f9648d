"""`motewise serve`, `motewise emulate` and `motewise history`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, app, command
from motewise.cli.terminal import show_json

_LINK = (
    options.SENSORS,
    options.READINGS,
    Option("broker", str, "URL", "mqtt://127.0.0.1:1883 by default; mqtts:// for TLS."),
    options.file("ca_file", "The authority that signed the broker's certificate."),
    Option(
        "gateway",
        str,
        "NAME",
        "json (default), zigbee2mqtt, chirpstack or things-stack.",
        "gateway.preset",
    ),
    Option(
        "application",
        str,
        "ID",
        "The base topic, or the LoRaWAN application.",
        "gateway.application",
    ),
    Option(
        "field", list[str], "NAME", "A quantity's name in a payload; repeatable.", "gateway.field"
    ),
)


@command(
    app,
    *_LINK,
    options.LIMITS,
    options.WALLS,
    Option("client_id", str, "ID", "For MQTT; the store's own by default."),
    options.file("apply", "Send this reporting table to Zigbee2MQTT's devices."),
    options.flag("home_assistant", "Show estimates, alerts and faults there."),
    Option("command", str, "HEX", "What makes a LoRaWAN device report.", "gateway.command"),
    Option("interval", str, "LENGTH", "A round, as in 15min; the history's by default."),
    options.BUDGET,
    Option("error", float, "E", "Poll until the RMS error should be this low."),
    options.flag("listen_only", "Send no polls; report what they would save."),
    options.flag("emulated", "Follow the clock of `motewise emulate`."),
    options.file("store", "The SQLite file that keeps the readings."),
    Option("host", str, "ADDRESS", "The page's; 127.0.0.1 by default."),
    Option("port", int, "N", "The page's; 8050 by default."),
    *options.SETTINGS,
    *options.READING,
)
def serve(given: Given) -> None:
    """Run the fusion center on an MQTT broker, with a live page.

    With a --gateway and no --sensors it finds the devices itself. With neither it serves the
    built-in plant, which `motewise emulate` plays. The broker's login comes from
    MOTEWISE_MQTT_USERNAME and MOTEWISE_MQTT_PASSWORD.
    """
    from motewise.service import serving

    serving.serve(**given)


@command(
    app,
    *_LINK,
    Option(
        "history",
        str,
        "SHARE",
        "The early share of the rounds to skip; 60% by default.",
        "history_share",
    ),
    Option("rounds", int, "N", "Stop after so many rounds."),
    Option("speedup", float, "X", "Times real time; a round a second by default."),
    Option("loss", float, "P", "The chance of losing a poll or a reading."),
    Option("delay", str, "LENGTH", "A reading's mean delay, as in 20s."),
    Option("report_every", int, "ROUNDS", "Devices also report unasked, this often."),
    options.flag("loop", "Start again after the last round."),
    options.flag("no_wait", "Keep the clock going, with or without a service."),
    options.SEED,
    *options.USUAL,
)
def emulate(given: Given, no_wait: bool, json: bool) -> None:
    """Play a readings file, or the built-in plant, as devices on an MQTT broker."""
    from motewise.service import emulator

    if no_wait:
        given["wait"] = False
    done = emulator.emulate(**given)
    if json:
        show_json(asdict(done))
    else:
        print(
            f"Played {done.rounds:,} rounds: {done.polls:,} polls came, {done.readings:,} readings "
            f"went out, and {done.lost:,} messages were lost."
        )


@command(
    app,
    options.output("CSV or Parquet.", "motewise-history.csv", "FILE"),
    Option(
        "what",
        Literal["readings", "estimates", "events"],
        None,
        "What to write.",
        default="readings",
    ),
    Option(
        "all", bool, None, "Add readings dated in the future, and each one's status.", "everything"
    ),
)
def history(
    given: Given,
    store: Annotated[Path, Argument(metavar="STORE", help="The service's SQLite file.")] = Path(
        "motewise-live.sqlite"
    ),
) -> None:
    """Write the readings, estimates or events that `motewise serve` has stored."""
    from motewise.service.history import export_history

    table = export_history(store, **given)
    log.info(f"wrote {len(table):,} {given['what']} to {given['out']}")
