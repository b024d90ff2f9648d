"""The columns of a table that hold limits, whatever people call them, with their units."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.progress import log
from motewise.files.parsing.numbers import holds_numbers, read_column
from motewise.files.parsing.roles import SECONDS, split_unit
from motewise.files.parsing.table import Table
from motewise.readings.quantities import SUFFIXES
from motewise.readings.units import name_and_unit, symbol_of, unit_after

UNIT_OF = "unit_of_"
"""A limit's unit, if it was given one, is in the column with this before the limit's name."""

MAY_BE_LIMIT = re.compile(
    r"^(?!.*interval).*((?i:alert|alarm|limit|threshold|warn|critical|grenz|seuil)|(?<![a-z(\[])"
    r"(?i:t?(max|min)(imum)?|(hi|lo)+|high|low|upper|lower|[ul][cs]l|ceiling|range)(?![a-z]))"
)
"""The titles of columns that are named to the user if they are not understood."""

_LIMIT_WORD = re.compile(r"(alert|alarm|limit|threshold)s?", re.IGNORECASE)

_ROLES = {
    "alert_high": "high hi max maximum upper above",
    "alert_low": "low lo min minimum lower below",
    "alert_delay": "delay",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_BRACKETED = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")
_LETTER_UNITS = ("c", "f")


def limit_columns(table: Table, names: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Columns such as `alert_high_co2` and `alert_delay`, and the `names` that they came from."""
    columns: dict[str, Any] = {}
    used: dict[str, str] = {}
    for name in names:
        clean, unit = _limit_named(name)
        is_clean = name.casefold().startswith("alert")
        if not clean or not (is_clean or holds_numbers(table, name)):
            continue
        if not is_clean:
            log.warning(f"{table.name}: the column {name!r} is used as {clean}.")
        table.refuse(table.rows_like(name, "#.+"), name, "is a spreadsheet's error, and no limit")
        if clean.startswith("alert_delay"):
            values, units = read_durations(table, name), list[str]()
            table.refuse(values < 0, name, "must be 0 or more")
        else:
            values, units = _with_units(table, name, unit or symbol_of(table.units.get(name, "")))
        # One limit may be spread over several columns, as for several units.
        given = ~np.isnan(values)
        before = columns.get(clean, values * np.nan)
        table.refuse(given & ~np.isnan(before), name, f"is a second {clean} of this row")
        columns[clean], used[name] = np.where(given, values, before), clean
        if any(units):
            columns[UNIT_OF + clean] = np.where(given, units, columns.get(UNIT_OF + clean, ""))
    for name, clean in used.items():
        high = clean.replace("alert_low", "alert_high")
        if high != clean and not {UNIT_OF + clean, UNIT_OF + high} & {*columns, *names}:
            crossed = columns[clean] >= columns.get(high, np.inf)
            table.refuse(crossed, name, "must be below the sensor's alert_high")
    return columns, list(used)


def _limit_named(title: str) -> tuple[str, str]:
    """The clean name and the unit of a limit's column; no name if it is none.

    >>> _limit_named("Temperature high limit (F)"), _limit_named("max"), _limit_named("max_speed")
    (('alert_high_Temperature', '°F'), ('alert_high', ''), ('', ''))
    """
    name, unit = name_and_unit(title.strip())
    if found := _BRACKETED.fullmatch(name):
        is_quantity = found[2].casefold() in SUFFIXES
        name, unit = (" ".join(found.groups()), "") if is_quantity else found.groups()
    name = split_unit(name)[0] if "delay" in name.casefold() else name
    spaced = re.sub(r"(?i)(alert|alarm)(high|low|delay)", r"\1 \2", name)
    spaced = re.sub(r"(?<=[a-z])(?=Limit|Alarm|Alert|Threshold|Max|Min|Temp)", " ", spaced)
    # What follows a proper name is the quantity's, even a word such as `max`.
    if found := re.fullmatch(r"(?i)alert (high|low|delay)[ _]+(.+)", spaced.replace("_", " ", 1)):
        words, rest = ["alert", found[1]], [found[2]]
    else:
        words, rest = re.split(r"[ _-]+", spaced), []
    roles = [_ROLE_OF[word.casefold()] for word in words if word.casefold() in _ROLE_OF]
    rest += [w for w in words if w.casefold() not in _ROLE_OF and not _LIMIT_WORD.fullmatch(w)]
    if rest and rest[-1].casefold() in _LETTER_UNITS:
        unit = rest.pop()
    plain = "_".join(rest).casefold() in ("", *SUFFIXES) and roles != ["alert_delay"]
    if len(roles) != 1 or not (plain or any(map(_LIMIT_WORD.fullmatch, words))):
        return "", ""
    return "_".join(roles + rest), symbol_of(unit) or unit


def _with_units(table: Table, name: str, usual: str) -> tuple[Floats, list[str]]:
    """A column's numbers, and the unit of each: the one in its cell, or else the `usual` one."""
    cells = table.text(name).to_pylist()
    units = [unit_after(cell) for cell in cells]
    if any(units):
        bare = pd.array([*map(str.removesuffix, cells, units)], dtype="str")
        table = replace(table, cells=table.cells.assign(**{name: bare}))
    return read_column(table, name), [symbol_of(unit) or usual for unit in units]


def read_durations(table: Table, name: str) -> Floats:
    """Seconds, from lengths such as `15min` or `0:15:00`, or from numbers in the title's unit."""
    cells = pd.Series(table.text(name), dtype=str).str.replace(r"(?<=[\d ])d$", "D", regex=True)
    spelt = pd.to_timedelta(cells.where(cells.str.contains("[A-Za-z:]")), errors="coerce")
    lengths = spelt.dt.total_seconds().to_numpy()
    bare = replace(
        table, cells=table.cells[[name]].astype(object).mask(~np.isnan(lengths)[:, None])
    )
    seconds = np.fmax(lengths, SECONDS.get(table.unit(name), 1) * read_column(bare, name))
    return np.where(np.isposinf(seconds), np.nan, seconds)
