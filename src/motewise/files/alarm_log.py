"""Alarm logs."""

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_DEVICES, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import other_columns
from motewise.files.parsing.table import Table
from motewise.files.parsing.times import TIME_ROLES, read_times, time_columns
from motewise.files.source import Source
from motewise.files.vendors import wincc
from motewise.files.vendors.journals import raised_alarms

_ROLES = (*TIME_ROLES, "tag", "state")


def read_alarm_log(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """Columns `time` and `tag` (text), then any others, sorted by time.

    Of a journal that also records clearing and acknowledging, only the raised alarms are kept.

    >>> import motewise, pandas as pd
    >>> log = pd.DataFrame({"Time": ["31.01.2024 10:05", "31.01.2024 10:00"], "Tag": ["b", "a"]})
    >>> motewise.read_alarm_log(log)["tag"].tolist()
    ['a', 'b']
    """
    table = with_index(open_table(source, "alarms", _ROLES, read))
    if not len(table.cells):
        raise InputError(f"{table.name} has no rows")
    table = wincc.without_marks(table)
    found = table.find(_ROLES)
    when = time_columns(table, found)
    tag = _tag_column(table, found, when)
    if found.get("state", tag) != tag:
        table = raised_alarms(table, found["state"], tag)
    table = table.keep(~table.rows_like(tag, ""), f"they have no tag in column {tag!r}")
    codes, tags = table.labels(tag)
    require_at_most(len(tags), MAX_DEVICES, f"tags in {table.name}")
    times = read_times(table, when)
    columns = {"time": times, "tag": pd.array(tags, dtype="str").take(codes)}
    alarms = pd.DataFrame({**columns, **other_columns(table, [*when, tag], columns)})
    alarms = alarms.take(times.argsort(kind="stable")).reset_index(drop=True)
    if table.from_file:
        first, last = alarms["time"].iloc[[0, -1]]
        log.info(
            f"Read {len(alarms):,} alarms of {len(tags):,} tags ({tag!r}) from {table.name}: "
            f"{first} to {last}."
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
