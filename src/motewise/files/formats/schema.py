"""The types in which Arrow reads a large text file, judged by its first rows."""

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
from pyarrow.csv import ConvertOptions

from motewise.files.formats.header import NUMBER, Row
from motewise.files.options import ReadOptions, several
from motewise.files.parsing.numbers import is_no_value
from motewise.files.parsing.roles import ROLES, plain_name

_WORDS = pa.dictionary(pa.int32(), pa.string())
_USUAL_GAPS = (
    *("", "-", "--", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "unavailable", "unknown"),
    *("No Data", "Bad", "Bad Input", "I/O Timeout", "Comm Fail", "Shutdown", "Scan Off", "Error"),
)
_DECIMALS = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
_THOUSANDS = re.compile(r"[+-]?[1-9][.,]\d{3}")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z?)")


def all_text(width: int, sample: Sequence[bytes], separator: str) -> ConvertOptions:
    """Every column is text. Those that repeat themselves in `sample` store each word once."""
    types = {str(at): pa.large_string() for at in range(width)}
    mark = separator.encode()
    rows = (row for line in sample if len(row := line.split(mark)) == width)
    for at, column in enumerate(zip(*rows, strict=True)):
        if 2 * len(set(column)) < len(column):
            types[str(at)] = _WORDS
    return ConvertOptions(column_types=types)


def typed_readings(
    text: ConvertOptions,
    names: Row,
    rows: Sequence[Row],
    separator: str,
    wanted: Collection[str],
    read: ReadOptions,
) -> ConvertOptions:
    """`text`, but with numbers for the readings, and times in ISO 8601 or as whole numbers.

    A later cell that fits no such type makes Arrow fail, so nothing is misread.
    """
    types, gaps, numeric = text.column_types, {*_USUAL_GAPS, *several(read.missing)}, {}
    plain = [plain_name(name) for name in names]
    # Beside a column of values, other numbers may be labels such as 001.
    values = set(plain).intersection(ROLES["value"]) or set(plain).difference(wanted, [""])
    for at, (name, cells) in enumerate(zip(plain, zip(*rows, strict=False), strict=False)):
        if name in ROLES["time"] and (time := _ISO_TIME.fullmatch(cells[0])):
            types[str(at)] = pa.timestamp("us", "UTC" if time[3] else None)
        elif name in ROLES["time"] and cells[0].isdecimal():
            types[str(at)] = pa.int64()
        elif name in values and _holds_readings(cells, gaps):
            numeric[str(at)] = cells
    mark = _decimal_mark(list(numeric.values()), separator, read)
    types |= dict.fromkeys(numeric, pa.float64() if mark else pa.int64())
    return ConvertOptions(column_types=types, null_values=sorted(gaps), decimal_point=mark or ".")


def _holds_readings(cells: Row, gaps: set[str]) -> bool:
    """Whether a column starts with numbers or with words for none, which join the `gaps`."""
    for cell in cells:
        if NUMBER.fullmatch(cell):
            return True
        if cell not in gaps and not is_no_value(cell):
            return False
        gaps.add(cell)
    return not any(cells)


def _decimal_mark(columns: Sequence[Row], separator: str, read: ReadOptions) -> str | None:
    """None if a mark could be grouping thousands. Then only whole numbers can be trusted."""
    if read.decimal:
        return "." if read.decimal == "point" else ","
    clear = (_DECIMALS.fullmatch(cell) for cells in columns for cell in cells)
    if found := next(filter(None, clear), None):
        return found[1]
    whole = any(cell.isdigit() for cells in columns for cell in cells)
    if whole or any(all(map(_THOUSANDS.fullmatch, cells)) for cells in columns):
        return None
    return "," if separator == ";" else "."
