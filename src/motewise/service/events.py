"""Alerts, faults and outages. The store keeps each, and sinks tell of its beginning and its end."""

from collections.abc import Collection
from sqlite3 import Connection
from typing import Any, NamedTuple

_RECENT = 12
_EVENT = "kind, id, quantity, began, changes.ended, value, text"


class Event(NamedTuple):
    """Times are seconds since 1970. `id` and `quantity` are empty where they do not apply."""

    kind: str
    id: str
    quantity: str
    began: float
    ended: float | None
    value: float | None
    text: str


class Journal:
    """Keeps events. `ongoing` and `recent` are replaced whole, so any thread may read them."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._read()

    def record(self, *begun: Event, ended: Collection[Any] = ()) -> None:
        """Keep new events, and end those named by a kind, an id, a quantity and a time."""
        with self._db as db:
            db.executemany(
                "UPDATE events SET ended = max(began, ?4) "
                "WHERE ended IS NULL AND (kind, id, quantity) = (?1, ?2, ?3)",
                ended,
            )
            db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", begun)
        if begun or ended:
            self._read()

    def follow(self, kinds: Collection[str], present: list[Event], now: float) -> None:
        """Begin the `present` events that are new, and end the others of these kinds."""
        named = {event[:3]: event for event in present}
        ended = [(*name, now) for name in self.ongoing if name[0] in kinds and name not in named]
        self.record(*(named[name] for name in named if name not in self.ongoing), ended=ended)

    def select(self, rest: str, *values: object) -> list[Event]:
        """Events as they were at each of the changes that the `rest` of a query picks."""
        query = f"SELECT {_EVENT} FROM changes JOIN events ON event = events.key {rest}"
        return list(map(Event._make, self._db.execute(query, values)))

    def _read(self) -> None:
        query = f"SELECT {', '.join(Event._fields)} FROM events WHERE ended IS NULL"
        self.ongoing = {row[:3]: Event(*row) for row in self._db.execute(query)}
        # An event has two changes at most, and the one with the largest key speaks for it.
        self.recent = self.select(
            "WHERE changes.key > (SELECT max(key) FROM changes) - 2 * ?1 "
            "GROUP BY event ORDER BY max(changes.key) DESC LIMIT ?1",
            _RECENT,
        )
