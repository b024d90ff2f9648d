"""Onset HOBO loggers' exports, whose titles hold the clock's offset and each channel's details."""

import re
from dataclasses import replace

import pandas as pd

from motewise.files.parsing.table import Table

_TIME = re.compile(r"(?:Dat\w+[ -])?\w+\W+GMT ?([+-]\d\d:?\d\d)\)?", re.IGNORECASE)
# Temp, °C (LGR S/N: 101, SEN S/N: 102, LBL: Hall)
_CHANNEL = re.compile(
    r"(?P<quantity>[^,]+), (?P<unit>.+?) \(LGR S/N: (?P<logger>\w+)(, SEN S/N: (?P<probe>[\w-]+))?"
    r"(, LBL: (?P<label>.+))?\)"
)


def is_export(table: Table) -> bool:
    """Whether HOBOware wrote the table."""
    return any(map(_TIME.fullmatch, table.names[:3]))


def plain(table: Table) -> Table:
    """With the offset in each time, and each channel named by its label or serial number."""
    if not is_export(table):
        return table
    clock = next(filter(None, map(_TIME.fullmatch, table.names)))
    titles = {clock[0]: "time"}
    for found in filter(None, map(_CHANNEL.fullmatch, table.names)):
        sensor = found["label"] or found["probe"] or found["logger"]
        titles[found[0]] = f"{sensor} {found['quantity']} ({found['unit']})"
    events = [name for name in table.names if "LGR S/N" in name and name not in titles]
    table = table.without([name for name in ("#", *events) if name in table.names], "no readings")
    times = pd.Series(table.text(clock[0]), table.cells.index, dtype=str) + f" {clock[1]}"
    return replace(table, cells=table.cells.assign(**{clock[0]: times}).rename(columns=titles))
