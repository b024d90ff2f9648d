"""The SQLite file that holds every reading, and all that a restart needs."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, require_version
from motewise.service.gateways.messages import Payload

_APPLICATION, _VERSION = int.from_bytes(b"Mote"), 1
_REMEMBERED_DELIVERIES = 20_000
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sensors (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, x REAL, y REAL, polled REAL,
    waiting INTEGER DEFAULT 0, unanswered INTEGER DEFAULT 0, heard REAL, gap REAL DEFAULT 0
);
CREATE TABLE readings (
    sensor INTEGER NOT NULL REFERENCES sensors, time REAL NOT NULL, value REAL NOT NULL,
    status TEXT NOT NULL, round REAL, stamp REAL NOT NULL, identity TEXT
);
CREATE UNIQUE INDEX once ON readings (stamp, sensor, value, identity) WHERE identity NOT NULL;
CREATE INDEX by_round ON readings (round) WHERE round NOT NULL;
CREATE TABLE deliveries (packet INTEGER PRIMARY KEY, sensor INTEGER, value REAL, number INTEGER);
CREATE INDEX by_number ON deliveries (number);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class Reading(NamedTuple):
    """A payload, and what the service made of it."""

    payload: Payload
    time: float
    status: str
    round: float | None
    packet: int = 0
    redelivered: bool = False


class Device(NamedTuple):
    """What is known of a sensor's traffic. Times are seconds since 1970."""

    polled: float | None = None
    waiting: bool = False
    unanswered: int = 0
    heard: float | None = None
    gap: float = 0.0
    """The longest of its recent silences."""


class Store:
    """The one writer of a store. What a `transaction` wrote is on the disk when it ends."""

    def __init__(self, path: Path, sensors: pd.DataFrame, kind: Mapping[str, str]) -> None:
        """`kind` holds facts that must be the same at every start, such as the clock."""
        self.path = path.resolve()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, _explained(path):
            if self.path.exists() and self.path.stat().st_size:
                _checked(self.path, or_empty=True).close()
            stack.enter_context(closing(_locked(self.path)))
            self._db = sqlite3.connect(self.path, check_same_thread=False)
            stack.callback(self._db.close)
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA journal_size_limit = 16000000"
            )
            if not self._db.execute("PRAGMA user_version").fetchone()[0]:
                self._db.executescript(_SCHEMA)
            with self.transaction():
                self._require_kind(kind)
                self._enrol(sensors)
                self.client_id: str = self.fact("client_id") or f"motewise{secrets.token_hex(7)}"
                self.set_facts(client_id=self.client_id)
            self._keys = dict(self._db.execute("SELECT id, key FROM sensors"))
            self._held = stack.pop_all()

    def close(self) -> None:
        self._held.close()

    def transaction(self) -> sqlite3.Connection:
        """A context that commits, or rolls back and raises `sqlite3.Error`."""
        return self._db

    def fact(self, name: str) -> Any:
        return read_fact(self._db, name)

    def set_facts(self, **facts: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def add(self, readings: list[Reading], deliveries: int) -> list[Reading]:
        """Keep readings that came among so many `deliveries`. Those seen before are marked so."""
        number = (self.fact("deliveries") or 0) + deliveries
        # Packet ids come round again after 65,535 messages, so old ones must be forgotten.
        oldest = number - _REMEMBERED_DELIVERIES
        self._db.execute("DELETE FROM deliveries WHERE number < ?", (oldest,))
        self.set_facts(deliveries=number)
        return [r if self._is_new(r, number) else r._replace(status="duplicate") for r in readings]

    def forget_deliveries(self) -> None:
        """A new session's packet ids have nothing to do with the last one's."""
        self._db.execute("DELETE FROM deliveries")

    def devices(self) -> dict[str, Device]:
        rows = self._db.execute(f"SELECT id, {', '.join(Device._fields)} FROM sensors")
        return {name: Device(*state) for name, *state in rows}

    def set_devices(self, devices: Mapping[str, Device]) -> None:
        self._db.executemany(
            f"UPDATE sensors SET ({', '.join(Device._fields)}) = (?, ?, ?, ?, ?) WHERE key = ?",
            [(*state, self._keys[name]) for name, state in devices.items()],
        )

    def readings_of(self, round_time: float) -> dict[str, float]:
        """Each sensor's latest value in one round."""
        query = "SELECT id, value FROM readings JOIN sensors ON sensor = key WHERE round = ?"
        return dict(self._db.execute(f"{query} ORDER BY time, readings.rowid", (round_time,)))

    def _is_new(self, reading: Reading, number: int) -> bool:
        sensor, value, stamp, message_id, _ = reading.payload
        key, run = self._keys[sensor], self._db.execute
        identity = message_id or (None if stamp is None else "")
        if identity is None and reading.packet:
            delivery = (reading.packet, key, value)
            same = "SELECT 1 FROM deliveries WHERE (packet, sensor, value) = (?, ?, ?)"
            seen = reading.redelivered and run(same, delivery).fetchone()
            run("REPLACE INTO deliveries VALUES (?, ?, ?, ?)", (*delivery, number))
            if seen:
                return False
        row = (key, reading.time, value, reading.status, reading.round, stamp or 0, identity)
        return run("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", row).rowcount > 0

    def _require_kind(self, kind: Mapping[str, str]) -> None:
        # Until a reading has come, a mistaken setting can simply be corrected.
        used = self._db.execute("SELECT 1 FROM readings").fetchone()
        stale = kind.get("clock") == "emulated"  # its rounds may be the wrong emulator's
        for name, value in kind.items():
            if (found := self.fact(name)) not in (None, value):
                if used:
                    raise self._foreign(f"its {name} is {found!r}, not {value!r}")
                stale = True
        if stale and not used:
            self._db.executescript("DELETE FROM facts; DELETE FROM sensors")
        self.set_facts(**kind)

    def _enrol(self, sensors: pd.DataFrame) -> None:
        """Sensors may come, go and move, but most must be the ones that were here before."""
        axes = ["lon", "lat"] if {"lon", "lat"} <= set(sensors) else ["x", "y"]
        now = sensors.set_index("id")[axes]
        before = pd.read_sql("SELECT id, x, y FROM sensors", self._db, index_col="id")
        shared = now.index.intersection(before.index)
        moves = np.abs(now.loc[shared].to_numpy(float) - before.loc[shared].to_numpy(float))
        stayed = (moves <= 0.05 * np.ptp(now.to_numpy(float), axis=0).max()).all(axis=1).sum()
        used = self._db.execute("SELECT 1 FROM readings").fetchone()
        if used and 2 * stayed < min(len(now), len(before)):
            raise self._foreign("most of its sensors have other ids or places")
        self._db.executemany(
            "INSERT INTO sensors (id, x, y) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET (x, y) = (excluded.x, excluded.y)",
            now.itertuples(name=None),
        )

    def _foreign(self, reason: str) -> InputError:
        return InputError(f"{self.path} is another network's store: {reason}; give another --store")


def read_fact(db: sqlite3.Connection, name: str) -> Any:
    """What `Store.set_facts` kept under a name, or None."""
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


@contextmanager
def reading_from(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that cannot write, and may be used while a service runs."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such store")
    with _explained(path), closing(_checked(path)) as connection:
        yield connection


def _checked(path: Path, or_empty: bool = False) -> sqlite3.Connection:
    with ExitStack() as stack:
        db = stack.enter_context(closing(sqlite3.connect(path)))
        db.execute("PRAGMA query_only = ON")
        application, version, tables = db.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, "
            "(SELECT count(*) FROM sqlite_master)"
        ).fetchone()
        if tables or application or version or not or_empty:
            if application != _APPLICATION:
                raise InputError(f"{path} is not a Motewise store; give another --store")
            require_version(path, version, _VERSION)
        stack.pop_all()
        return db


def _locked(path: Path) -> sqlite3.Connection:
    """SQLite's lock on an empty side file works on every system, and ends with the process."""
    lock = sqlite3.connect(f"{path}-lock", timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        lock.close()
        raise InputError(
            f"another service is using {path}; stop it, or give another --store"
        ) from None
    return lock


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"cannot use {path} as a store: {error}") from None
