"""The one writer of the SQLite file that holds every reading, and all that a restart needs."""

import json
import secrets
import socket
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import Found, Message, Payload
from motewise.files.live_store import ESTIMATE, explained, fact, migrate, one, version_of
from motewise.readings.times import DAY
from motewise.service.events import Journal
from motewise.service.network import ServedNetwork

_REMEMBERED_DELIVERIES, _SMALL_MOVE, _DELETED_AT_ONCE = 20_000, 0.05, 5000

_IDENTITIES = "SELECT identity, id FROM sensors WHERE identity NOT NULL ORDER BY key"
_OLD_READINGS = """
    DELETE FROM readings WHERE rowid IN (
        SELECT old.rowid FROM sensors CROSS JOIN readings AS old ON sensor = key AND time < ?
        WHERE old.rowid < (SELECT max(rowid) FROM readings) AND EXISTS (
            SELECT 1 FROM readings WHERE (sensor, quantity) = (old.sensor, old.quantity)
            AND time > old.time AND NOT code AND status != 'future'
        ) LIMIT ?
    )
"""


class Reading(NamedTuple):
    """A sensor's message, and what the service made of it."""

    sensor: str
    message: Message
    payload: Payload
    is_buffered: bool = False
    """Its message also holds a later reading."""
    time: float = 0.0
    status: str = ""
    round: float | None = None
    is_answer: bool = False
    """A poll caused it."""


class Keys(NamedTuple):
    """The store's keys of a network's quantities and sensors, by which its rounds are read."""

    quantities: list[int]
    sensors: list[int]

    def grid(self, quantities: Any, sensors: Any, cells: Floats) -> Floats:
        """Rows of cells as (quantities, sensors, ...), NaN where there is none. Later ones win."""
        # The last row and column take the quantities and sensors that have gone.
        grid = np.full((len(self.quantities) + 1, len(self.sensors) + 1, *cells.shape[1:]), np.nan)
        grid[_places(self.quantities, quantities), _places(self.sensors, sensors)] = cells
        return grid[:-1, :-1]

    def series(self, quantities: Any, sensors: Any) -> Ints:
        """Each pair's place in a flattened `grid`; negative for those that have gone."""
        rows, columns = _places(self.quantities, quantities), _places(self.sensors, sensors)
        return np.where(columns < 0, -1, rows * len(self.sensors) + columns)

    def readings(self, db: Connection, time: float) -> Floats:
        """Each sensor's latest values in one round."""
        query = "SELECT quantity, sensor, value FROM readings WHERE round = ? ORDER BY time, rowid"
        return self.grid(*np.fromiter(db.execute(query, [time]), "3f8").T)

    def rounds(
        self, db: Connection, time: float, as_polled: bool
    ) -> Iterator[tuple[float, Floats]]:
        """The times and `readings` of the rounds before a time, from the latest backwards.

        `as_polled` leaves out what a service that only listened would not have polled.
        """
        while (
            time := one(db, "SELECT max(round) FROM readings WHERE round < ?", time)
        ) is not None:
            values = self.readings(db, time)
            seen = one(db, "SELECT sensors FROM shadow WHERE round = ?", time)
            if as_polled and seen is not None:
                values[:, ~np.isin(self.sensors, np.frombuffer(seen, "<i4"))] = np.nan
            yield time, values


def _places(wanted: list[int], keys: Any) -> Any:
    """Each key's place among the wanted ones, or -1."""
    places = np.full(int(np.max(keys, initial=max([0, *wanted]))) + 1, -1)
    places[wanted] = range(len(wanted))
    return places[np.int64(keys)]


class Store:
    """`with store.db` is a transaction: it ends on the disk, or raises `sqlite3.Error`."""

    def __init__(self, path: Path, network: ServedNetwork, clock: str) -> None:
        self.path = path.resolve()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, explained(path):
            self.db = stack.enter_context(closing(Connection(path, check_same_thread=False)))
            version = version_of(self.db, path, or_empty=True)
            # SQLite's lock on an empty side file works on every system, and ends with the process.
            lock = Connection(f"{self.path}-lock", timeout=0, check_same_thread=False)
            stack.callback(lock.close)
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise InputError(
                    f"another service is using {path}; stop it, or give another store"
                ) from None
            self.db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA journal_size_limit = 16000000;"
                # A batch touches a page of the index for each of its sensors.
                "PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 3800"
            )
            migrate(self.db, version)
            with self.db:
                if reason := self._difference(network, clock):
                    raise InputError(
                        f"{self.path} is another network's store: {reason}; give another store"
                    )
                self._settle()
                self.set_facts(clock=clock)
            self.journal, self.deliveries = Journal(self.db), self.fact("deliveries") or 0
            """The latter counts every message that has been acknowledged."""
            self.close = stack.pop_all().close

    def fact(self, name: str) -> Any:
        return fact(self.db, name)

    def set_facts(self, **facts: Any) -> None:
        """Keep JSON values by name, within the caller's transaction."""
        for name, value in facts.items():
            self.db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def remember(self, **facts: Any) -> None:
        """Keep facts in a transaction of their own."""
        with self.db:
            self.set_facts(**facts)

    def take_new_client_id(self) -> None:
        """The broker then keeps another session, which starts empty."""
        self.set_facts(client_id="motewise" + secrets.token_hex(7))

    def follow_renames(self, found: dict[str, Found]) -> dict[str, str]:
        """Give each device's history and events its present name.

        Returns the present name for each other one: a former name, an address or a label.
        """
        present = {device.identity: name for name, device in found.items() if device.identity}
        known, owners = dict(self.db.execute(_IDENTITIES)), self.fact("owners") or {}
        moves = {}
        for identity, name in present.items():
            old = known.get(identity, name)
            # A table may spell an EUI in capitals.
            if old != name and not name == identity == old.lower():
                moves[old], owners[old] = name, identity
            owners |= dict.fromkeys(
                (identity, identity.upper(), found[name].name or identity), identity
            )
        with self.db:
            # Two devices may have swapped names, so each first steps aside.
            for old, new in moves.items():
                self._rename(old, f"\t{new}")
            for old, new in moves.items():
                if key := one(self.db, "SELECT key FROM sensors WHERE id = ?", new):
                    self._rename(new, f"{new} (former {key})")
                self._rename(f"\t{new}", new)
                log.info(f"{old!r} is now called {new!r}")
            present = dict(self.db.execute(_IDENTITIES)) | present
            aliases = {
                name: present[i] for name, i in owners.items() if present.get(i, name) != name
            }
            self.set_facts(found=found, owners=owners, aliases=aliases)
        self.journal.refresh()
        return aliases

    def _rename(self, old: str, new: str) -> None:
        for table in ("sensors", "events"):
            self.db.execute(f"UPDATE {table} SET id = ? WHERE id = ?", (new, old))

    def forget(self, before: float) -> bool:
        """Delete some of what is older than a time, and say whether there is more.

        Each series keeps its last good reading, and events and acts stay while they are in force.
        """
        with self.db as db:
            deleted = db.execute(_OLD_READINGS, (before, _DELETED_AT_ONCE)).rowcount
            for table in ("estimates", "shadow"):
                db.execute(f"DELETE FROM {table} WHERE round < ?", [before])
            # The last change numbers those to come.
            old = "ended < ? AND key != (SELECT event FROM changes ORDER BY key DESC LIMIT 1)"
            db.execute(
                f"DELETE FROM changes WHERE event IN (SELECT key FROM events WHERE {old})", [before]
            )
            db.execute(f"DELETE FROM events WHERE {old}", [before])
        return deleted == _DELETED_AT_ONCE

    def enrol(self, network: ServedNetwork) -> None:
        """Give the network's sensors and quantities their keys. Those that left keep theirs."""
        with self.db as db:
            db.executemany(
                "INSERT INTO sensors (id, x, y, identity) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO "
                "UPDATE SET x = ?2, y = ?3, identity = coalesce(?4, identity)",
                network.places.assign(identity=network.identities).itertuples(),
            )
            db.executemany(
                "INSERT INTO quantities (field, unit) VALUES (?, ?) "
                "ON CONFLICT (field) DO UPDATE SET unit = ?2 WHERE ?2 != ''",
                zip(network.fields, network.units.values(), strict=True) if network.ids else (),
            )
        self._sensors = dict(db.execute("SELECT id, key FROM sensors"))
        known = dict(db.execute("SELECT field, key FROM quantities"))
        self.keys = Keys(
            [known.get(field, 0) for field in network.fields],
            [self._sensors[name] for name in network.ids],
        )

    def end_batch(self, judged: int) -> None:
        """After `add`, in its transaction. The rows up to `judged` have met their limits."""
        # Packet ids come round again after 65,535 messages, so old ones must be forgotten.
        oldest = self.deliveries - _REMEMBERED_DELIVERIES
        self.db.execute("DELETE FROM deliveries WHERE number < ?", [oldest])
        self.set_facts(deliveries=self.deliveries, judged=judged)

    def add(self, reading: Reading) -> bool:
        """Keep a reading. False if it was kept before."""
        name, message, (values, stamp, message_id, *_), _, time, status, in_round, _ = reading
        pairs = [(q, v) for q, v in zip(self.keys.quantities, values, strict=True) if v == v]
        sensor, (quantity, value) = self._sensors[name], pairs[0]
        identity = message_id or (None if stamp is None else "")
        if identity is None and message.packet:
            delivery = (message.packet, sensor, value)
            same = "SELECT 1 FROM deliveries WHERE (packet, sensor, value) = (?, ?, ?)"
            seen = message.redelivered and one(self.db, same, *delivery)
            self.db.execute(
                "REPLACE INTO deliveries VALUES (?, ?, ?, ?)", (*delivery, self.deliveries)
            )
            if seen:
                return False
        elif identity is not None and (quantity > 1 or len(pairs) > 1):
            # The first row stands for the whole message in the index.
            identity += f"{zlib.crc32(repr(pairs).encode()):x}"
        insert = "INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)"
        for quantity, value in pairs:
            row = (sensor, time, value, status, in_round, stamp or 0, identity, quantity)
            if not self.db.execute(insert, row).rowcount:
                return False
            identity = stamp = None
        return True

    def count_downlinks(self, names: list[str], time: float, command: str | None = None) -> None:
        """Note a downlink to each sensor. A poll has no `command`."""
        rows = [(self._sensors[name], time, command) for name in names]
        with self.db:
            self.db.executemany("INSERT INTO downlinks VALUES (?, ?, ?)", rows)

    def downlinks(self, now: float) -> Ints:
        """How many each sensor has been sent in the last day."""
        query = "SELECT sensor, count(*) FROM downlinks WHERE time > ? GROUP BY sensor"
        counts = dict(self.db.execute(query, [now - DAY]))
        return np.array([counts.get(key, 0) for key in self.keys.sensors])

    def last_row(self) -> int:
        return one(self.db, "SELECT max(rowid) FROM readings") or 0

    def keep_estimates(self, time: float, summary: Floats) -> None:
        """Keep a closed round's `Report.summary`, within the caller's transaction."""
        for key, (mean, low, high, is_read) in zip(self.keys.quantities, summary.mT, strict=True):
            parts: Any = [self.keys.sensors, mean, mean - low, high - mean, is_read]
            with np.errstate(over="ignore"):
                blob = np.rec.fromarrays(parts, dtype=ESTIMATE)[np.isfinite(mean)].tobytes()
            if blob:
                self.db.execute("REPLACE INTO estimates VALUES (?, ?, ?)", (time, key, blob))

    def summaries(self, last: int) -> dict[float, Floats]:
        """What `keep_estimates` kept of the `last` rounds, by time."""
        query = (
            "SELECT * FROM estimates WHERE round IN "
            "(SELECT DISTINCT round FROM estimates ORDER BY round DESC LIMIT ?) ORDER BY round"
        )
        found: dict[float, Floats] = {}
        for time, quantity, blob in self.db.execute(query, [last]):
            rows = np.frombuffer(blob, ESTIMATE)
            cells = np.c_[
                mean := rows["mean"], mean - rows["below"], mean + rows["above"], rows["read"]
            ]
            grid = self.keys.grid(quantity, rows["sensor"], cells)
            found[time] = np.fmax(grid, found.get(time, np.nan))
        return found

    def _settle(self) -> None:
        """A copy is another file, and must not take the original's session at the broker."""
        here = [socket.gethostname(), str(self.path), self.path.stat().st_ino]
        (host, path, file), client_id = self.fact("file") or here, self.fact("client_id")
        was_moved = host == here[0] and (path == here[1] or not Path(str(path)).exists())
        if is_copy := client_id and file != here[2] and not was_moved:
            log.warning(
                f"{self.path} is a copy, so it gets a session of its own. If the original is gone, "
                f"client_id {client_id} fetches what the broker kept for it."
            )
            self.db.execute("DELETE FROM facts WHERE name IN ('session', 'home_assistant')")
        if is_copy or not client_id:
            self.take_new_client_id()
        self.set_facts(file=here)

    def _difference(self, network: ServedNetwork, clock: str) -> str | None:
        """Sensors and quantities may come, go and move, but most must be those of before."""
        found, run = self.fact("clock"), self.db.execute
        if not self.last_row():
            # Until a reading has come, a mistaken setting can simply be corrected.
            run("DELETE FROM estimates")
            run("DELETE FROM quantities")
            if clock == "emulated" or found != clock:  # its rounds may be the wrong emulator's
                run("DELETE FROM facts WHERE name NOT IN ('client_id', 'file')")
                run("DELETE FROM sensors")
        elif found not in (None, clock):
            return f"its clock is {found!r}, not {clock!r}"
        elif not network.stated.is_open:
            fields = [field for (field,) in run("SELECT field FROM quantities")]
            if fields and not {*fields} & {*network.fields}:
                return f"it holds {listed(fields)}, not {listed(network.fields)}"
            before = pd.read_sql("SELECT id, x, y FROM sensors", self.db, "id").astype(float)
            aliases = self.fact("aliases") or {}
            now = network.places.rename(lambda n: n if n in before.index else aliases.get(n, n))
            moves = abs(now - before).loc[now.index.intersection(before.index)]
            moved = (moves > _SMALL_MOVE * (now.max() - now.min()).max()).any(axis=1)
            if 2 * sum(~moved) < min(len(now), len(before)):
                return "most of its sensors have other ids or places"
        return None
