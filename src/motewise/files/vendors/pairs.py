"""Trend exports, in which each sensor has a column of times beside its column of values."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.progress import log
from motewise.files.formats.margins import filled
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED
from motewise.files.parsing.times import is_dated

_SUFFIX = re.compile(r"[ _.]+(value ?y?|time(stamp)?)$", re.IGNORECASE)


def stack_pairs(table: Table) -> Table:
    """A table of such pairs with a row for each reading; any other table as it is."""
    times, values = table.names[::2], table.names[1::2]
    if (
        len(times) < 2
        or len(times) != len(values)
        or not all(is_dated(table, name) for name in times)
    ):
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
    if name.startswith(UNNAMED) or plain_name(name) in ROLES["value"]:
        name = table.repeated.get(time, time)
    return _SUFFIX.sub("", name)
