"""Text files of separated cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, read_csv
from pyarrow.csv import ReadOptions as Blocks

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.formats.encoding import TextFile
from motewise.files.formats.header import DATE, HEAD_ROWS, NUMBER, Header, Row, find_header
from motewise.files.formats.schema import all_text, typed_readings
from motewise.files.formats.separators import find_separator, is_aligned, is_spaced, split_line
from motewise.files.options import ReadOptions
from motewise.files.parsing.text import PADDING
from motewise.files.vendors import wincc

_HEAD_BYTES = _LARGE_BYTES = 1 << 20
_BLOCK_BYTES_A_COLUMN = 2048
_NARROW, _SAMPLED_ROWS = 20, 2000
# A row ends at a line break that is outside quotes.
_ROW = re.compile(rb'(?!\Z)(?:(?<![^,;|\s])"(?:[^"]+|"")*+"|[^\r\n"]+|")*+(?:\r\n|\r|\n|\Z)')
_CLOCK = re.compile(r"\d\d?:\d\d.*")


def read_delimited(
    file: TextFile, wanted: Collection[str], timed: bool, read: ReadOptions
) -> tuple[Header, pd.DataFrame, str]:
    """The header, the cells below it (indexed by line) and the separator."""
    head, sample = _head(file)
    separator = find_separator(head)
    if is_aligned(head) if separator == " " else is_spaced(head, separator):
        file = _without_alignment(file, separator)
        head, sample = _head(file)
    rows = [split_line(line, separator) for line in head]
    header = find_header(rows, wanted, timed)
    first_rows = [row for row in rows[header.start :] if any(row)]
    if not first_rows:
        return header, pd.DataFrame(), separator
    if separator == " " and header.names:
        header = replace(header, names=_align_names(header.names, first_rows[0]))
    width = max(len(header.names or ()), Counter(map(len, first_rows)).most_common(1)[0][0])
    whole = [row for row in first_rows if len(row) == width]
    readings, large = timed and "value" in wanted, len(sample) >= _LARGE_BYTES
    # A row of readings that lacks a cell does not say which, unless its writer trims empty ends.
    exact = readings and not _trims(first_rows, width)
    closed = all(not row[-1] for row in whole) and not any((header.names or ["?"])[width - 1 :])
    exact = exact and (closed or any(NUMBER.fullmatch(row[-1]) for row in whole))
    body = _Body(file, head[: header.start], separator, width, exact, closed)
    lines = sample.split(b"\n", _SAMPLED_ROWS)[:-1] if large and width <= _NARROW else []
    text = all_text(width, lines, separator)
    if large:
        # Most large files are flawless, and Arrow reads those on all cores.
        names = header.names if readings and header.names else ()
        for types in (typed_readings(text, names, whole, separator, wanted, read), text):
            with suppress(pa.ArrowInvalid):
                return header, body.cells(types, quickly=True), separator
    return header, body.cells(text, quickly=False), separator


@dataclass(frozen=True)
class _Body:
    """The rows below the lines `above`. If they must be `exact`, short ones are left out."""

    file: TextFile
    above: list[str]
    separator: str
    width: int
    exact: bool
    closed: bool
    """Whether rows end in a separator, with no cell after it."""

    def cells(self, types: ConvertOptions, quickly: bool) -> pd.DataFrame:
        """The cells by line, with ragged rows mended."""
        with self.file.open() as stream:
            stream.read(len("".join(self.above).encode()))
            table, ragged = self._parse(stream, types, quickly)
        first = len(self.above) + 1
        # Threads take each line for a row, and do not know the numbers of ragged ones.
        if quickly and (
            len(self.above) + len(table) + len(ragged) != self.file.lines
            or (ragged and not self.file.ends_with([row.text for row in ragged]))
        ):
            return self.cells(types, quickly=False)
        lines: pd.Index[int] = pd.RangeIndex(first, first + len(table) + len(ragged))
        if ragged:
            places = range(len(table), len(lines)) if quickly else [r.number - 1 for r in ragged]
            texts = {first + at: row.text for at, row in zip(places, ragged, strict=True)}
            lines = lines[: len(table)] if quickly else lines.delete(list(places))
            if mended := self._mend(texts):
                rows = io.StringIO()
                csv.writer(rows, delimiter=self.separator).writerows(mended.values())
                extra, _ = self._parse(pa.BufferReader(rows.getvalue().encode()), types, False)
                table, lines = pa.concat_tables([table, extra]), lines.append(pd.Index(mended))
        cells: pd.DataFrame = table.to_pandas().set_axis(lines).sort_index()
        unclosed = len(cells) and not self.file.tail.rstrip().endswith(b'"')
        if unclosed and _runs_on(cells.iloc[-1, -1], self.separator):
            raise self._error(cells.index[-1], "a quotation mark is never closed")
        return cells

    def _parse(
        self, stream: pa.NativeFile, types: ConvertOptions, quickly: bool
    ) -> tuple[pa.Table, list[InvalidRow]]:
        ragged: list[InvalidRow] = []

        def set_aside(row: InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        blocks = Blocks(
            column_names=[str(at) for at in range(self.width)],
            use_threads=quickly,
            block_size=max(_HEAD_BYTES, _BLOCK_BYTES_A_COLUMN * self.width),
        )
        syntax = ParseOptions(
            delimiter=self.separator,
            newlines_in_values=not quickly,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        return read_csv(stream, blocks, syntax, types), ragged

    def _mend(self, ragged: dict[int, str]) -> dict[int, list[str]]:
        """The rows at the table's width, without comments and the empty cells past it."""
        rows, short, separator, width = {}, [], self.separator, self.width
        for line, text in ragged.items():
            if not text.strip(PADDING + separator + "\x1a") or text.startswith(("#", "```")):
                continue
            if text.count('"') % 2 and _runs_on(text, separator):
                raise self._error(line, "a quotation mark is never closed")
            row = split_line(text, separator)
            if any(row[width:]) or (separator == " " and len(row) < width):
                advice = f"put quotes around any cell that holds {separator!r}"
                raise self._error(line, f"{len(row)} cells where the table has {width}; {advice}")
            if not wincc.is_mark(row[0]):
                rows[line] = row[:width] + [""] * (width - len(row))
                short += [line] * (1 < len(row) < width - (self.closed and bool(row[-1])))
        if short:
            fate = "are left out, as any cell may be the missing one"
            fate = fate if self.exact else "end in empty cells"
            log.warning(
                f"{self.file.name}: {len(short):,} short rows, first on line {short[0]}, {fate}."
            )
        for line in short if self.exact else ():
            del rows[line]
        return rows

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.file.name}, line {line}: {problem}")


def _trims(rows: list[list[str]], width: int) -> bool:
    """Whether rows have empty cells, but never at their end, where several stop short instead."""
    short = sum(1 < len(row) < width for row in rows)
    return short > 1 and any("" in row for row in rows) and all(row[-1] for row in rows)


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
    return TextFile.scan(file.name, pa.py_buffer(text), None)


def _align_names(names: Row, row: Row) -> Row:
    """Where spaces separate cells, `#` may be no name, and `2024-01-31 12:00` is two cells."""
    if names[0] in ("#", "%") and len(names) > len(row):
        return names[1:]
    if len(row) == len(names) + 1:
        for at in range(1, len(row)):
            if DATE.fullmatch(row[at - 1]) and _CLOCK.fullmatch(row[at]):
                return [*names[:at], "time of day", *names[at:]]
    return names


def _runs_on(cell: object, separator: str) -> bool:
    """Whether a cell has swallowed the rows after it."""
    _, *others = cell.splitlines() if isinstance(cell, str) and cell else [""]
    return bool(others) and all(separator in line for line in others if line)
