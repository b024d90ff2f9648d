"""Which reader takes a source of readings: a table, JSON, a folder, a live store or a database."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from motewise._runtime.errors import InputError, option
from motewise._runtime.progress import notes_once
from motewise.files.folder import ENDINGS, read_folder, read_json
from motewise.files.formats.json_text import is_json
from motewise.files.formats.opening import first_bytes, open_table
from motewise.files.history import READING_ROLES, Logger, read_history
from motewise.files.live_store import read_store
from motewise.files.options import ReadOptions
from motewise.files.source import is_url
from motewise.readings.merging import by_quantity
from motewise.readings.record import Record

_SQLITE = b"SQLite format 3\0"


def read_source(source: Any, known: Collection[str], read: ReadOptions) -> Record:
    """The record in a frame, or behind a path or a database's URL."""
    if not isinstance(source, str | os.PathLike):
        return read_history(source, known, read)
    path = Path(source).expanduser()
    head, name = first_bytes(path), "sensor" if is_url(source) else ENDINGS.sub("", path.name)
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
            return read_folder(path, known, read)
    elif is_json(head):
        return read_json({path: sensor}, str(source), known, read)
    else:
        table = open_table(source, "readings", READING_ROLES, read)
    if read.query or b'{""' in head:  # a quoted cell of JSON, as a network server's table has
        from motewise.files.events.reading import events_in, read_events

        if events := events_in(table):
            return read_events([(sensor, events)], table.name, known, read)
    return read_history(
        table, known, read, Logger(sensor) if sensor in (known or [sensor]) else None
    )
