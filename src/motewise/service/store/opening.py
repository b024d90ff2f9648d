"""Opening a store: only Motewise's own files, and one writer at a time."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from motewise._runtime.errors import InputError, require_version
from motewise.service.store.schema import APPLICATION, VERSION


def read_fact(db: sqlite3.Connection, name: str) -> Any:
    """What `Store.set_facts` kept under a name, or None."""
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


@contextmanager
def reading_from(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that cannot write, and may be used while a service runs."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such store")
    with explained(path), closing(checked(path)) as connection:
        yield connection


def checked(path: Path, or_empty: bool = False) -> sqlite3.Connection:
    with ExitStack() as stack:
        db = stack.enter_context(closing(sqlite3.connect(path)))
        db.execute("PRAGMA query_only = ON")
        application, version, tables = db.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, "
            "(SELECT count(*) FROM sqlite_master)"
        ).fetchone()
        if tables or application or version or not or_empty:
            if application != APPLICATION:
                raise InputError(f"{path} is not a Motewise store; give another store")
            require_version(path, max(version, VERSION), VERSION)
        stack.pop_all()
        return db


def locked(path: Path) -> sqlite3.Connection:
    """SQLite's lock on an empty side file works on every system, and ends with the process."""
    lock = sqlite3.connect(f"{path}-lock", timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        lock.close()
        raise InputError(
            f"another service is using {path}; stop it, or give another store"
        ) from None
    return lock


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"cannot use {path} as a store: {error}") from None
