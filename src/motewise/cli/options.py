"""Options that several commands share, so that they agree."""

from pathlib import Path
from typing import Any, Literal

from motewise.cli.command import Argument, Option
from motewise.files.options import Coordinates, DateOrder, Decimal


def file(name: str, help: str, metavar: str = "FILE") -> Option:
    """A file that the job reads."""
    return Option(name, Path, metavar, help)


def output(help: str, default: str = "", metavar: str = "DIR") -> Option:
    """The option `--out`."""
    return Option("out", Path, metavar, help, default=Path(default) if default else None)


def argument(name: str, metavar: str, help: str, default: Any = ...) -> Option:
    """A file that is named without an option."""
    return Argument(name, Path, metavar, help, default=default)


def flag(name: str, help: str) -> Option:
    """An option without a value."""
    return Option(name, bool, None, help)


SENSORS = file("sensors", "A table of sensors: id, and optionally zone and x,y or lon,lat.")
READINGS = Option("readings", str, "SOURCE", "A table, JSON, folder, live store or database URL.")
HISTORY = SENSORS, READINGS._replace(default=...)
"""For the commands that cannot work without readings."""

HAZARDS = file("hazards", "Where alarms start: x,y and optional weight,radius.")
WALLS = file("walls", "Walls: x1,y1,x2,y2 and optional floor,loss_db.")
LIMITS = file("limits", "Alert limits: zone or id, alert_low, alert_high.")
GATEWAYS = file("gateways", "Gateways: id,x,y; one in the middle of each floor by default.")
LINKS = file("links", "Measured links: source,target,rssi.")
CHANNELS = Option("channels", int, "M", "Channels, each with a receiver; 1 to 16.")
SLOTS = Option("slots", int, "K", "Slots for an alarm's first message.")
REACH = Option("reach", float, "METRES", "A device wakes with chance exp(-distance/reach).")
RADIO = Option(
    "radio",
    Literal["collision", "802.15.4", "lorawan"],
    None,
    "The papers' channel, or a real radio with its links and capture.",
    "radio.model",
)
DEADLINE = Option("deadline", str, "TIME", "How soon a message must arrive, as in 2s.")
SEED = Option("seed", int, "S", "Seed of every random stream.")
ALARM_SITE = (
    *(REACH, HAZARDS, RADIO, GATEWAYS, LINKS, WALLS, SEED),
    Option("receiver", str, "FILE.py:CLASS", "Your own rule for who is heard."),
    Option("packet_loss", float, "P", "The chance that a lone packet is lost."),
)
"""For the commands that send alarms over a radio."""

BUDGET = Option("budget", str, "N", "Messages a round: a count, or a share; 20% by default.")
HISTORY_SHARE = Option(
    "history", str, "SHARE", "The early rounds that are history; 60% by default.", "history_share"
)
DEVICE = Option("device", str, "MODEL", "The devices' model, as in netvox-r718a, or a file.")
PERIOD = (
    Option("from_", str, "TIME", "The first date or time, as in 2025-03-07.", "start"),
    Option("to", str, "TIME", "The last date or time. A date includes its whole day.", "end"),
)
BASELINE = Option("baseline", str, "NAME", "Take paired differences from this one.")
THREADS = Option("threads", int, "K", "Threads; one a core by default.")
JSON = flag("json", "Print the result as one JSON value.")
SET = Option("set", list[str], "NAME=VALUE", "Any setting of docs/settings.md; may be repeated.")
SETTINGS = file("settings", "A TOML file of settings."), SET

READING = tuple(
    option.within("read")
    for option in (
        Option("column", list[str], "ROLE=NAME", "Name a column, as in id=Tag.", "columns"),
        Option("sheet", list[str], "NAME", "The sheet of a workbook."),
        Option("encoding", str, "NAME", "The encoding of text that is not UTF-8, as in cp1252."),
        Option("decimal", Decimal, None, "The decimal mark."),
        Option("missing", list[str], "WORD", "A cell that means no reading."),
        Option("coordinates", Coordinates, None, "What x and y are."),
        Option("date_order", DateOrder, None, "How to read 01/02/2024."),
        Option("timezone", str, "ZONE", "The zone of local times, as in Europe/Berlin."),
        Option("step", str, "LENGTH", "Average readings into rounds, as in 15min."),
        Option("quantity", str, "NAME", "Use only this quantity, as in co2."),
        Option("query", str, "SQL", "What to select, if the readings are a database."),
    )
)
"""The fields of `ReadOptions`, which the job gets as `read`."""

USUAL = (*SETTINGS, JSON, *READING)
"""For a command that reads tables, has settings and prints a result."""
