"""Finding the table in a file: its header, and the rows around it that are not data."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from motewise.files.parsing.roles import ROLES, UNITS, plain_name, unit_symbol
from motewise.files.parsing.text import DATE, NUMBER

Row = Sequence[str]

HEAD_ROWS = 200


class Header(NamedTuple):
    """The columns' names and units, and the position of the first row of data."""

    names: Row | None
    units: Row
    start: int
    skipped: str
    """The first cell above the table, if there is one."""


def count_names(row: Row, wanted: Collection[str]) -> int:
    """How many cells of a row are names that the reader wants. `Date:` is a label, not a name."""
    cells = (cell for cell in row if not cell.endswith(":") and not NUMBER.fullmatch(cell))
    return len({name for name in map(plain_name, cells) if name in wanted})


def find_header(rows: Sequence[Row], wanted: Collection[str], timed: bool) -> Header:
    """The header among a file's first rows. In a `timed` table each row of data has a date."""
    dated = {at for at, row in enumerate(rows) if timed and _is_dated(row)}
    start = _first_data_row(rows, dated, timed)
    above = range(start + 1 if start < len(rows) else start)
    known = {at: count_names(rows[at], wanted) for at in above}
    width = _filled(rows[start]) if start < len(rows) else 1
    # The row that looks like data may be a header of numeric ids; a title is narrower than data.
    candidates = [
        at
        for at in above
        if (at < start and _filled(rows[at]) >= max(width - 1, min(width, 2)) and at not in dated)
        or (known[at] >= 2 and not any(map(NUMBER.fullmatch, rows[at])))
    ]

    def likeness(at: int) -> tuple[int, ...]:
        names_times = timed and count_names(rows[at], ROLES["time"]) > 0
        return names_times, known[at], len(set(rows[at]) - {""}), -at

    at = max(candidates, key=likeness, default=None)
    if at is None or (not timed and not known[at] and _filled(rows[at]) < width):
        start = start if start < len(rows) else 0
        while (
            start and any(map(NUMBER.fullmatch, rows[start - 1])) and ":" not in rows[start - 1][0]
        ):
            start -= 1  # a sensor that lacks a coordinate is no title
        return Header(None, (), start, _first_cell(rows[:start]))
    # Below the units, a logger may add a row that says how it sampled.
    below = list(takewhile(lambda row: _is_units(row, timed), rows[at + 1 : at + 2 + timed]))
    return Header(rows[at], below[0] if below else (), at + 1 + len(below), _first_cell(rows[:at]))


def _first_cell(rows: Sequence[Row]) -> str:
    return next((cell[:60] for row in rows for cell in row if cell), "")


def _is_dated(row: Row) -> bool:
    """Whether a row has a date, and is not a header of ids such as `10-01-02`."""
    return any(map(DATE.fullmatch, row)) and not (
        len(row) > 2 and plain_name(row[0]) in ROLES["time"]
    )


def _first_data_row(rows: Sequence[Row], dated: set[int], timed: bool) -> int:
    """The first row with a date, or else numbers, that is not one of an export's details."""
    filled = sorted(map(_filled, rows[len(rows) // 2 :]))
    narrowest = min(3, filled[len(filled) // 2]) if filled else 0
    wide = [at for at, row in enumerate(rows) if _filled(row) >= narrowest]
    if records := [at for at in wide if at in dated]:
        names = min(set(wide) - dated, default=len(rows))
        return next((at for at in records if at > names), records[0])
    numeric = (
        at
        for at in wide
        if sum(1 for cell in rows[at] if NUMBER.fullmatch(cell)) >= (1 if timed else 2)
        and not (timed and at == wide[0])
    )
    return next(numeric, len(rows))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_units(row: Row, timed: bool) -> bool:
    cells = [cell for cell in row if cell]
    datum = r"\d{4}|\d:\d\d|\d[-/.]\d\d?[-/.]\d" if timed else r"\d\d"
    if not cells or any(NUMBER.fullmatch(cell) or re.search(datum, cell) for cell in cells):
        return False
    stated = [unit_symbol(cell) in UNITS or cell[0] in "([°" for cell in cells]
    dashes = sum(not cell.strip("-=") for cell in cells)
    # An id followed only by dashes is a sensor with no position.
    return timed or dashes == len(cells) or (any(stated[1:]) and sum(stated) + dashes >= 2)
