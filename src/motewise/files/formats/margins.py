"""The rows and columns of a file that are not part of its table."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.arrays import Array, Bools
from motewise._runtime.progress import log
from motewise.files.parsing.text import PADDING, UNNAMED, cell_text, text_blocks

_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|avg|mean):?", re.IGNORECASE)
_REMARK = re.compile(
    r"eof$|end of|exported|generated|printed|source:|notes?:|\(?\d+ (rows|records)", re.IGNORECASE
)
# These could be ids in a layout.
_STATISTIC = re.compile(r"(min(imum)?|max(imum)?|median|count|std\.? ?(dev)?):?", re.IGNORECASE)
_FEW = 100


def filled(column: pd.Series) -> Bools:
    """Which cells of a column hold anything."""
    if column.dtype.kind in "fiM":
        return column.notna().to_numpy()
    blocks, codes = text_blocks(column)
    parts = [pc.not_equal(pc.utf8_trim(block, PADDING), "") for block in blocks.chunks]
    found = np.asarray(pa.chunked_array(parts, pa.bool_()))
    return found if codes is None else found.take(codes)


def without_rows(cells: pd.DataFrame, dropped: Array) -> pd.DataFrame:
    """Without the rows at sorted positions. Joining the stretches between a few copies no text."""
    if not len(dropped) or dropped[0] == len(cells) - len(dropped):
        return cells.iloc[: len(cells) - len(dropped)]
    if len(dropped) > _FEW or cells.shape[1] > _FEW:
        return cells.take(np.delete(np.arange(len(cells)), dropped))
    stretches = zip([0, *(dropped + 1)], [*dropped, len(cells)], strict=True)
    return pd.concat([cells.iloc[start:stop] for start, stop in stretches])


def without_blanks(cells: pd.DataFrame, headed: bool) -> pd.DataFrame:
    """Without empty rows, and the copies of the header that joining files leaves."""
    first = cells.iloc[:, 0]
    blank = np.flatnonzero(~filled(first))
    copies = (
        np.flatnonzero(first == first.name) if headed and first.dtype.kind == "O" else blank[:0]
    )
    for name in cells.columns[1:] if len(blank) or len(copies) else ():
        if len(blank):
            blank = blank[~filled(_rows(cells[name], blank))]
        if len(copies) and not name.startswith(UNNAMED):
            copies = copies[_rows(cells[name], copies) == name]
    return without_rows(cells, np.union1d(blank, copies))


def _rows(column: pd.Series, rows: Array) -> pd.Series:
    # Slicing first spares Arrow from joining all its blocks for the sake of the last few rows.
    return column.iloc[int(rows[0]) : int(rows[-1]) + 1].take(rows - rows[0])


def without_footer(name: str, cells: pd.DataFrame, timed: bool) -> pd.DataFrame:
    """Without the totals and remarks below a table that has no empty rows."""
    while len(cells) > 1:
        first = next(text for _, column in cells.items() if (text := _last(column)))
        if not (_SUMMARY.fullmatch(first) or (timed and _STATISTIC.fullmatch(first))):
            lone = (
                _REMARK.match(first)
                and sum(bool(_last(column)) for _, column in cells.items()) == 1
            )
            if not lone:
                break
        log.warning(f"{name}: left out the row {first!r} below the table.")
        cells = cells.iloc[:-1]
    return cells


def _last(column: pd.Series) -> str:
    return cell_text(column.iloc[-1]).strip(PADDING)
