"""Text files of separated cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.formats.encoding import TextFile
from motewise.files.formats.header import DATE, HEAD_ROWS, NUMBER, Header, Row, find_header
from motewise.files.formats.separators import find_separator, is_aligned, is_spaced, split_line
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.text import PADDING
from motewise.files.vendors import wincc

_HEAD_BYTES = 1 << 20
_NARROW = 20
# A row ends at a line break that is outside quotes.
_ROW = re.compile(rb'(?!\Z)(?:(?<![^,;|\s])"(?:[^"]+|"")*+"|[^\r\n"]+|")*+(?:\r\n|\r|\n|\Z)')
_DECIMALS = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
_SCHEMA_ROWS = 2000
_CLOCK = re.compile(r"\d\d?:\d\d.*")


def read_delimited(
    file: TextFile, wanted: Collection[str], timed: bool
) -> tuple[Header, pd.DataFrame, str]:
    """The header, the cells below it (as text, indexed by line) and the separator."""
    head, sample = _head(file)
    separator = find_separator(head)
    if is_aligned(head) if separator == " " else is_spaced(head, separator):
        file = _without_alignment(file, separator)
        head, sample = _head(file)
    rows = [split_line(line, separator) for line in head]
    header = find_header(rows, wanted, timed)
    body = [row for row in rows[header.start :] if any(row)]
    if not body:
        return header, pd.DataFrame(), separator
    if separator == " " and header.names:
        header = replace(header, names=_align_names(header.names, body[0]))
    width = max(len(header.names or ()), Counter(map(len, body)).most_common(1)[0][0])
    schema = _schema(sample, separator, width)
    # A row of readings that lacks a cell does not say which, unless its writer trims empty ends.
    ends = [row[-1] for row in body if len(row) == width]
    exact = "value" in wanted and timed and any(map(NUMBER.fullmatch, ends)) and not _trims(body)

    def below_header() -> pa.NativeFile:
        stream = file.open()
        stream.read(sum(len(line.encode()) for line in head[: header.start]))
        return stream

    if len(sample) >= _HEAD_BYTES:
        # Most large files are flawless, and Arrow can read their numbers as it goes, on all cores.
        mark = _evident_mark(body, separator) if timed and "value" in wanted else None
        typed = _with_numbers(schema, header.names or (), body[0], wanted) if mark else schema
        with suppress(pa.ArrowInvalid), below_header() as stream:
            table = _read_csv(stream, separator, typed, mark or ".")
            lines = pd.RangeIndex(header.start + 1, header.start + 1 + len(table))
            return header, _to_cells(table, lines, file.name, separator), separator
    with below_header() as stream:
        return header, _parse(stream, file.name, separator, schema, header.start, exact), separator


def _evident_mark(rows: list[list[str]], separator: str) -> str | None:
    """The decimal mark, if some cell has one that cannot be grouping thousands."""
    found = (_DECIMALS.fullmatch(cell) for row in rows for cell in row)
    return next((match[1] for match in found if match), "." if separator == "," else None)


def _trims(rows: list[list[str]]) -> bool:
    """Whether rows have empty cells, but never at their end."""
    return any("" in row for row in rows) and all(row[-1] for row in rows)


def _head(file: TextFile) -> tuple[list[str], bytes]:
    """The first lines, and the first bytes."""
    with file.open() as stream:
        sample = stream.read(_HEAD_BYTES)
        if sample.count(b"\n") < 10:
            sample += stream.read(16 * _HEAD_BYTES)
    lines = [line[0] for line, _ in zip(_ROW.finditer(sample), range(HEAD_ROWS), strict=False)]
    if sum(map(len, lines)) >= _HEAD_BYTES and len(lines) > 2:
        del lines[-1]  # it may be cut short
    return [line.decode() for line in lines], sample


def _without_alignment(file: TextFile, separator: str) -> TextFile:
    with file.open() as stream:
        text = b"".join(iter(lambda: stream.read(_HEAD_BYTES), b""))
    if separator == " ":
        text = b"\n".join(b" ".join(line.split()) for line in text.splitlines())
    else:
        text = text.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    return TextFile(file.name, pa.py_buffer(text))


def _align_names(names: Row, row: Row) -> Row:
    """Where spaces separate cells, `#` may be no name, and `2024-01-31 12:00` is two cells."""
    if names[0] in ("#", "%") and len(names) > len(row):
        return names[1:]
    if len(row) == len(names) + 1:
        for at in range(1, len(row)):
            if DATE.fullmatch(row[at - 1]) and _CLOCK.fullmatch(row[at]):
                return [*names[:at], "time of day", *names[at:]]
    return names


def _schema(sample: bytes, separator: str, width: int) -> pa.Schema:
    """Every column is text. In a long file, those that repeat themselves store each word once."""
    types = [pa.large_string()] * width
    if len(sample) >= _HEAD_BYTES and width <= _NARROW:
        rows = [line.split(separator.encode()) for line in sample.split(b"\n", _SCHEMA_ROWS)]
        for at, column in enumerate(zip(*(row for row in rows if len(row) == width), strict=True)):
            if 2 * len(set(column)) < len(column):
                types[at] = pa.dictionary(pa.int32(), pa.string())
    return pa.schema((str(at), kind) for at, kind in enumerate(types))


def _with_numbers(schema: pa.Schema, names: Row, row: Row, wanted: Collection[str]) -> pa.Schema:
    """The schema, with floats for the columns of readings that do not start with a word."""
    types = schema.types
    others = set(wanted) - set(ROLES["value"])
    for at, (name, cell) in enumerate(zip(names, row, strict=False)):
        if name and plain_name(name) not in others and (not cell or NUMBER.fullmatch(cell)):
            types[at] = pa.float64()
    return pa.schema(zip(schema.names, types, strict=True))


def _read_csv(
    stream: pa.NativeFile,
    separator: str,
    schema: pa.Schema,
    mark: str = ".",
    on_ragged: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
) -> pa.Table:
    return pyarrow.csv.read_csv(
        stream,
        # Only a single thread knows the numbers of ragged rows.
        pyarrow.csv.ReadOptions(
            column_names=schema.names,
            use_threads=on_ragged is None,
            block_size=_HEAD_BYTES * (4 if len(schema) <= _NARROW else 16),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], decimal_point=mark),
    )


def _parse(
    stream: pa.NativeFile, name: str, separator: str, schema: pa.Schema, above: int, exact: bool
) -> pd.DataFrame:
    """The cells as text, with ragged rows mended."""
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[above + row.number] = row.text
        return "skip"

    table = _read_csv(stream, separator, schema, on_ragged=set_aside)
    lines: pd.Index[int] = pd.RangeIndex(above + 1, above + 1 + len(table) + len(ragged))
    if ragged:
        mended = _mend(ragged, name, separator, len(schema), exact)
        lines = lines.delete([line - above - 1 for line in ragged]).append(
            pd.Index(mended, dtype=int)
        )
        columns = [
            pa.array([row[at] for row in mended.values()], pa.string()).cast(kind)
            for at, kind in enumerate(schema.types)
        ]
        table = pa.concat_tables([table, pa.table(columns, schema=schema)])
    return _to_cells(table, lines, name, separator)


def _to_cells(table: pa.Table, lines: "pd.Index[int]", name: str, separator: str) -> pd.DataFrame:
    cells: pd.DataFrame = table.to_pandas(use_threads=False).set_axis(lines).sort_index()
    if len(cells) and any(_runs_on(str(cell), separator) for cell in cells.iloc[-1]):
        raise InputError(f"{name}, line {cells.index[-1]}: a quotation mark is never closed")
    return cells


def _runs_on(cell: str, separator: str) -> bool:
    """Whether a cell has swallowed the rows after it."""
    first, *others = cell.splitlines() or [""]
    return bool(others) and all(separator in line for line in others if line) and first != cell


def _mend(
    ragged: dict[int, str], name: str, separator: str, width: int, exact: bool
) -> dict[int, list[str]]:
    """Rows with too few cells, padded, or left out if rows must be `exact`.

    Comments go, and so do empty cells past the last column.
    """
    rows, short = {}, []
    for line, text in ragged.items():
        if not text.strip(PADDING + separator + "\x1a") or text.startswith(("#", "```")):
            continue
        if text.count('"') % 2 and _runs_on(text, separator):
            raise InputError(f"{name}, line {line}: a quotation mark is never closed")
        row = split_line(text, separator)
        if any(row[width:]) or (separator == " " and len(row) < width):
            raise InputError(
                f"{name}, line {line}: {len(row)} cells where the table has {width}; "
                f"put quotes around any cell that holds {separator!r}"
            )
        rows[line] = row[:width] + [""] * (width - len(row))
        if 1 < len(row) < width and not wincc.is_mark(row[0]):
            short.append(line)
    if short:
        fate = "are left out, as any cell may be the missing one" if exact else "end in empty cells"
        log.warning(f"{name}: {len(short):,} short rows, first on line {short[0]}, {fate}.")
    for line in short if exact else ():
        del rows[line]
    return rows
