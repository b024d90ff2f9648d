"""Finished runs on disk, so that an interrupted experiment resumes."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from motewise._runtime.errors import InputError, require_version
from motewise.files.writing import PathLike

_APPLICATION, _VERSION = int.from_bytes(b"MWrs"), 1


class RunStore:
    """JSON results by key. Any thread may use it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()

    def get(self, key: str) -> Any:
        """The result under `key`, or None."""
        return json.loads(self.execute("SELECT result FROM runs WHERE key = ?", key) or "null")

    def put(self, key: str, result: Any) -> None:
        """Keep a result. It is on the disk when this returns."""
        self.execute("REPLACE INTO runs VALUES (?, ?)", key, json.dumps(result))

    def execute(self, statement: str, *values: str) -> Any:
        """The first value that a statement gives, if any."""
        with self._lock:
            row = self._database.execute(statement, values).fetchone()
        return row and row[0]

    def close(self) -> None:
        """Wait for a thread that is writing, as one may be after Ctrl-C, and close the file."""
        with self._lock:
            self._database.close()


@contextmanager
def open_store(folder: PathLike | None) -> Iterator[RunStore]:
    """The store in `folder`, which is made if need be, or else one in memory."""
    path: PathLike = ":memory:"
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        path = Path(folder, "runs.sqlite")
    try:
        # The default journal, because a write-ahead log fails on a cluster's network disk.
        database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        with closing(RunStore(database)) as store:
            run = store.execute
            run("BEGIN IMMEDIATE")
            if not run("SELECT 1 FROM sqlite_master"):
                run("CREATE TABLE runs (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
                run(f"PRAGMA application_id = {_APPLICATION}")
                run(f"PRAGMA user_version = {_VERSION}")
            run("COMMIT")
            advice = "choose another output folder"
            if run("PRAGMA application_id") != _APPLICATION:
                raise InputError(f"{path} is not a store of runs; {advice}")
            require_version(path, run("PRAGMA user_version"), _VERSION, f", or {advice}")
            yield store
    except sqlite3.Error as error:
        raise InputError(f"cannot keep runs in {path}: {error}") from None
