"""Which reader takes a source of readings: a table, JSON, a folder, a live store or a database."""

import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from motewise._runtime.advice import option
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.json_text import documents_in, is_json
from motewise.files.formats.opening import MAX_FILE_BYTES
from motewise.files.history import read_history
from motewise.files.live_store import read_store
from motewise.files.options import ReadOptions
from motewise.files.parsing.columns import Logger
from motewise.files.parsing.table import NoSuchTableError
from motewise.files.source import is_url
from motewise.readings.merging import by_quantity, merged
from motewise.readings.record import Record
from motewise.readings.times import ticks

_HEAD_BYTES = 1 << 15
_SQLITE = b"SQLite format 3\0"
_DATA_FILE = re.compile(
    r"(?!readme|licen[cs]e|~\$).*\.(csv|tsv|txt|dat|log|json|jsonl|ndjson|parquet|xls[xmb]?|ods)"
    r"(\.\d+)?(\.(gz|bz2|zst|lz4))?",
    re.IGNORECASE,
)
_ENDINGS = re.compile(r"(\.[a-z]\w{1,6}(\.\d+)?)?(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_DATES = re.compile(
    r"(?<![^\W_])((19|20)\d\d([-_./]?[01]\d)"
    r"([-_./]?[0-3]\d([T _-]?\d\d([-_.:]?\d\d){1,2}(Z|[+-]\d{4})?)?)?"
    r"|\d\d[-_.]\d\d[-_.]20\d\d)(?![^\W_])| \(\d\)$"
)


def read_source(source: Any, known: Collection[str], read: ReadOptions) -> Record:
    """The record in a frame, or behind a path or a database's URL."""
    if not isinstance(source, str | os.PathLike):
        return read_history(source, known, read)
    path = Path(source).expanduser()
    head = b"" if is_url(source) else _head(path)
    if is_url(source) or (read.query and head.startswith(_SQLITE)):
        from motewise.files.database import read_database

        return read_database(str(source) if is_url(source) else f"sqlite:///{path}", known, read)
    if read.query:
        raise InputError(f"{option('query', 'SQL')} needs a database, and {source} is none")
    if head.startswith(_SQLITE):
        try:
            record = replace(read_store(path), source=str(source))
        except InputError as error:
            raise InputError(
                f"{error}, or select its readings with {option('query', 'SQL')}"
            ) from None
        return by_quantity(record, record.readings.values())
    if path.is_dir():
        with _notes_once():
            return _read_folder(path, known, read)
    sensor = next(iter(known)) if len(known) == 1 else _ENDINGS.sub("", path.name)
    if is_json(head):
        return _read_json({path: sensor}, str(source), known, read)
    return read_history(source, known, read, Logger(sensor))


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
    inside = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    paths = [
        path for path in inside if not any(part.startswith((".", "__")) for part in path.parts)
    ]
    unread = [str(path) for path in paths if not _DATA_FILE.fullmatch(path.name)]
    sensors = _sensors_of(folder, [path for path in paths if _DATA_FILE.fullmatch(path.name)])
    logs = {path: sensor for path, sensor in sensors.items() if is_json(_head(path))}
    records: dict[Path, Record] = {}
    cells = 0
    for path in [path for path in sensors if path not in logs] + [folder] * bool(logs):
        try:
            records[path] = (
                _read_json(logs, str(folder), known, read)
                if path == folder
                else read_history(path, known, read, Logger(sensors[path], 1))
            )
        except NoSuchTableError as error:
            log.warning(f"{error}. It is left out.")
        else:
            cells += sum(own.values.size for own in records[path].readings.values())
        require_at_most(cells, MAX_READING_CELLS, f"readings in {folder}")
    if not records:
        raise InputError(f"{folder} holds no file of readings")
    if unread:
        log.info(f"{folder}: left out {listed(unread)}, by the ending or the name.")
    for path in _clashing({path: one for path, one in records.items() if path != folder}, sensors):
        records[path] = read_history(path, known, read, Logger(sensors[path], 0))
    return merged(list(records.values()), str(folder))


def _sensors_of(folder: Path, paths: list[Path]) -> dict[Path, str]:
    """The sensor that each file is named after: its path, without dates and shared parts."""
    names = [_DATES.sub("", _ENDINGS.sub("", path.as_posix())).split("/") for path in paths]
    parts = [[part.strip(" _-.") for part in name] for name in names]
    shared = set.intersection(*map(set, parts)) if parts else set()
    return {
        folder / path: "/".join(part for part in own if part and part not in shared)
        or own[-1]
        or folder.resolve().name
        for path, own in zip(paths, parts, strict=True)
    }


def _clashing(records: dict[Path, Record], sensors: dict[Path, str]) -> list[Path]:
    """Files that cover the same time with the same columns, which are then no sensors' ids."""
    spans = pd.DataFrame(
        [
            (
                path,
                sensors[path],
                tuple(record.devices.index),
                ticks(own.times).min(),
                ticks(own.times).max(),
            )
            for path, record in records.items()
            for own in list(record.readings.values())[:1]
        ],
        columns=["path", "sensor", "ids", "start", "end"],
    )
    clashing = []
    for _, files in spans.sort_values("start").groupby("ids"):
        middle = (files["start"] + files["end"]) / 2
        overlaps = (middle < files["end"].cummax().shift()) | (files["start"] < middle.shift())
        if files["sensor"].nunique() > 1 and overlaps.any():
            clashing += list(files["path"])
    return clashing


@contextmanager
def _notes_once() -> Iterator[None]:
    """A note that many files share is given for the first alone. Every warning is given."""
    said = set()

    def is_new(note: logging.LogRecord) -> bool:
        text = note.getMessage().partition(": ")[2]
        is_first = text not in said
        said.add(text)
        return is_first or note.levelno > logging.INFO

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
