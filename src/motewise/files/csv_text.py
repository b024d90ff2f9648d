"""A frame as CSV, formatted a column at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise.files.parsing.text import as_text, guard, join, matches

_BLOCK_CELLS = 1 << 20
_TEXT = pa.large_string()


def csv_blocks(frame: pd.DataFrame, separator: str) -> Iterator[bytes]:
    """The lines of a CSV file in UTF-8, in blocks. Only the cells that need them get quotes."""
    names = _quoted(as_text(frame.columns.to_flat_index()))
    yield (separator.join(names.to_pylist()) + "\n").encode()
    if frame.empty:
        return
    columns = [column for _, column in frame.items()]
    units = [_finest_unit(column) for column in columns]
    rows = max(_BLOCK_CELLS // len(columns), 1000)
    for start in range(0, len(frame), rows):
        cells = [
            _cells(column.iloc[start : start + rows], unit)
            for column, unit in zip(columns, units, strict=True)
        ]
        lines = join(*cells, between=separator)
        yield ("\n".join(lines.to_pylist()) + "\n").encode()


def _cells(column: pd.Series, unit: str) -> pa.Array:
    if column.dtype.kind == "M":
        return _iso(pd.DatetimeIndex(column), unit)
    if column.dtype.kind not in "fiu":
        return _quoted(as_text(column))
    text = pc.fill_null(pa.array(column, from_pandas=True).cast(_TEXT), "")
    if (
        column.dtype.kind == "f"
        and not (column.fillna(0).to_numpy(float).round() != column.fillna(0)).any()
    ):
        # Other programs take a column of whole numbers for integers.
        return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    return text


def _finest_unit(column: pd.Series) -> str:
    """One precision for a whole column of times, since many parsers expect one format."""
    if column.dtype.kind != "M":
        return ""
    times = column.dropna().to_numpy("M8[us]")
    return "s" if (times == times.astype("M8[s]")).all() else "us"


def _iso(times: pd.DatetimeIndex, unit: str) -> pa.Array:
    local = times.tz_localize(None)
    text = pa.array(local.to_numpy(f"M8[{unit}]"), from_pandas=True).cast(_TEXT)
    text = pc.binary_replace_slice(text, 10, 11, "T")
    if times.tz is not None:
        codes, minutes = pd.factorize(
            np.nan_to_num((local - times.tz_convert(None)).total_seconds() / 60)
        )
        offsets = [
            f"{'-' if m < 0 else '+'}{abs(m) // 60:02.0f}:{abs(m) % 60:02.0f}" for m in minutes
        ]
        text = join(text, pa.array(offsets, _TEXT).take(codes))
    return pc.fill_null(text, "")


def _quoted(cells: pa.Array) -> pa.Array:
    cells = guard(cells)
    # A semicolon or tab would start a new cell in a spreadsheet that is set to split there.
    special = matches(cells, r'[",;|\t\r\n]')
    if not special.any():
        return cells
    mark = pa.scalar('"', _TEXT)
    return pc.if_else(special, join(mark, pc.replace_substring(cells, '"', '""'), mark), cells)
