"""From any known export of readings to a plain wide or long table."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.progress import log
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.series import matching
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNTITLED, filled
from motewise.files.parsing.times import is_dated
from motewise.files.vendors import hobo, home_assistant, influx, wincc

_LOGGERS = ("timestamp record", "tmstamp recnbr", "createdat entryid")
"""The first columns of Campbell Scientific's TOA5 and TOACI1 files, and of ThingSpeak's."""

_SUFFIX = re.compile(r"[ _.]+(value ?y?|time(stamp)?)$", re.IGNORECASE)


def as_plain_table(table: Table, known: Collection[str]) -> Table:
    """The table without its vendor's habits. `known` are the sensors' ids, if there are any."""
    from_logger = hobo.is_export(table) or " ".join(list(table.plain)[:2]) in _LOGGERS
    table = influx.plain(table, known)
    table = stack_pairs(hobo.plain(home_assistant.plain(wincc.without_marks(table))))
    if from_logger and (own := matching(table.names, known)):
        # A logger adds channels of its own, such as the temperature of its panel.
        spare = [name for name in table.names if name not in own and not is_dated(table, name)]
        table = table.without([n for n in spare if n != "time"], "no sensor has such an id")
    return table


def stack_pairs(table: Table) -> Table:
    """A table of such pairs with a row for each reading; any other table as it is."""
    times, values = table.names[::2], table.names[1::2]
    if not (1 < len(times) == len(values) and all(is_dated(table, name) for name in times)):
        return table
    ids = [_pair_id(table, *pair) for pair in zip(times, values, strict=True)]
    if len(set(ids)) < len(ids) or any(is_dated(table, name) for name in values):
        return table
    when, what = (
        pd.concat([table.cells[name].astype(object) for name in names]) for names in (times, values)
    )
    cells = pd.DataFrame(
        {"time": when.array, "id": np.repeat(ids, len(table.cells)), "value": what.array},
        when.index,
    )
    log.info(f"{table.name}: each of {len(ids):,} sensors has its own column of times.")
    return replace(table, cells=cells[filled(when) | filled(what)], repeated={})


def _pair_id(table: Table, time: str, value: str) -> str:
    """The sensor's name, which may stand above either column."""
    name = table.repeated.get(value, value)
    if name.startswith(UNTITLED) or plain_name(name) in ROLES["value"]:
        name = table.repeated.get(time, time)
    return _SUFFIX.sub("", name)
