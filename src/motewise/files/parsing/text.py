"""Text cells: tidying them, and keeping spreadsheets from running them as formulas."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.arrays import Array, Bools

UNTITLED = "Unnamed: "
"""How the name of a column with no title starts, as in pandas."""
INDEX = "Unnamed: index"
"""The column that a frame's index becomes, if it has no name."""
PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
NUMBER = re.compile(r"[+\-\u2212]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
DATE = re.compile(
    r"(\w+,? )?(\d{4}[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4})(,?[ T]+\d\d?:.*)?"
)
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?", re.IGNORECASE)
_FEW = 100
# Leading apostrophes count too, so that removing one always undoes `guard`.
_FORMULA = r"^'*[\s\x{3000}]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^'*[\t\r]"
_SIGNED_NUMBER = r"^[+-]\d+\.?\d*$"


def matches(cells: pa.Array, pattern: str) -> Bools:
    """Which cells hold a regular expression, in any letter case."""
    found = pc.match_substring_regex(cells, pattern, ignore_case=True)
    return np.asarray(pc.fill_null(found, False))


def guard(cells: pa.Array) -> pa.Array:
    """The cells, with an apostrophe before any that a spreadsheet would take for a formula."""
    risky = matches(cells, _FORMULA) & ~matches(cells, _SIGNED_NUMBER)
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def tidy(cells: pa.Array) -> pa.Array:
    """A file's cells without padding or `guard`'s apostrophe, and with accents composed."""
    cells = pc.utf8_trim(cells, PADDING)
    guarded = matches(cells, "^'") & matches(cells, _FORMULA)
    cells = pc.if_else(guarded, pc.utf8_slice_codeunits(cells, 1), cells)
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    composed = [
        unicodedata.normalize("NFC", cell).replace("\u00a0", " ") for cell in cells.to_pylist()
    ]
    return pa.array(composed, cells.type)


def cell_text(cell: object) -> str:
    """Any cell as text. A whole number has no decimals, as in a spreadsheet."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None or cell is pd.NA or cell is pd.NaT else str(cell)


def as_text(column: pd.Series | pd.Index) -> pa.Array:
    """Any column as Arrow text, with no nulls."""
    if isinstance(column.dtype, pd.StringDtype):
        cells = pc.fill_null(pa.array(column.array, pa.large_string()), "")
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if column.dtype == object:
        return pa.array(map(cell_text, column.tolist()), pa.large_string())
    codes, distinct = factorized(column)
    return pa.array(map(cell_text, distinct), pa.large_string()).take(codes)


def factorized(column: pd.Series | pd.Index) -> tuple[Array, pd.Index]:
    """Each cell's code, and the distinct cells in order of appearance."""
    if isinstance(cells := column.array, pd.Categorical) and len(cells) and cells.codes.min() == 0:
        # Arrow's codes are in that order already: each new one is the next.
        highest = np.maximum.accumulate(cells.codes)
        if highest[0] == 0 and np.count_nonzero(highest[1:] != highest[:-1]) == highest[-1]:
            return cells.codes, cells.categories[: int(highest[-1]) + 1]
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # a database's or Parquet's lists
        return factorized(column.astype(str))
    return codes, pd.Index(distinct)


def join(*parts: pa.Array, between: str = "") -> pa.Array:
    """Columns of text, joined row by row."""
    return pc.binary_join_element_wise(*parts, pa.scalar(between, parts[0].type))


def cells_like(column: pd.Series, pattern: str) -> Bools:
    """Which cells of a column hold a regular expression. A category is searched only once."""
    if column.dtype != "category":
        return matches(as_text(column), pattern)
    return np.append(matches(as_text(column.cat.categories), pattern), False)[column.cat.codes]


def filled(column: pd.Series) -> Bools:
    """Which cells of a column hold anything."""
    is_typed = column.dtype.kind in "fiM"
    return column.notna().to_numpy() if is_typed else cells_like(column, f"[^{PADDING}]")


def without_rows(cells: pd.DataFrame, dropped: Array) -> pd.DataFrame:
    """Without the rows at sorted positions. Joining the stretches between a few copies no text."""
    if not len(dropped) or dropped[0] == len(cells) - len(dropped):
        return cells.iloc[: len(cells) - len(dropped)]
    if max(len(dropped), cells.shape[1]) > _FEW:
        return cells.take(np.delete(np.arange(len(cells)), dropped))
    stretches = zip([0, *(dropped + 1)], [*dropped, len(cells)], strict=True)
    return pd.concat([cells.iloc[start:stop] for start, stop in stretches])
