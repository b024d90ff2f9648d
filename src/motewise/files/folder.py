"""Readings in many files: which files count, whose they are, and how they make one record."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, filterfalse, pairwise, starmap
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from motewise._runtime.errors import MAX_READING_CELLS, InputError, listed, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.json_text import documents_in, is_json
from motewise.files.formats.opening import HEAD_BYTES, MAX_FILE_BYTES, first_bytes, open_table
from motewise.files.history import READING_ROLES, Logger, read_history
from motewise.files.options import ReadOptions
from motewise.files.parsing.table import NoSuchTableError
from motewise.readings.merging import merged
from motewise.readings.record import Record
from motewise.readings.times import ticks

_DATA_FILE = re.compile(
    r"(.*/)?(?!readme|licen[cs]e|~\$)[^/]*\.(csv|tsv|txt|dat|log|json|jsonl|ndjson|parquet"
    r"|xls[xmb]?|ods)(\.\d+)?(\.(gz|bz2|zst|lz4))?",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"(^|/)(\.|__)")
ENDINGS = re.compile(r"(\.[a-z]\w{1,6}(\.\d+)?)?(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_DATES = re.compile(
    r"[ _-]*(?<![^\W_])((19|20)\d\d([-_./]?[01]\d)"
    r"([-_./]?[0-3]\d([T _-]?\d\d([-_.:]?\d\d){1,2}(Z|[+-]\d{4})?)?)?"
    r"|\d\d[-_.]\d\d[-_.]20\d\d|1\d{9}(\d{3})?|(?i:day|week|part|page)[ _-]?\d+)(?![^\W_])| \(\d\)$"
)
"""What tells one sensor's files apart: a date, a Unix time, `day 2`, or a copy's number."""

_SMALL_BYTES = 1 << 20
"""Below this size, finding out what a file holds takes about as long as reading it, or longer."""
_NO_LOCALE = re.compile(rb"\d{4}[-/.]\d\d?[-/.]\d|\d\.\d\d?\.\d{4}|(?<![\d.])1\d{9}")
"""A time that means the same to every logger, which 01/02/2024 does not."""

Files = tuple[Path, ...]


def read_folder(folder: Path, known: Collection[str], read: ReadOptions) -> Record:
    """Every file of readings in a folder or below it. A file's name may be its sensor's."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    names = [*filterfalse(_HIDDEN.search, map(Path.as_posix, paths))]
    sensors = _sensors_of(folder, [*filter(_DATA_FILE.fullmatch, names)])
    if unread := [*filterfalse(_DATA_FILE.fullmatch, names)]:
        log.info(f"{folder}: left out {listed(unread)}, by the ending or the name.")
    logs, alike = {}, defaultdict[Any, list[Path]](list)
    for path, sensor in sensors.items():
        if is_json((text := first_bytes(path, _SMALL_BYTES))[:HEAD_BYTES]):
            logs[path] = sensor
        else:
            alike[_plain_form(text, sensor) or path].append(path)
    reader, tables, records, cells = _TableReader(sensors, known, read), {}, [], 0
    for files, record in chain.from_iterable(map(reader.records, alike.values())):
        tables[files] = record
        cells += sum(own.values.size for own in record.readings.values())
        require_at_most(cells, MAX_READING_CELLS, f"readings in {folder}")
    # Joined files seem to clash with one that lies between them, so they are judged one by one.
    for files in [files for files in _clashing(tables) if len(files) > 1]:
        del tables[files]
        tables |= {(path,): reader.alone(path) for path in files}
    for files in _clashing(tables):
        tables[files] = reader.alone(files[0], least_quantities=0)
    with _or_left_out():
        records = [read_json(logs, str(folder), known, read)] if logs else []
    if not (records := [*(tables[files] for files in sorted(tables)), *records]):
        raise InputError(f"{folder} holds no file of readings")
    whole = merged(records, str(folder))
    # Sensors that are named after files follow them, whichever of those were joined.
    named = pd.Index([*sensors.values()]).intersection(whole.devices.index, sort=False)
    return whole.placed([*named.union(whole.devices.index, sort=False)], {})


def read_json(
    files: dict[Path, str], source: str, known: Collection[str], read: ReadOptions
) -> Record:
    """The record in logs of JSON. `files` gives the sensor that each is named after."""
    from motewise.files.events.reading import read_events

    _require_readable(files, source)
    logs = (
        (sensor, block)
        for path, sensor in files.items()
        for block in documents_in(path, first_bytes(path))
    )
    return read_events(logs, source, known, read)


def _require_readable(paths: Collection[Path], source: str) -> None:
    size = sum(path.stat().st_size for path in paths)
    require_at_most(size, MAX_FILE_BYTES, f"bytes in {source}")


def _plain_form(text: bytes, sensor: str) -> tuple[Any, ...]:
    """What files must share to be read as one table; empty unless one is small and plain.

    Plain is a header above full rows in ASCII. Two loggers may differ in their decimal mark and
    their order of day and month, so neither is inferred from the other's files.
    """
    header, rows = _header_and_rows(text)
    separator, lines = max(b",;\t", key=header.count), rows.count(b"\n") + 1
    is_full = 0 < header.count(separator) * lines == rows.count(separator)
    if not (is_full and rows.isascii() and b"\0" not in rows and len(text) < _SMALL_BYTES):
        return ()
    return header, b"," in rows, bool(_NO_LOCALE.search(rows.partition(b"\n")[0])) or sensor


def _header_and_rows(text: bytes) -> tuple[bytes, bytes]:
    header, _, rows = text.rstrip(b"\r\n").partition(b"\n")
    return header, rows


class _TableReader(NamedTuple):
    """Reads a folder's tables. `sensors` gives the one that each file is named after."""

    sensors: dict[Path, str]
    known: Collection[str]
    read: ReadOptions

    def records(self, paths: list[Path]) -> Iterator[tuple[Files, Record]]:
        """The record of files with one form, or else each one's, so that an error names it."""
        with suppress(InputError):
            if len(paths) > 1 and (record := self._joined(paths)):
                yield (*paths,), record
                return
        for path in paths:
            with _or_left_out():
                yield (path,), self.alone(path)

    def alone(self, path: Path, least_quantities: int = 1) -> Record:
        logger = Logger(self.sensors[path], least_quantities)
        return read_history(path, self.known, self.read, logger)

    def _joined(self, paths: list[Path]) -> Record | None:
        """The files as one table, unless that has other columns or ids than one file shows."""
        _require_readable(paths, name := f"{paths[0]} and {len(paths) - 1:,} more")
        parts = [_header_and_rows(first_bytes(path, _SMALL_BYTES)) for path in paths]
        text = b"\n".join([parts[0][0], *(rows for _, rows in parts)])
        table = open_table(name, "readings", READING_ROLES, self.read, text)
        ids = pd.Categorical([self.sensors[path] for path in paths])
        ids = ids.repeat([rows.count(b"\n") + 1 for _, rows in parts])
        if len(ids) != len(table.cells):
            return None
        whole = read_history(replace(table, joined=True), self.known, self.read, Logger(ids, 1))
        for path in paths:
            with suppress(InputError):  # a day's file may not tell day from month
                one = self.alone(path)
                has_ids = one.devices.index.isin(whole.devices.index).all()
                return whole if has_ids and _widths(one) == _widths(whole) else None
        return None


def _widths(record: Record) -> dict[str, int]:
    return {name: own.values.shape[1] for name, own in record.readings.items()}


@contextmanager
def _or_left_out() -> Iterator[None]:
    try:
        yield
    except NoSuchTableError as error:
        log.warning(f"{error}. It is left out.")


def _sensors_of(folder: Path, names: list[str]) -> dict[Path, str]:
    """The sensor that each file is named after: its path, without dates and shared parts."""
    undated = (_DATES.sub("", ENDINGS.sub("", name)) for name in names)
    parts = [[part.strip(" _-.") for part in name.split("/")] for name in undated]
    shared = {""}.union(set.intersection(*map(set, parts or [[]])))
    unnamed = folder.resolve().name
    return {
        folder / name: "/".join(part for part in own if part not in shared) or own[-1] or unnamed
        for name, own in zip(names, parts, strict=True)
    }


def _clashing(tables: dict[Files, Record]) -> list[Files]:
    """Files that give other readings for the same time and columns, which are then no ids."""
    alike: defaultdict[Any, dict[Files, pd.Series]] = defaultdict(dict)
    for paths, record in tables.items():
        own = next(iter(record.readings.values()))
        alike[*record.devices.index][paths] = pd.Series(own.values[:, 0], ticks(own.times))
    clashing: list[Files] = []
    for files in alike.values():
        series = sorted(files.values(), key=lambda one: one.index.min())
        if any(starmap(_contradict, pairwise(series))):
            clashing += files
    return clashing


def _contradict(earlier: pd.Series, later: pd.Series) -> bool:
    """Whether two series overlap, other than as two exports of one sensor do."""
    overlap = later[later.index < earlier.index.max()].dropna()
    return 2 * len({*overlap.items()} - {*earlier.items()}) > len(overlap)
