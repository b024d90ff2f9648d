"""Which reader takes a source of readings: a table, JSON, a folder, a live store or a database."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import filterfalse, pairwise, starmap
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from motewise._runtime.errors import MAX_READING_CELLS, InputError, listed, option, require_at_most
from motewise._runtime.progress import log, notes_once
from motewise.files.formats.json_text import documents_in, is_json
from motewise.files.formats.opening import MAX_FILE_BYTES, open_table
from motewise.files.history import READING_ROLES, Logger, read_history
from motewise.files.live_store import read_store
from motewise.files.options import ReadOptions
from motewise.files.parsing.table import NoSuchTableError
from motewise.files.source import is_url
from motewise.readings.merging import by_quantity, merged
from motewise.readings.record import Record
from motewise.readings.times import ticks

_HEAD_BYTES = 1 << 15
_SQLITE = b"SQLite format 3\0"
_DATA_FILE = re.compile(
    r"(.*/)?(?!readme|licen[cs]e|~\$)[^/]*\.(csv|tsv|txt|dat|log|json|jsonl|ndjson|parquet"
    r"|xls[xmb]?|ods)(\.\d+)?(\.(gz|bz2|zst|lz4))?",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"(^|/)(\.|__)")
_ENDINGS = re.compile(r"(\.[a-z]\w{1,6}(\.\d+)?)?(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_DATES = re.compile(
    r"[ _-]*(?<![^\W_])((19|20)\d\d([-_./]?[01]\d)"
    r"([-_./]?[0-3]\d([T _-]?\d\d([-_.:]?\d\d){1,2}(Z|[+-]\d{4})?)?)?"
    r"|\d\d[-_.]\d\d[-_.]20\d\d|1\d{9}(\d{3})?|(?i:day|week|part|page)[ _-]?\d+)(?![^\W_])| \(\d\)$"
)
"""What tells one sensor's files apart: a date, a Unix time, `day 2`, or a copy's number."""


def read_source(source: Any, known: Collection[str], read: ReadOptions) -> Record:
    """The record in a frame, or behind a path or a database's URL."""
    if not isinstance(source, str | os.PathLike):
        return read_history(source, known, read)
    path = Path(source).expanduser()
    head, name = _head(path), "sensor" if is_url(source) else _ENDINGS.sub("", path.name)
    sensor = next(iter(known)) if len(known) == 1 else name
    if is_url(source) or (read.query and head.startswith(_SQLITE)):
        from motewise.files.database import query_table

        table = query_table(str(source) if is_url(source) else f"sqlite:///{path}", read)
    elif read.query:
        raise InputError(f"{option('query', 'SQL')} needs a database, and {source} is none")
    elif head.startswith(_SQLITE):
        try:
            record = replace(read_store(path), source=str(source))
        except InputError as error:
            raise InputError(
                f"{error}, or select its readings with {option('query', 'SQL')}"
            ) from None
        return by_quantity(record, record.readings.values())
    elif path.is_dir():
        with notes_once(of_any_file=True):
            return _read_folder(path, known, read)
    elif is_json(head):
        return _read_json({path: sensor}, str(source), known, read)
    else:
        table = open_table(source, "readings", READING_ROLES, read)
    if read.query or b'{""' in head:  # a quoted cell of JSON, as a network server's table has
        from motewise.files.events.reading import events_in, read_events

        if events := events_in(table):
            return read_events([(sensor, events)], table.name, known, read)
    return read_history(
        table, known, read, Logger(sensor) if sensor in (known or [sensor]) else None
    )


def _head(path: Path) -> bytes:
    """A file's first bytes, unpacked. What is wrong with a path is for its reader to say."""
    try:
        return bytes(pa.input_stream(path).read(_HEAD_BYTES)) if path.is_file() else b""
    except OSError:
        return b""


def _read_json(
    files: dict[Path, str], source: str, known: Collection[str], read: ReadOptions
) -> Record:
    from motewise.files.events.reading import read_events

    require_at_most(
        sum(path.stat().st_size for path in files), MAX_FILE_BYTES, f"bytes in {source}"
    )
    logs = (
        (sensor, block)
        for path, sensor in files.items()
        for block in documents_in(path, _head(path))
    )
    return read_events(logs, source, known, read)


def _read_folder(folder: Path, known: Collection[str], read: ReadOptions) -> Record:
    """Every file of readings in a folder or below it. A file's name may be its sensor's."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    names = [*filterfalse(_HIDDEN.search, map(Path.as_posix, paths))]
    sensors = _sensors_of(folder, [*filter(_DATA_FILE.fullmatch, names)])
    if unread := [*filterfalse(_DATA_FILE.fullmatch, names)]:
        log.info(f"{folder}: left out {listed(unread)}, by the ending or the name.")
    logs = {path: sensor for path, sensor in sensors.items() if is_json(_head(path))}
    tables, records, cells = {}, [], 0
    for path in filterfalse(logs.get, sensors):
        with _or_left_out():
            tables[path] = read_history(path, known, read, Logger(sensors[path], 1))
            cells += sum(own.values.size for own in tables[path].readings.values())
            require_at_most(cells, MAX_READING_CELLS, f"readings in {folder}")
    for path in _clashing(tables):
        tables[path] = read_history(path, known, read, Logger(sensors[path], 0))
    with _or_left_out():
        records = [_read_json(logs, str(folder), known, read)] if logs else []
    if not (records := [*tables.values(), *records]):
        raise InputError(f"{folder} holds no file of readings")
    return merged(records, str(folder))


@contextmanager
def _or_left_out() -> Iterator[None]:
    try:
        yield
    except NoSuchTableError as error:
        log.warning(f"{error}. It is left out.")


def _sensors_of(folder: Path, names: list[str]) -> dict[Path, str]:
    """The sensor that each file is named after: its path, without dates and shared parts."""
    undated = (_DATES.sub("", _ENDINGS.sub("", name)) for name in names)
    parts = [[part.strip(" _-.") for part in name.split("/")] for name in undated]
    shared = {""}.union(set.intersection(*map(set, parts or [[]])))
    return {
        folder / name: "/".join(part for part in own if part not in shared)
        or own[-1]
        or folder.resolve().name
        for name, own in zip(names, parts, strict=True)
    }


def _clashing(tables: dict[Path, Record]) -> list[Path]:
    """Files that give other readings for the same time and columns, which are then no ids."""
    alike: defaultdict[Any, dict[Path, pd.Series]] = defaultdict(dict)
    for path, record in tables.items():
        own = next(iter(record.readings.values()))
        alike[*record.devices.index][path] = pd.Series(own.values[:, 0], ticks(own.times))
    clashing: list[Path] = []
    for files in alike.values():
        series = sorted(files.values(), key=lambda one: one.index.min())
        if any(starmap(_contradict, pairwise(series))):
            clashing += files
    return clashing


def _contradict(earlier: pd.Series, later: pd.Series) -> bool:
    """Whether two series overlap, other than as two exports of one sensor do."""
    overlap = later[later.index < earlier.index.max()].dropna()
    return 2 * len({*overlap.items()} - {*earlier.items()}) > len(overlap)
