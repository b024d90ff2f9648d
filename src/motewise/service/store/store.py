"""The SQLite file that holds every reading, and all that a restart needs."""

import json
import secrets
import socket
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.service.gateways.messages import Payload
from motewise.service.network import Network
from motewise.service.store.opening import checked, explained, locked, read_fact
from motewise.service.store.schema import migrate

_REMEMBERED_DELIVERIES, _SMALL_MOVE = 20_000, 0.05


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
    skew: float = 0.0
    """How far its clock is ahead."""
    cache: str | None = None
    """What Zigbee2MQTT would repeat for it, as JSON."""


class Store:
    """The one writer of a store. What a `transaction` wrote is on the disk when it ends."""

    def __init__(self, path: Path, network: Network, clock: str) -> None:
        self.path = path.resolve()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, explained(path):
            if self.path.exists() and self.path.stat().st_size:
                checked(self.path, or_empty=True).close()
            stack.enter_context(closing(locked(self.path)))
            self.db = sqlite3.connect(self.path, check_same_thread=False)
            stack.callback(self.db.close)
            self.db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA journal_size_limit = 16000000"
            )
            migrate(self.db)
            with self.transaction():
                self._require_same(network, clock)
                self._settle()
            self.enrol(network)
            self._held = stack.pop_all()

    def close(self) -> None:
        self._held.close()

    def transaction(self) -> sqlite3.Connection:
        """A context that commits, or rolls back and raises `sqlite3.Error`."""
        return self.db

    def fact(self, name: str) -> Any:
        return read_fact(self.db, name)

    def set_facts(self, **facts: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self.db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def take_new_client_id(self) -> str:
        """The broker then keeps another session, which starts empty."""
        client_id = f"motewise{secrets.token_hex(7)}"
        self.set_facts(client_id=client_id)
        return client_id

    def enrol(self, network: Network) -> None:
        """Give the network's sensors and quantities their keys. Those that left keep theirs."""
        with self.transaction():
            self.db.executemany(
                "INSERT INTO sensors (id, x, y) VALUES (?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET (x, y) = (excluded.x, excluded.y)",
                _places(network.sensors).itertuples(name=None),
            )
            self.db.executemany(
                "INSERT INTO quantities (field, unit) VALUES (?, ?) "
                "ON CONFLICT (field) DO UPDATE SET unit = excluded.unit WHERE excluded.unit != ''",
                zip(network.fields, network.units.values(), strict=True) if network.ids else (),
            )
        self.keys: dict[str, int] = dict(self.db.execute("SELECT id, key FROM sensors"))
        known = dict(self.db.execute("SELECT field, key FROM quantities"))
        self.quantity_keys: list[int] = [known.get(field, 0) for field in network.fields]

    def count_deliveries(self, deliveries: int) -> int:
        """The running number for `is_repeat`, after so many more messages."""
        number: int = (self.fact("deliveries") or 0) + deliveries
        # Packet ids come round again after 65,535 messages, so old ones must be forgotten.
        oldest = number - _REMEMBERED_DELIVERIES
        self.db.execute("DELETE FROM deliveries WHERE number < ?", (oldest,))
        self.set_facts(deliveries=number)
        return number

    def forget_deliveries(self) -> None:
        """A new session's packet ids have nothing to do with the last one's."""
        self.db.execute("DELETE FROM deliveries")

    def add(self, reading: Reading, number: int) -> bool:
        """Keep a reading that is delivery `number`. False if it was kept before."""
        payload, run = reading.payload, self.db.execute
        pairs = [(q, v) for q, v in zip(self.quantity_keys, payload.values, strict=True) if v == v]
        sensor, (quantity, value) = self.keys[payload.sensor], pairs[0]
        identity = payload.message_id or (None if payload.stamp is None else "")
        if identity is None and reading.packet:
            delivery = (reading.packet, sensor, value)
            same = "SELECT 1 FROM deliveries WHERE (packet, sensor, value) = (?, ?, ?)"
            seen = reading.redelivered and run(same, delivery).fetchone()
            run("REPLACE INTO deliveries VALUES (?, ?, ?, ?)", (*delivery, number))
            if seen:
                return False
        elif identity is not None and (quantity > 1 or len(pairs) > 1):
            # The first row stands for the whole message in the index.
            identity += f"{zlib.crc32(repr(pairs).encode()):x}"
        insert = "INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        time, status, in_round, stamp = *reading[1:4], payload.stamp or 0
        for quantity, value in pairs:
            row = (sensor, time, value, status, in_round, stamp, identity, quantity)
            if not run(insert, row).rowcount:
                return False
            identity, stamp = None, 0
        return True

    def last_row(self) -> int:
        return int(self.db.execute("SELECT max(rowid) FROM readings").fetchone()[0] or 0)

    def spread_undated(self, after_row: int, start: float, end: float) -> None:
        """Date the readings that waited at the broker evenly over the outage, in their order."""
        self.db.execute(
            "UPDATE readings SET time = ? + ? * share FROM ("
            "  SELECT rowid AS id, 1.0 * dense_rank() OVER (ORDER BY time) / (1 + ("
            "    SELECT count(DISTINCT time) FROM readings WHERE rowid > ?3 AND status = 'undated'"
            "  )) AS share FROM readings WHERE rowid > ?3 AND status = 'undated'"
            ") WHERE readings.rowid = id",
            (start, end - start, after_row),
        )

    def devices(self) -> dict[str, Device]:
        rows = self.db.execute(f"SELECT id, {', '.join(Device._fields)} FROM sensors")
        return {name: Device(*state) for name, *state in rows}

    def set_devices(self, devices: Mapping[str, Device]) -> None:
        columns, blanks = ", ".join(Device._fields), ", ".join("?" * len(Device._fields))
        self.db.executemany(
            f"UPDATE sensors SET ({columns}) = ({blanks}) WHERE key = ?",
            [(*state, self.keys[name]) for name, state in devices.items()],
        )

    def rows_of(self, ids: Sequence[str]) -> list[int]:
        """These sensors' keys."""
        return [self.keys[name] for name in ids]

    def _settle(self) -> None:
        """A copy is another file, and must not take the original's session at the broker."""
        here, client_id = (
            [socket.gethostname(), str(self.path), self.path.stat().st_ino],
            self.fact("client_id"),
        )
        host, path, file = self.fact("file") or here
        was_moved = host == here[0] and (path == here[1] or not Path(str(path)).exists())
        if client_id and file != here[2] and not was_moved:
            log.warning(
                f"{self.path} is a copy, so it gets a session of its own. If the original is gone, "
                f"client_id {client_id} fetches what the broker kept for it."
            )
            self.db.execute(
                "DELETE FROM facts WHERE name IN ('client_id', 'session', 'home_assistant')"
            )
        if not self.fact("client_id"):
            self.take_new_client_id()
        self.set_facts(file=here)

    def _require_same(self, network: Network, clock: str) -> None:
        """Sensors and quantities may come, go and move, but most must be those of before."""
        found = self.fact("clock")
        if not self.last_row():
            # Until a reading has come, a mistaken setting can simply be corrected.
            self.db.execute("DELETE FROM estimates")
            self.db.execute("DELETE FROM quantities")
            if clock == "emulated" or found != clock:  # its rounds may be the wrong emulator's
                self.db.execute("DELETE FROM facts WHERE name NOT IN ('client_id', 'file')")
                self.db.execute("DELETE FROM sensors")
        elif found not in (None, clock):
            raise self._foreign(f"its clock is {found!r}, not {clock!r}")
        elif not network.stated.is_open:
            fields = [field for (field,) in self.db.execute("SELECT field FROM quantities")]
            if fields and not set(fields) & set(network.fields):
                raise self._foreign(f"it holds {listed(fields)}, not {listed(network.fields)}")
            now = _places(network.sensors)
            before = pd.read_sql("SELECT id, x, y FROM sensors", self.db, index_col="id")
            shared = now.index.intersection(before.index)
            moves = np.abs(now.loc[shared].to_numpy(float) - before.loc[shared].to_numpy(float))
            moved = (moves > _SMALL_MOVE * (now.max() - now.min()).max()).any(axis=1)
            if 2 * (~moved).sum() < min(len(now), len(before)):
                raise self._foreign("most of its sensors have other ids or places")
        self.set_facts(clock=clock)

    def _foreign(self, reason: str) -> InputError:
        return InputError(f"{self.path} is another network's store: {reason}; give another store")


def _places(sensors: pd.DataFrame) -> pd.DataFrame:
    axes = ["lon", "lat"] if {"lon", "lat"} <= set(sensors) else ["x", "y"]
    return sensors.set_index("id").reindex(columns=axes).astype(float)
