"""Finished runs on disk, so that an interrupted experiment resumes."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from motewise._runtime.errors import InputError, require_version
from motewise.files.writing import PathLike

STORE_NAME = "runs.sqlite"
_APPLICATION, _VERSION = int.from_bytes(b"MWrs"), 1


class RunStore:
    """JSON results by key, in `folder`, or else in memory. Any thread may use it."""

    def __init__(self, folder: PathLike | None = None) -> None:
        self._path: Path | str = ":memory:"
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
            self._path = Path(folder) / STORE_NAME
        self._lock = threading.Lock()
        with self._exclusive():
            # The default journal, because a write-ahead log fails on a cluster's network disk.
            self._database = sqlite3.connect(
                self._path, timeout=60, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self._database.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._database.close()

    def get(self, key: str) -> Any:
        """The result under `key`, or None."""
        with self._exclusive():
            row = self._database.execute("SELECT result FROM runs WHERE key = ?", [key]).fetchone()
        return row and json.loads(row[0])

    def put(self, key: str, result: Any) -> None:
        """Keep a result. It is on the disk when this returns."""
        with self._exclusive():
            self._database.execute("REPLACE INTO runs VALUES (?, ?)", [key, json.dumps(result)])

    def _prepare(self) -> None:
        run = self._database.execute
        run("BEGIN IMMEDIATE")
        if not run("SELECT 1 FROM sqlite_master").fetchone():
            run("CREATE TABLE runs (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
            run(f"PRAGMA application_id = {_APPLICATION}")
            run(f"PRAGMA user_version = {_VERSION}")
        run("COMMIT")
        if run("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(f"{self._path} is not a store of runs; choose another output folder")
        version = run("PRAGMA user_version").fetchone()[0]
        require_version(self._path, version, _VERSION, ", or choose another output folder")

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise InputError(f"cannot keep runs in {self._path}: {error}") from None
