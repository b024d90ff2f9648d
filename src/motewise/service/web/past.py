"""What the page reads from the store: past events, and a sensor's readings and acts."""

from collections.abc import Mapping
from sqlite3 import Connection, Row

from motewise.files.gateways.gateway import Json
from motewise.readings.period import period
from motewise.service.acts import ACTS
from motewise.service.events import ALARMS

_MOST_EVENTS, _MOST_ACTS, _MOST_GAPS, _COLUMNS, _SPARK_READINGS = 100, 20, 1000, 500, 48

_KINDS = {
    "alerts": f"kind IN {(*ALARMS, 'withdrawn')}",
    "service": "kind IN ('problem', 'gap', 'reporting')",
    "faults": f"kind NOT IN {(*ALARMS, 'withdrawn', 'problem', 'gap', 'reporting')}",
}
_EVENTS = f"""
    SELECT *, kind IN ('alert', 'unknown') AND acknowledged_by IS NULL AS is_waiting, (
        SELECT note FROM acts WHERE act = 'acknowledge' AND "by" = acknowledged_by
        AND time >= began AND sensor IS (SELECT key FROM sensors WHERE id = events.id)
        ORDER BY time LIMIT 1
    ) AS note
    FROM events WHERE {{}} AND began <= :last AND coalesce(ended, :last) >= :first
    AND (:id = '' OR id = :id)
    AND instr(folded(id || ' ' || zone || ' ' || text), folded(:find))
    ORDER BY began DESC, key DESC LIMIT {_MOST_EVENTS + 1}
"""
_SERIES = """
    sensor = (SELECT key FROM sensors WHERE id = :id) AND status != 'future'
    AND quantity = (SELECT key FROM quantities WHERE field = :field)
"""
_OWN = f"{_SERIES} AND NOT code"
_LATEST = (
    f"SELECT time, value FROM readings WHERE {_OWN} ORDER BY time DESC LIMIT {_SPARK_READINGS}"
)
_COLUMNS_OF_READINGS = f"""
    WITH edge AS (SELECT coalesce(
        (SELECT max(time) FROM readings WHERE {_OWN} AND time <= :since),
        (SELECT min(time) FROM readings WHERE {_OWN})
    ) AS first)
    SELECT min(time), max(time), min(value), max(value) FROM edge, readings
    WHERE {_OWN} AND time >= first
    GROUP BY CAST(1 + {_COLUMNS} * (time - :since) / (:now - max(first, :since) + 1) AS INTEGER)
    ORDER BY 1
"""
_UNSEEN = f"""
    SELECT began, ended FROM events WHERE coalesce(ended, :since) >= :since
    AND (kind = 'gap' OR kind = 'stuck' AND id = :id AND quantity = :quantity)
    UNION ALL SELECT time, time + 0.001 FROM readings WHERE {_SERIES} AND code AND time >= :since
    ORDER BY 1 DESC LIMIT {_MOST_GAPS}
"""
"""Lost messages, stuck readings and error codes. The page finds the silences by itself."""


def past_events(db: Connection, choices: Mapping[str, str]) -> Json:
    """The latest events that fit a `kind`, a sensor's `id`, a text to `find`, `from` and `to`."""
    first, last = period(choices.get("from") or None, choices.get("to") or None)
    db.create_function("folded", 1, str.casefold)
    query = _EVENTS.format(_KINDS.get(choices.get("kind", ""), "TRUE"))
    rows = _rows(db, query, {"id": "", "find": "", **choices, "first": first, "last": last})
    return {"events": rows[:_MOST_EVENTS], "more": len(rows) > _MOST_EVENTS}


def latest_readings(db: Connection, series: Json) -> list[list[float]]:
    """The times and values for the sparkline of a watched `series`, a line of the table."""
    return db.execute(_LATEST, series).fetchall()[::-1] if series["state"] else []


def sensor_past(db: Connection, series: Json, since: float, now: float) -> Json:
    """A chart's `readings` and `unseen` times, and the sensor's `acts` and `events`.

    Nothing is averaged. Each column of the chart has its first and last time, and its least and
    greatest reading. They start with the last reading before `since`.
    """
    values = series | {"since": since, "now": now}
    return past_events(db, series) | {
        "readings": db.execute(_COLUMNS_OF_READINGS, values).fetchall(),
        "unseen": db.execute(_UNSEEN, values).fetchall(),
        "acts": _rows(db, f"{ACTS} WHERE id = :id ORDER BY time DESC LIMIT {_MOST_ACTS}", series),
    }


def _rows(db: Connection, query: str, values: Json) -> list[Json]:
    cursor = db.execute(query, values)
    return [dict(Row(cursor, row)) for row in cursor]
