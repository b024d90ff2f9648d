"""Text files of separated cells: their encoding, their separator, and their ragged rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, read_csv
from pyarrow.csv import ReadOptions as Blocks

from motewise._runtime.errors import MAX_ROWS, InputError, option
from motewise._runtime.progress import log
from motewise.files.formats.header import HEAD_ROWS, Header, Row, find_header
from motewise.files.options import ReadOptions, several
from motewise.files.parsing.numbers import MARKS, is_no_value
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.text import CLOCK, DATE, NUMBER, PADDING
from motewise.files.vendors import wincc

# A table has too few words to tell code pages apart: given a free choice, detectors take most
# short Western files for Cyrillic or Chinese.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_BLOCK_BYTES = 1 << 18

_HEAD_BYTES = _LARGE_BYTES = 1 << 20
_BLOCK_BYTES_A_COLUMN = 2048
_NARROW, _SAMPLED_ROWS = 20, 2000
# A row ends at a line break that is outside quotes.
_ROW = re.compile(rb'(?!\Z)(?:(?<![^,;|\s])"(?:[^"]+|"")*+"|[^\r\n"]+|")*+(?:\r\n|\r|\n|\Z)')

_QUOTED = re.compile(r'"[^"]*"')
_NO_DECIMAL_MARK = re.compile(r"(?<!\d),|,(?!\d)|,[\d.]+,")
_SAMPLE_ROWS = 12

_WORDS = pa.dictionary(pa.int32(), pa.string())
_USUAL_GAPS = (
    *("", "-", "--", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "unavailable", "unknown"),
    *("No Data", "Bad", "Bad Input", "I/O Timeout", "Comm Fail", "Shutdown", "Scan Off", "Error"),
)
_DECIMALS = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
_THOUSANDS = re.compile(r"[+-]?[1-9][.,]\d{3}")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z?)")


class TextFile(NamedTuple):
    """Text that can be read many times without being held in memory."""

    name: str
    source: Path | pa.Buffer
    codec: str
    lines: int
    tail: bytes

    @classmethod
    def scan(cls, name: str, source: Path | pa.Buffer, encoding: str | None) -> Self:
        """Check the number of rows, and find the encoding. Unicode files ignore `encoding`."""
        lines, sample, tail = 0, b"", b""
        with io.BufferedReader(pa.input_stream(source)) as file:
            while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                if not sample and (not block.isascii() or b"\0" in block[:8]):
                    sample = block
                end, tail = ord("\n" if b"\n" in block else "\r"), block
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end))
                if lines > MAX_ROWS + 1:
                    raise InputError(f"{name} has more rows than the limit of {MAX_ROWS:,}")
        codec = _find_codec(sample, name, encoding) if sample else "utf-8"
        tail = tail.replace(b"\0", b"")  # as in UTF-16
        return cls(name, source, codec, lines + (not tail.endswith((b"\n", b"\r"))), tail)

    def ends_with(self, lines: Sequence[str]) -> bool:
        """Whether these are known to be the last lines."""
        return self.tail.splitlines()[-len(lines) :] == [line.encode() for line in lines]

    def open(self) -> pa.NativeFile:
        """The text from its start."""
        return pa.transcoding_input_stream(pa.input_stream(self.source), self.codec, "utf-8")


def _find_codec(sample: bytes, name: str, encoding: str | None) -> str:
    import chardet

    choices = [*_UNICODE, encoding or "cp1252"]
    try:
        codec = chardet.detect(sample, max_bytes=len(sample), include_encodings=choices)["encoding"]
    except ValueError:
        raise InputError(f"unknown encoding {encoding!r}; give a name such as cp1251") from None
    if codec is None:
        raise InputError(f"{name} is not text, a workbook or Parquet")
    if not (encoding or codec.lower().startswith("utf")):
        advice = option("encoding", "NAME")
        log.warning(f"{name} is read as {codec}; for another code page, add {advice}.")
    return codec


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
        header = header._replace(names=_align_names(header.names, first_rows[0]))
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


class _Body(NamedTuple):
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
        if len(cells) and not self.file.tail.rstrip().endswith(b'"'):
            self._refuse_runaway(cells.index[-1], str(cells.iloc[-1, -1]))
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
            if text.count('"') % 2:
                self._refuse_runaway(line, text)
            row = split_line(text, separator)
            if any(row[width:]) or (separator == " " and len(row) < width):
                advice = f"put quotes around any cell that holds {separator!r}"
                raise self._error(line, f"{len(row)} cells where the table has {width}; {advice}")
            if not re.match(wincc.MARK, row[0]):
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

    def _refuse_runaway(self, line: int, cell: str) -> None:
        """Refuse a cell that has swallowed the rows after it."""
        others = cell.splitlines()[1:]
        if others and all(self.separator in row for row in others if row):
            raise self._error(line, "a quotation mark is never closed")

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
    lines = [line[0] for line in islice(_ROW.finditer(sample), HEAD_ROWS)]
    if sum(map(len, lines)) >= _HEAD_BYTES and len(lines) > 2:
        del lines[-1]  # it may be cut short
    return [line.decode() for line in lines], sample


def _without_alignment(file: TextFile, separator: str) -> TextFile:
    with file.open() as stream:
        text = stream.read()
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
            if DATE.fullmatch(row[at - 1]) and CLOCK.match(row[at]):
                return [*names[:at], "time of day", *names[at:]]
    return names


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    cells = next(csv.reader(io.StringIO(line, newline=""), delimiter=separator), [])
    return [cell.strip(PADDING) for cell in cells]


def find_separator(head: Sequence[str]) -> str:
    """The separator of a file that starts with these lines."""
    rows = [line.rstrip("\r\n").replace("\0", "") for line in head if line.strip()]
    # Whole rows, since cut ones look ragged under the true separator.
    sample = rows[-_SAMPLE_ROWS:]
    bare = [_QUOTED.sub("", row) for row in sample]
    # Dates, decimals and names hold commas and spaces, so any other mark in most rows comes first.
    for marks in (";\t|", "," if any(map(_NO_DECIMAL_MARK.search, rows)) else ", ", " "):
        if usual := [mark for mark in marks if 2 * sum(mark in row for row in bare) > len(bare)]:
            break
    if len(usual) < 2:
        return next(iter(usual), ",")
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(sample), delimiters=usual)
    return (dialect and dialect.delimiter) or usual[0]


def is_aligned(head: Sequence[str]) -> bool:
    """Whether runs of spaces line columns up, and do not stand for empty cells."""
    rows = [split_line(line, " ") for line in head if line.strip()]
    even = len(set(map(len, rows))) == 1
    return not (even and all(rows[0][1:]) and all(row[0] for row in rows[1:]))


def is_spaced(head: Sequence[str], separator: str) -> bool:
    """Whether a space comes between each separator and the quotes of the next cell."""
    lines = [line.rstrip(PADDING + separator) for line in head if f'{separator} "' in line]
    bare = (_QUOTED.sub("_", line) for line in lines)
    return any(0 < line.count(separator) == line.count(f"{separator} ") for line in bare)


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
    """`text`, but with numbers for the readings, and times in ISO 8601 or as numbers.

    A later cell that fits no such type makes Arrow fail, so nothing is misread.
    """
    types, gaps, numeric = text.column_types, {*_USUAL_GAPS, *several(read.missing)}, {}
    plain = [plain_name(name) for name in names]
    # Beside a column of values, other numbers may be labels such as 001.
    values = set(plain).intersection(ROLES["value"]) or set(plain).difference(wanted, [""])
    for at, (name, cells) in enumerate(zip(plain, zip(*rows, strict=False), strict=False)):
        if name in ROLES["time"] and (time := _ISO_TIME.fullmatch(cells[0])):
            types[str(at)] = pa.timestamp("us", "UTC" if time[3] else None)
        elif name in ROLES["time"] and cells[0].replace(".", "", 1).isdecimal():
            types[str(at)] = pa.float64() if "." in cells[0] else pa.int64()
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
        return MARKS[read.decimal]
    cells = list(chain(*columns))
    if found := next(filter(None, map(_DECIMALS.fullmatch, cells)), None):
        return found[1]
    if any(map(str.isdigit, cells)) or any(all(map(_THOUSANDS.fullmatch, c)) for c in columns):
        return None
    return "," if separator == ";" else "."
