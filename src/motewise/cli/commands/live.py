"""`motewise serve`, `motewise emulate` and `motewise history`."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import motewise
from motewise._runtime.progress import log
from motewise.cli.command import Given, Option, app, command
from motewise.cli.options import (
    BUDGET,
    HISTORY_SHARE,
    LIMITS,
    PERIOD,
    READING,
    READINGS,
    SEED,
    SENSORS,
    SETTINGS,
    USUAL,
    WALLS,
    output,
)
from motewise.cli.terminal import Output

_LINK = (
    SENSORS,
    READINGS,
    Option(
        "--broker URL", str, "The MQTT broker; mqtt://127.0.0.1:1883 by default, mqtts:// for TLS."
    ),
    Option("--ca-file FILE", Path, "The authority that signed the broker's certificate."),
    Option(
        "--gateway NAME",
        str,
        "json (default), zigbee2mqtt, chirpstack or things-stack.",
        "gateway.preset",
    ),
    Option(
        "--application ID",
        str,
        "The base topic, or the LoRaWAN application.",
        "gateway.application",
    ),
    Option(
        "--field NAME", list[str], "A quantity's name in a payload; repeatable.", "gateway.field"
    ),
)


@command(
    app,
    *_LINK,
    LIMITS,
    WALLS,
    Option("--client-id ID", str, "The MQTT client id; the store's own by default."),
    Option(
        "--apply FILE", Path, "A reporting table, or a schedule's folder, to send to the devices."
    ),
    Option("--notify URL", list[str], "Send messages to this Apprise URL; repeatable."),
    Option("--home-assistant", bool, "Show the sensors in Home Assistant."),
    Option("--command HEX", str, "The bytes that make a LoRaWAN device report.", "gateway.command"),
    Option("--interval LENGTH", str, "A round, as in 15min; the history's by default."),
    BUDGET,
    Option("--error E", float, "Poll until the RMS error should be this low."),
    Option("--listen-only", bool, "Send no polls; report what they would save."),
    Option("--emulated", bool, "Follow the clock of `motewise emulate`."),
    Option("--store FILE", Path, "Keeps readings and alerts; motewise-live.sqlite by default."),
    Option("--host ADDRESS", str, "Where the page listens; 127.0.0.1 by default."),
    Option("--port N", int, "The page's port; 8050 by default."),
    *SETTINGS,
    *READING,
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
    HISTORY_SHARE._replace(help="The early rounds to skip; 60% by default."),
    Option("--rounds N", int, "Stop after so many rounds."),
    Option("--speedup X", float, "Times real time; a round a second by default."),
    Option("--loss P", float, "The chance of losing a poll or a reading."),
    Option("--delay LENGTH", str, "A reading's mean delay, as in 20s."),
    Option("--report-every ROUNDS", int, "Devices also report unasked, this often."),
    Option("--loop", bool, "Start again after the last round."),
    Option("--no-wait", bool, "Keep the clock going, with or without a service."),
    SEED,
    *USUAL,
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
    Option("store STORE", Path, "The service's SQLite file.", default="motewise-live.sqlite"),
    *PERIOD,
    output("The CSV or Parquet file to write.", "motewise-history.csv", "FILE"),
    Option(
        "--what",
        Literal["readings", "estimates", "events", "acts"],
        "What to write.",
        default="readings",
    ),
    Option("--all", bool, "Add readings dated in the future, and each one's status.", "everything"),
)
def history(given: Given) -> None:
    """Write the readings, estimates, events or acts that `motewise serve` has stored.

    Times are in UTC, unless one is given with an offset, as in 2025-03-07T14:30+01:00.
    """
    table = motewise.export_history(**given)
    log.info(f"wrote {len(table):,} {given['what']} to {given['out']}")
