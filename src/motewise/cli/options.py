"""Options that several commands share, so that they agree."""

from pathlib import Path
from typing import Literal

from motewise.cli.command import Option
from motewise.files.options import Coordinates, DateOrder, Decimal


def output(help: str, default: str | None = None, metavar: str = "DIR") -> Option:
    """The option `--out`."""
    return Option(f"--out {metavar}", Path, help, default=default)


SENSORS = Option(
    "--sensors FILE", Path, "A table of sensors: id, and optionally zone and x,y or lon,lat."
)
READINGS = Option("--readings SOURCE", str, "A table, JSON, folder, live store or database URL.")
HISTORY = SENSORS, READINGS._replace(default=...)
"""For the commands that cannot work without readings."""

HAZARDS = Option("--hazards FILE", Path, "Where alarms start: x,y and optional weight,radius.")
WALLS = Option("--walls FILE", Path, "Walls: x1,y1,x2,y2 and optional floor,loss_db.")
LIMITS = Option("--limits FILE", Path, "Alert limits: zone or id, alert_low, alert_high.")
GATEWAYS = Option(
    "--gateways FILE", Path, "Gateways: id,x,y; one in the middle of each floor by default."
)
LINKS = Option("--links FILE", Path, "Measured links: source,target,rssi.")
CHANNELS = Option("--channels M", int, "Channels, each with a receiver; 1 to 16.")
SLOTS = Option("--slots K", int, "Slots for an alarm's first message.")
REACH = Option("--reach METRES", float, "A device wakes with chance exp(-distance/reach).")
RADIO = Option(
    "--radio",
    Literal["collision", "802.15.4", "lorawan"],
    "The papers' channel, or a real radio with its links and capture.",
    "radio.model",
)
DEADLINE = Option("--deadline TIME", str, "How soon a message must arrive, as in 2s.")
SEED = Option("--seed S", int, "Seed of every random stream.")
ALARM_SITE = (
    *(REACH, HAZARDS, RADIO, GATEWAYS, LINKS, WALLS, SEED),
    Option("--receiver FILE.py:CLASS", str, "Your own rule for who is heard."),
    Option("--packet-loss P", float, "The chance that a lone packet is lost."),
)
"""For the commands that send alarms over a radio."""

BUDGET = Option("--budget N", str, "Messages a round: a count, or a share; 20% by default.")
HISTORY_SHARE = Option(
    "--history SHARE", str, "The early rounds that are history; 60% by default.", "history_share"
)
DEVICE = Option("--device MODEL", str, "The devices' model, as in netvox-r718a, or a file.")
PERIOD = (
    Option("--from TIME", str, "The first date or time, as in 2025-03-07.", "start"),
    Option("--to TIME", str, "The last date or time. A date includes its whole day.", "end"),
)
BASELINE = Option("--baseline NAME", str, "Take paired differences from this one.")
THREADS = Option("--threads K", int, "Threads; one a core by default.")
JSON = Option("--json", bool, "Print the result as one JSON value.")
SET = Option("--set NAME=VALUE", list[str], "Any setting of docs/settings.md; may be repeated.")
SETTINGS = Option("--settings FILE", Path, "A TOML file of settings."), SET

READING = tuple(
    option.within("read")
    for option in (
        Option("--column ROLE=NAME", list[str], "Name a column, as in id=Tag.", "columns"),
        Option("--sheet NAME", list[str], "The sheet of a workbook."),
        Option("--encoding NAME", str, "The encoding of text that is not UTF-8, as in cp1252."),
        Option("--decimal", Decimal, "The decimal mark."),
        Option("--missing WORD", list[str], "A cell that means no reading."),
        Option("--coordinates", Coordinates, "What x and y are."),
        Option("--date-order", DateOrder, "How to read 01/02/2024."),
        Option("--timezone ZONE", str, "The zone of local times, as in Europe/Berlin."),
        Option("--step LENGTH", str, "Average readings into rounds, as in 15min."),
        Option("--quantity NAME", str, "Use only this quantity, as in co2."),
        Option("--query SQL", str, "What to select, if the readings are a database."),
    )
)
"""The fields of `ReadOptions`, which the job gets as `read`."""

USUAL = (*SETTINGS, JSON, *READING)
"""For a command that reads tables, has settings and prints a result."""
