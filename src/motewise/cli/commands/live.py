"""`motewise serve`, `motewise emulate` and `motewise history`."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import motewise
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, app, command
from motewise.cli.terminal import Output

_LINK = (
    options.SENSORS,
    options.READINGS,
    Option(
        "broker", str, "URL", "The MQTT broker; mqtt://127.0.0.1:1883 by default, mqtts:// for TLS."
    ),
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
    Option("client_id", str, "ID", "The MQTT client id; the store's own by default."),
    options.file("apply", "A reporting table, or a schedule's folder, to send to the devices."),
    Option("notify", list[str], "URL", "Send messages to this Apprise URL; repeatable."),
    options.flag("home_assistant", "Show the sensors in Home Assistant."),
    Option(
        "command", str, "HEX", "The bytes that make a LoRaWAN device report.", "gateway.command"
    ),
    Option("interval", str, "LENGTH", "A round, as in 15min; the history's by default."),
    options.BUDGET,
    Option("error", float, "E", "Poll until the RMS error should be this low."),
    options.flag("listen_only", "Send no polls; report what they would save."),
    options.flag("emulated", "Follow the clock of `motewise emulate`."),
    options.file(
        "store", "The SQLite file of readings and alerts; motewise-live.sqlite by default."
    ),
    Option("host", str, "ADDRESS", "Where the page listens; 127.0.0.1 by default."),
    Option("port", int, "N", "The page's port; 8050 by default."),
    *options.SETTINGS,
    *options.READING,
)
def serve(given: Given, settings: Path | None) -> None:
    """Watch sensors live on an MQTT broker, with alerts, messages and a page.

    With a --gateway and no --sensors it finds the devices itself. With neither it serves the
    built-in plant, which `motewise emulate` plays. The broker's login comes from
    MOTEWISE_MQTT_USERNAME and MOTEWISE_MQTT_PASSWORD, more URLs to notify from MOTEWISE_NOTIFY,
    and the password for acting on the page from MOTEWISE_PAGE_PASSWORD. The --settings file may
    also name the tables and hold the limits, which are read again whenever they change.
    """
    motewise.serve(**given, settings_file=settings)


@command(
    app,
    *_LINK,
    options.HISTORY_SHARE._replace(help="The early rounds to skip; 60% by default."),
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
def emulate(given: Given, no_wait: bool) -> Output:
    """Play a readings file, or the built-in plant, as devices on an MQTT broker."""
    if no_wait:
        given["wait"] = False
    done = motewise.emulate(**given)
    yield asdict(done)
    yield (
        f"Played {done.rounds:,} rounds: {done.polls:,} polls came, {done.readings:,} readings "
        f"went out, and {done.lost:,} messages were lost."
    )


@command(
    app,
    options.argument("store", "STORE", "The service's SQLite file.", "motewise-live.sqlite"),
    *options.PERIOD,
    options.output("The CSV or Parquet file to write.", "motewise-history.csv", "FILE"),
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
def history(given: Given) -> None:
    """Write the readings, estimates, events or acts that `motewise serve` has stored.

    Times are in UTC, unless one is given with an offset, as in 2025-03-07T14:30+01:00.
    """
    table = motewise.export_history(**given)
    log.info(f"wrote {len(table):,} {given['what']} to {given['out']}")
