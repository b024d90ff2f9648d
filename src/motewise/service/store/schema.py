"""The store's tables. A new store is made as an old one is migrated, step by step."""

import sqlite3

APPLICATION = int.from_bytes(b"Mote")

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
    PRAGMA application_id = {APPLICATION};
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
)
VERSION = len(_STEPS)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Bring a store to the present format in one transaction. No reading is rewritten."""
    if steps := _STEPS[version_of(db) :]:
        db.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {VERSION}; COMMIT;")
