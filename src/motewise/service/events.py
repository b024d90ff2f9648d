"""What the service tells: alerts, faults and outages, and the problems that it has itself.

The store keeps each event, and sinks tell of its beginning and its end.
"""

from collections.abc import Collection
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any, NamedTuple

ALARMS = ("alert", "unknown", "warning")
"""The kinds of event that say that a watched sensor is not known to be inside its limits.

Readings were outside; or they are missing or cannot be believed; or only an estimate is outside.
An alert that later readings disprove keeps its row, and gets the kind `withdrawn`.
"""


class Event(NamedTuple):
    """Times are seconds since 1970. `id` and `quantity` are empty where they do not apply."""

    kind: str
    id: str
    quantity: str
    began: float
    ended: float | None
    value: float | None
    text: str
    worst: float | None = None
    """An alert's furthest reading so far. Its `value` is the reading that raised it."""
    limit: float | None = None
    zone: str = ""
    acknowledged_by: str | None = None
    key: int | None = None
    """Its row in the store, once it has one."""

    def over(self, time: float) -> "Event":
        return self._replace(ended=max(self.began, time))


class Problem(NamedTuple):
    """A reason why the service is not doing its job.

    One with no cause is a notice: it is worth knowing, but leaves the service healthy.
    """

    text: str
    cause: str = ""
    """A fixed word for programs."""
    blinds: bool = True
    """While it lasts, the estimates are not kept up to date."""


def health_of(found: list[Problem]) -> dict[str, Any]:
    """Problems and notices as `/healthz` and the status topic give them."""
    problems = [each for each in found if each.cause]
    return {
        "ok": not problems,
        "current": not any(problem.blinds for problem in problems),
        "problems": [problem.text for problem in problems],
        "causes": [problem.cause for problem in problems],
        "notices": [each.text for each in found if not each.cause],
    }


def when(seconds: float, in_utc: bool = False) -> str:
    """A time for people, in this computer's zone."""
    return f"{datetime.fromtimestamp(seconds, UTC if in_utc else None):%Y-%m-%d %H:%M:%S}"


_COLUMNS = ", ".join(f'"{name}"' for name in Event._fields)
_AT_A_CHANGE = _COLUMNS.replace('"ended"', "changes.ended").replace('"key"', "events.key")
_VALUES = ", ".join(f"?{number}" for number, _ in enumerate(Event._fields, 1))
_WRITE = (
    f"INSERT INTO events ({_COLUMNS}) VALUES ({_VALUES}) "
    f"ON CONFLICT (key) DO UPDATE SET ({_COLUMNS}) = ({_VALUES})"
)


class Journal:
    """Keeps events. `ongoing` is replaced whole, so any thread may read it."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self.refresh()

    def record(self, *events: Event) -> None:
        """`write` events in a transaction of their own."""
        if events:
            with self._db:
                self.write(*events)
            self.refresh()

    def write(self, *events: Event) -> None:
        """Keep events within the caller's transaction. One with a key replaces its row."""
        self._db.executemany(_WRITE, events)

    def follow(self, kinds: Collection[str], present: list[Event], now: float) -> None:
        """Begin the `present` events that are new, and end the others of these kinds."""
        named = {event[:3]: event for event in present}
        over = [e for name, e in self.ongoing.items() if e.kind in kinds and name not in named]
        new = [named[name] for name in named if name not in self.ongoing]
        self.record(*(event.over(now) for event in over), *new)

    def select(self, rest: str, *values: object) -> list[Event]:
        """Events as they were at each of the changes that the `rest` of a query picks."""
        query = f"SELECT {_AT_A_CHANGE} FROM changes JOIN events ON event = events.key {rest}"
        return list(map(Event._make, self._db.execute(query, values)))

    def refresh(self) -> None:
        """Read `ongoing` again, after a change to the events table."""
        self.ongoing = {event[:3]: event for event in read_events(self._db, "WHERE ended IS NULL")}


def read_events(db: Connection, rest: str, *values: object) -> list[Event]:
    """The events that the `rest` of a query picks, as they are now. Any connection will do."""
    return list(map(Event._make, db.execute(f"SELECT {_COLUMNS} FROM events {rest}", values)))
