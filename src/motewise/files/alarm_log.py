"""Alarm logs, and the journals that also record when alarms are cleared and acknowledged."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import other_columns, read_column
from motewise.files.parsing.table import Table
from motewise.files.parsing.times import TIME_ROLES, read_times, time_columns
from motewise.files.source import Source
from motewise.files.vendors import wincc

_ROLES = (*TIME_ROLES, "tag", "state")

_RAISED = r"(active|activated|alarm|alm|raised?|came in|coming|incoming|on|set|gekommen)\b.*"
_OVER = (
    r"(clear(ed)?|inactive|rtn|return.*|normal|ok|went out|going|outgoing|off|reset|gegangen)\b.*"
)
_ACKNOWLEDGED = r"(ack|acked|acknowledged?|quittiert)"
_PAIRED_SHARE = 0.75


def read_alarm_log(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """Columns `time` and `tag` (text), then any others, sorted by time.

    Of a journal that also records clearing and acknowledging, only the raised alarms are kept.

    >>> import motewise, pandas as pd
    >>> log = pd.DataFrame({"Time": ["31.01.2024 10:05", "31.01.2024 10:00"], "Tag": ["b", "a"]})
    >>> motewise.read_alarm_log(log)["tag"].tolist()
    ['a', 'b']
    """
    table = with_index(open_table(source, "alarms", _ROLES, read)).with_roles(_ROLES)
    table, found = wincc.without_marks(table), table.roles
    when = time_columns(table, found)
    tag = _tag_column(table, found, when)
    if found.get("state", tag) != tag:
        table = raised_alarms(table, found["state"], tag)
    table = table.keep(~table.rows_like(tag, ""), f"they have no tag in column {tag!r}")
    times, tags = read_times(table, when), table.ids(tag)
    columns = {"time": times, "tag": tags.astype("str")}
    alarms = pd.DataFrame({**columns, **other_columns(table, [*when, tag], columns)})
    alarms = alarms.take(times.argsort(kind="stable")).reset_index(drop=True)
    if table.from_file:
        first, last = alarms["time"].iloc[[0, -1]]
        log.info(
            f"Read {len(alarms):,} alarms of {len(tags.categories):,} tags ({tag!r}) "
            f"from {table.name}: {first} to {last}."
        )
    return alarms


def _tag_column(table: Table, found: dict[str, str], when: list[str]) -> str:
    """The column of tags: by its name, or as the only one beside the times."""
    left = [name for name in table.names if name not in when]
    if "tag" not in found and (len(left) != 1 or "tag" in table.read.columns):
        raise table.lacks("tag")
    tag = found.get("tag", left[0])
    numbers_rows = tag.lower() == "id" and len(left) > 1 and table.cells[tag].is_unique
    if numbers_rows and "tag" not in table.read.columns:
        raise table.lacks("tag")
    return tag


def raised_alarms(table: Table, state: str, tag: str) -> Table:
    """Without the rows that clear or acknowledge an alarm."""
    wincc = table.plain.get("stateafter")
    rows = table.rows_like(wincc, "1") if wincc else _by_ignition(table)
    rows = _by_words(table, state, tag) if rows is None else rows
    return table if rows is None else table.keep(rows, "they do not raise an alarm")


def _by_words(table: Table, state: str, tag: str) -> Bools | None:
    raised, over = table.rows_like(state, _RAISED), table.rows_like(state, _OVER)
    # A list with one row an alarm shows most of them as cleared; a journal raises each one too.
    codes, tags = table.labels(tag)
    raises, ends = (np.bincount(codes[rows], minlength=len(tags)) for rows in (raised, over))
    if np.minimum(raises, ends).sum() < _PAIRED_SHARE * ends.sum() or not raised.any():
        return None
    return ~over & ~table.rows_like(state, _ACKNOWLEDGED)


def _by_ignition(table: Table) -> Bools | None:
    """The rows that raise an alarm and are not the gateway's own events; None for other tables."""
    names = table.plain
    if "eventtype" not in names or not names.keys() & {"eventtime", "eventflags"}:
        return None
    if not table.rows_like(names["eventtype"], r"\d").all():
        return None
    rows = table.rows_like(names["eventtype"], "0")
    if "eventflags" in names:
        rows &= np.nan_to_num(read_column(table, names["eventflags"])) % 2 == 0
    return rows
