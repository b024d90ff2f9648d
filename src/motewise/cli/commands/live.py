"""`motewise serve`, `motewise emulate` and `motewise history`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from motewise._runtime.errors import InputError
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
    options.file("apply", "A reporting table, or a schedule's folder, to send to the devices."),
    Option("notify", list[str], "URL", "Send messages to this Apprise URL; repeatable."),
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
def serve(given: Given, context: typer.Context, settings: Path | None) -> None:
    """Run the fusion center on an MQTT broker, with a live page.

    With a --gateway and no --sensors it finds the devices itself. With neither it serves the
    built-in plant, which `motewise emulate` plays. The broker's login comes from
    MOTEWISE_MQTT_USERNAME and MOTEWISE_MQTT_PASSWORD, more URLs to notify from MOTEWISE_NOTIFY,
    and the password for acting on the page from MOTEWISE_PAGE_PASSWORD. The --settings file may
    also name the tables and hold the limits, which are read again whenever they change.
    """
    from motewise.service import serving

    if context.args:  # the usual message would quote them, and one may be a URL with a secret
        raise InputError("serve takes only options; give --settings FILE, and one --notify a URL")
    serving.serve(**given, settings_file=settings)


app.registered_commands[-1].context_settings = {"allow_extra_args": True}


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
        Literal["readings", "estimates", "events", "acts"],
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
    store: Annotated[
        Path, typer.Argument(metavar="STORE", help="The service's SQLite file.")
    ] = Path("motewise-live.sqlite"),
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="A date or time; UTC by default.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="A date includes its whole day.")
    ] = None,
) -> None:
    """Write the readings, estimates, events or acts that `motewise serve` has stored."""
    from motewise.service.history import export_history

    table = export_history(store, **given, start=start, end=end)
    log.info(f"wrote {len(table):,} {given['what']} to {given['out']}")
