"""From a path or a frame to a `Table`, without the rows and columns that are not its own."""

import csv
import io
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from motewise._runtime.arrays import Array
from motewise._runtime.errors import MAX_ROWS, InputError, listed, option, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.delimited import TextFile, read_delimited
from motewise.files.formats.header import HEAD_ROWS, Header, count_names, find_header
from motewise.files.options import ReadOptions, several
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.table import NoSuchTableError, Table
from motewise.files.parsing.text import (
    INDEX,
    PADDING,
    UNTITLED,
    cell_text,
    filled,
    tidy,
    without_rows,
)
from motewise.files.source import Source, is_url, shown

MAX_FILE_BYTES, HEAD_BYTES = 4 * 2**30, 1 << 15

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

# Columns that tell one kind of table from the others in a workbook.
_TELLING = {name for role in ("time", "date", "x", "lon", "slot") for name in ROLES[role]}

_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|avg|mean):?", re.IGNORECASE)
_REMARK = re.compile(
    r"eof$|end of|exported|generated|printed|source:|notes?:|\(?\d+ (rows|records)", re.IGNORECASE
)
# These could be ids in a layout.
STATISTIC = re.compile(r"(min(imum)?|max(imum)?|median|count|std\.? ?(dev)?):?", re.IGNORECASE)


def first_bytes(path: Path, most: int = HEAD_BYTES) -> bytes:
    """A file's start, unpacked. What is wrong with a path is for its reader to say."""
    try:
        return bytes(pa.input_stream(path).read(most)) if path.is_file() else b""
    except OSError:
        return b""


def open_table(
    source: Source, what: str, roles: Sequence[str], read: ReadOptions | None, text: bytes = b""
) -> Table:
    """The table of `what`, whose header is recognised by the names of `roles`.

    If its `text` is given, `source` only names it.
    """
    read = read or ReadOptions()
    if isinstance(source, pd.DataFrame):
        return frame_table(source, f"the {what} frame", read, from_file=False)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"{what} must be a path or a pandas DataFrame, not {type(source).__name__}"
        )
    if is_url(source):
        raise InputError(f"{shown(source)}: only readings can come from a database, not {what}")
    try:
        table = _from_file(Path(source), roles, read, text)
    except OSError as error:
        raise InputError(
            f"{source}: {os.strerror(error.errno) if error.errno else error}"
        ) from None
    except UnicodeError:
        raise InputError(
            f"{source} mixes encodings; save it as UTF-8, or add {option('encoding', 'NAME')}"
        ) from None
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"{source} cannot be read as a table: {str(error)[:200]}") from None
    if table.cells.empty:
        raise NoSuchTableError(f"{source} is empty: it has no rows of {what}")
    return table


def with_index(table: Table) -> Table:
    """The table with a frame's index as its first columns, unless that only counts rows."""
    index = table.cells.index
    if index.name is None and index.nlevels == 1 and pd.api.types.is_integer_dtype(index):
        return table
    levels = {
        INDEX if name is None else str(name): index.get_level_values(level)
        for level, name in enumerate(index.names)
        if name not in table.cells.columns
    }
    cells = pd.concat([pd.DataFrame(levels), table.cells.reset_index(drop=True)], axis="columns")
    return replace(table, cells=cells)


def frame_table(frame: pd.DataFrame, name: str, read: ReadOptions, from_file: bool = True) -> Table:
    """A frame as a table. One that is `from_file` is tidied as a file's would be."""
    require_at_most(len(frame), MAX_ROWS, f"rows in {name}")
    columns = frame.columns
    # `pivot` leaves the name of the values above the ids.
    while isinstance(columns, pd.MultiIndex) and len(columns.unique(0)) == 1 < columns.nlevels:
        columns = columns.droplevel(0)
    names, repeated = _unique([*map(cell_text, columns.tolist())])
    frame = frame.set_axis(names, axis="columns")
    return Table(name, frame, read, repeated, from_file=from_file, verbatim=True)


def _from_file(path: Path, roles: Sequence[str], read: ReadOptions, text: bytes) -> Table:
    name, path = str(path), path.expanduser()
    require_at_most(len(text) or path.stat().st_size, MAX_FILE_BYTES, f"bytes in {name}")
    # A pipe reads only once.
    source = path if not text and path.is_file() else pa.py_buffer(text or path.read_bytes())
    given = [title for role in roles for title in several(read.columns.get(role, ()))]
    wanted = {usual for role in roles for usual in ROLES[role]} | set(map(plain_name, given))
    timed = "time" in roles
    with pa.input_stream(source) as stream:
        signature = stream.read(4)
        if signature == _PARQUET:
            return frame_table(_read_parquet(stream, name), name, read)
        if signature in _WORKBOOKS:
            data, sheets = signature + stream.read(), several(read.sheet)
            table = _under_header(name, read, *read_workbook(data, name, wanted, timed, sheets))
        else:
            file = TextFile.scan(name, source, read.encoding)
            table = _under_header(name, read, *read_delimited(file, wanted, timed, read))
    # Motewise writes plans itself, so there a last row called "Total" is a device.
    return (
        table if "slot" in roles else replace(table, cells=without_footer(name, table.cells, timed))
    )


def _read_parquet(stream: pa.NativeFile, name: str) -> pd.DataFrame:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream)
    require_at_most(file.metadata.num_rows, MAX_ROWS, f"rows in {name}")
    frame: pd.DataFrame = file.read().to_pandas()
    return frame


def _under_header(
    name: str, read: ReadOptions, header: Header, cells: pd.DataFrame, separator: str = ""
) -> Table:
    """Name the columns, and drop the rows and columns that are not the table's."""
    titles = tidy(pa.array(header.names or (), pa.string())).to_pylist()
    titles = [*titles, *[""] * cells.shape[1]][: cells.shape[1]]
    used = [at for at, title in enumerate(titles) if title or filled(cells.iloc[:, at]).any()]
    if not used:
        return Table(name, pd.DataFrame(), read)
    if header.skipped:
        log.info(f"{name}: left out the rows above the table, from {header.skipped!r} on.")
    headed = header.names is not None
    names, repeated = _unique(
        [titles[at] or f"{UNTITLED}{at}" if headed else str(n + 1) for n, at in enumerate(used)]
    )
    units = dict(
        zip(names, (header.units[at] for at in used if at < len(header.units)), strict=False)
    )
    cells = (cells if len(used) == len(titles) else cells.iloc[:, used]).set_axis(names, axis=1)
    cells = without_blanks(cells, headed)
    table = Table(name, cells, read, repeated, units, separator, headed, from_file=True)
    unnamed_last = separator and header.names and used[-1] >= len(header.names)
    if unnamed_last and (spilt := filled(cells.iloc[:, -1])).any():
        advice = f"put quotes around any cell that holds {separator!r}"
        raise table.error(spilt.argmax(), f"more cells than the header has names; {advice}")
    return table


def _unique(names: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The names made unique, and the first spelling of each that had to change."""
    unique: dict[str, str] = {}
    for at, name in enumerate(names):
        unique[f"{name} #{at + 1}" if name in unique else name] = name
    return list(unique), {new: old for new, old in unique.items() if new != old}


def read_workbook(
    data: bytes, name: str, wanted: Collection[str], timed: bool, chosen: Sequence[str]
) -> tuple[Header, pd.DataFrame]:
    """The header and the cells below it, indexed by row, of the one sheet that fits."""
    sheets = _load_sheets(data, name, chosen)
    headers = {
        title: find_header(
            [[cell_text(cell).strip(PADDING) for cell in row] for row in rows[:HEAD_ROWS]],
            wanted,
            timed,
        )
        for title, rows in sheets.items()
    }
    telling = _TELLING.intersection(wanted)
    fitting = [title for title in sheets if count_names(headers[title].names or (), telling)]
    titles = fitting or list(sheets)
    if not titles:
        raise InputError(f"{name} is empty")
    advice = option("sheet", "NAME")
    if len(titles) > 1:
        raise InputError(f"{name} has the sheets {listed(titles)}; choose one with {advice}")
    if len(sheets) > 1:
        log.info(f"{name}: read the sheet {titles[0]!r}; choose another with {advice}.")
    header, rows = headers[titles[0]], sheets[titles[0]]
    cells = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object)
    return header, cells.iloc[header.start :]


def _load_sheets(data: bytes, name: str, chosen: Sequence[str]) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [title for title in book.sheet_names if title in chosen]
        if chosen and not titles and len(book.sheet_names) > 1:
            raise InputError(
                f"{name} has no sheet {listed(chosen)}, only {listed(book.sheet_names)}"
            )
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in titles or book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from None
    return {title: rows for title, rows in sheets.items() if rows}


def without_blanks(cells: pd.DataFrame, headed: bool) -> pd.DataFrame:
    """Without empty rows, and the copies of the header that joining files leaves."""
    first = cells.iloc[:, 0]
    blank = np.flatnonzero(~filled(first))
    copies = np.flatnonzero(headed and first.dtype.kind == "O" and first == first.name)
    for name in cells.columns[1:]:
        if len(blank):
            blank = blank[~filled(_rows(cells[name], blank))]
        if len(copies) and not name.startswith(UNTITLED):
            copies = copies[_rows(cells[name], copies) == name]
    return without_rows(cells, np.union1d(blank, copies))


def _rows(column: pd.Series, rows: Array) -> pd.Series:
    # Slicing first spares Arrow from joining all its blocks for the sake of the last few rows.
    return column.iloc[int(rows[0]) : int(rows[-1]) + 1].take(rows - rows[0])


def without_footer(name: str, cells: pd.DataFrame, timed: bool) -> pd.DataFrame:
    """Without the totals and remarks below a table that has no empty rows."""
    while len(cells) > 1:
        first = next(text for _, column in cells.items() if (text := _last(column)))
        remark = _REMARK.match(first) and sum(bool(_last(c)) for _, c in cells.items()) == 1
        if not (remark or _SUMMARY.fullmatch(first) or (timed and STATISTIC.fullmatch(first))):
            break
        log.warning(f"{name}: left out the row {first!r} below the table.")
        cells = cells.iloc[:-1]
    return cells


def _last(column: pd.Series) -> str:
    return cell_text(column.iloc[-1]).strip(PADDING)
