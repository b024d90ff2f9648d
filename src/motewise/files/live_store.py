"""The format of the live service's SQLite store, and reading one while the service runs."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, require_version
from motewise.files.writing import PathLike
from motewise.readings.record import Quality, Record

STATUSES = ("fresh", "late", "retained", "undated", "future")
"""What the service can have made of a stored reading."""

ESTIMATE = np.dtype(
    [("sensor", "<i4"), ("mean", "<f8"), ("below", "<f4"), ("above", "<f4"), ("read", "?")]
)
"""A row of the blob that holds one quantity's estimates in one round."""

_APPLICATION = int.from_bytes(b"Mote")
_NAME = 5  # its place among what is stored of a device that was found

# A new store is made as an old one is migrated, step by step. No step rewrites a reading.
_STEPS = (
    f"""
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
    CREATE TABLE deliveries (
        packet INTEGER PRIMARY KEY, sensor INTEGER, value REAL, number INTEGER
    );
    CREATE INDEX by_number ON deliveries (number);
    PRAGMA application_id = {_APPLICATION};
    """,
    """
    CREATE TABLE quantities (key INTEGER PRIMARY KEY, field TEXT NOT NULL UNIQUE, unit TEXT);
    INSERT INTO quantities SELECT 1, json_extract(value, '$'), '' FROM facts WHERE name = 'field';
    ALTER TABLE readings ADD COLUMN quantity INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE sensors ADD COLUMN skew REAL DEFAULT 0;
    ALTER TABLE sensors ADD COLUMN cache TEXT;
    CREATE TABLE estimates (
        round REAL NOT NULL, quantity INTEGER NOT NULL REFERENCES quantities, rows BLOB NOT NULL,
        UNIQUE (round, quantity)
    );
    CREATE TABLE events (
        key INTEGER PRIMARY KEY, kind TEXT NOT NULL, id TEXT NOT NULL, quantity TEXT NOT NULL,
        began REAL NOT NULL, ended REAL, value REAL, text TEXT NOT NULL
    );
    CREATE INDEX open_events ON events (key) WHERE ended IS NULL;
    CREATE TABLE traffic (round REAL PRIMARY KEY, counts TEXT NOT NULL);
    CREATE TABLE shadow (round REAL PRIMARY KEY, sensors BLOB NOT NULL);
    """,
    # `changes` has a row for each beginning and each end of an event, in the order in which they
    # were stored. A sink's cursor is the key of the last change that it has delivered.
    """
    ALTER TABLE sensors ADD COLUMN identity TEXT;
    ALTER TABLE readings ADD COLUMN code INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE events ADD COLUMN worst REAL;
    ALTER TABLE events ADD COLUMN "limit" REAL;
    ALTER TABLE events ADD COLUMN zone TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN acknowledged_by TEXT;
    UPDATE events SET worst = value WHERE kind = 'alert';
    CREATE INDEX events_by_id ON events (id, began);
    CREATE INDEX events_by_time ON events (began);
    CREATE INDEX by_sensor ON readings (sensor, time);
    CREATE TABLE acts (
        key INTEGER PRIMARY KEY, time REAL, act TEXT, sensor INTEGER REFERENCES sensors,
        quantity TEXT, "by" TEXT, note TEXT, until REAL, alert_low REAL, alert_high REAL,
        alert_delay REAL
    );
    CREATE TABLE changes (key INTEGER PRIMARY KEY, event INTEGER REFERENCES events, ended REAL);
    INSERT INTO changes SELECT NULL, key, ended FROM events ORDER BY key;
    CREATE TRIGGER begun AFTER INSERT ON events
        BEGIN INSERT INTO changes VALUES (NULL, new.key, new.ended); END;
    CREATE TRIGGER ended AFTER UPDATE OF ended ON events
        WHEN (old.ended IS NULL) != (new.ended IS NULL)
        BEGIN INSERT INTO changes VALUES (NULL, new.key, new.ended); END;
    CREATE TABLE downlinks (sensor INTEGER REFERENCES sensors, time REAL, command TEXT);
    CREATE INDEX downlinks_by_time ON downlinks (time);
    CREATE INDEX commands ON downlinks (sensor) WHERE command NOT NULL;
    CREATE TABLE cursors (sink TEXT PRIMARY KEY, change INTEGER NOT NULL);
    DROP INDEX open_events;
    CREATE INDEX open_events ON events (kind, id, quantity) WHERE ended IS NULL;
    """,
)
VERSION = len(_STEPS)


def one(db: Connection, query: str, *values: Any) -> Any:
    """The first cell that a query gives, or None."""
    row = db.execute(query, values).fetchone()
    return row and row[0]


def fact(db: Connection, name: str) -> Any:
    """What the service kept under a name, or None."""
    return json.loads(one(db, "SELECT value FROM facts WHERE name = ?", name) or "null")


def version_of(db: Connection, path: Path, or_empty: bool = False) -> int:
    """A store's version. Files of other programs and of later releases are refused."""
    version: int = one(db, "PRAGMA user_version")
    application = one(db, "PRAGMA application_id")
    is_empty = not (application or version or one(db, "SELECT 1 FROM sqlite_master"))
    if application != _APPLICATION and not (or_empty and is_empty):
        raise InputError(f"{path} is not a Motewise store; give another store")
    require_version(path, max(version, VERSION), VERSION)
    return version


def migrate(db: Connection, version: int) -> None:
    """Bring a store from a version to the present one, in one transaction."""
    db.executescript(f"BEGIN; {''.join(_STEPS[version:])} PRAGMA user_version = {VERSION}; COMMIT")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"cannot use {path} as a store: {error}") from None


@contextmanager
def reading_from(store: PathLike) -> Iterator[Connection]:
    """A connection that never changes the file. An old store is read from a migrated copy."""
    if not (path := Path(store)).is_file():
        raise InputError(f"{path}: there is no such store")
    with explained(path), closing(Connection(path)) as db, closing(Connection("")) as copy:
        if (version := version_of(db, path)) < VERSION:
            db.backup(copy)
            migrate(copy, version)
        yield copy if version < VERSION else db


def utc_times(seconds: Any) -> pd.DatetimeIndex:
    """Times from seconds since 1970, to the microsecond."""
    ticks = np.round(np.asarray(seconds, float) * 1e6).astype("M8[us]")
    return pd.DatetimeIndex(ticks, name="time", tz="UTC")


def labelled(
    db: Connection, times: Any, sensors: Any, quantities: Any, **more: Any
) -> pd.DataFrame:
    """A long table of `time`, `id`, `quantity`, `more` and `unit`, from the store's keys."""
    ids, known = (
        pd.read_sql(f"SELECT * FROM {table}", db, "key").astype("str").reindex(keys)
        for table, keys in (("sensors", sensors), ("quantities", quantities))
    )
    labels = {"time": utc_times(times), "id": ids["id"].array, "quantity": known["field"].array}
    return pd.DataFrame(labels | more | {"unit": known["unit"].array})


def stored_readings(db: Connection) -> pd.DataFrame:
    """Every reading in order of time, `labelled`, with its `value` and `status`."""
    code = " ".join(f"WHEN '{status}' THEN {at}" for at, status in enumerate(STATUSES))
    query = f"SELECT time, sensor, quantity, value, CASE status {code} END FROM readings"
    rows = np.fromiter(db.execute(query), "5f8")
    times, sensors, quantities, values, codes = rows[rows[:, 0].argsort(kind="stable")].T
    status = pd.array(STATUSES, "str").take(codes.astype(int))
    return labelled(db, times, sensors, quantities, value=values).assign(status=status)


def device_names(db: Connection) -> dict[str, str]:
    """By id, the name that its owner gave a LoRaWAN device, unless another device has that too."""
    found, ids = fact(db, "found") or {}, [name for (name,) in db.execute("SELECT id FROM sensors")]
    names = pd.Series({name: (found.get(name.lower(), [])[_NAME:] or [None])[0] for name in ids})
    return {**names[~(names.duplicated(keep=False) | names.isin(ids))].dropna()}


def read_store(store: PathLike) -> Record:
    """A live store's readings as a `Record`. Those that are dated in the future are marked bad.

    Its `devices` also have an `identity`: the IEEE address or EUI, if the gateway has told it. As
    in a server's log, a LoRaWAN device goes by its name.
    """
    with reading_from(store) as db:
        rows, identities = stored_readings(db), dict(db.execute("SELECT id, identity FROM sensors"))
        units, names = dict(db.execute("SELECT field, unit FROM quantities")), device_names(db)
    quality = Quality.BAD * (rows["status"] == "future")
    record = Record.from_arrays(rows.time, rows.id, rows.value, rows.quantity, quality, units)
    devices = record.devices.assign(identity=pd.Series(identities)).rename(index=names)
    return replace(record, devices=devices.assign(name=devices.index))
