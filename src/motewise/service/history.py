"""A store's readings, estimates and events as tables."""

import sqlite3
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.progress import log
from motewise.files.parsing.rounds import describe_step
from motewise.files.writing import PathLike, refuse_overwrite, write_table
from motewise.service.rounds.clock import Round
from motewise.service.store.opening import read_fact, reading_from
from motewise.service.store.rounds import ESTIMATE, stored_estimates, utc_times
from motewise.service.store.schema import version_of

_STATUSES = ("fresh", "late", "retained", "undated", "future")
_KINDS = ("readings", "estimates", "events")


def export_history(
    store: PathLike,
    out: PathLike | None = None,
    *,
    what: Literal["readings", "estimates", "events"] = "readings",
    everything: bool = False,
) -> pd.DataFrame:
    """What a store holds, as a long table with times in UTC. The service may be running.

    Args:
        store: The service's SQLite file.
        out: A CSV or Parquet file to write it to.
        what: `readings` are `time`, `id`, `value`, and with several quantities `quantity` and
            `unit`. `estimates` are each closed round's `mean`, `low`, `high` and `fresh`.
            `events` are alerts, faults and outages, with when they `began` and `ended`.
        everything: Add the readings that are dated in the future, and a `status` column.

    >>> import tempfile, threading, motewise
    >>> (stop := threading.Event()).set()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.serve(store=f"{folder}/live.sqlite", port=0, stop=stop)
    ...     list(motewise.export_history(f"{folder}/live.sqlite", what="events"))
    ['began', 'ended', 'kind', 'id', 'quantity', 'value', 'text']
    """
    if what not in _KINDS:
        raise InputError(unknown("kind of history", what, _KINDS))
    refuse_overwrite([out], [store])
    with reading_from(Path(store)) as db:
        db.execute("BEGIN")
        if what == "readings":
            table = _readings(db, everything)
        elif version_of(db) < 2:
            raise InputError(f"{store} is from a release that kept no {what}")
        else:
            table = _estimates(db) if what == "estimates" else _events(db)
        clock, latest = read_fact(db, "clock"), read_fact(db, "round")
    if out is not None:
        write_table(table, out)
        if what == "readings" and clock == "real" and latest:
            # A reader would guess the time between one sensor's polls, which is several rounds.
            step = describe_step(pd.Timedelta(seconds=Round(*latest).length))
            log.info(f"to get the service's rounds back, read {out} with a step of {step}")
    return table


def _readings(db: sqlite3.Connection, everything: bool) -> pd.DataFrame:
    code = " ".join(f"WHEN '{status}' THEN {at}" for at, status in enumerate(_STATUSES))
    quantity = "quantity" if version_of(db) > 1 else "1"
    rows = np.fromiter(
        db.execute(f"SELECT time, sensor, {quantity}, value, CASE status {code} END FROM readings"),
        [("time", "f8"), ("sensor", "i4"), ("quantity", "i4"), ("value", "f8"), ("status", "i1")],
    )
    if not everything and (ahead := rows["status"] == _STATUSES.index("future")).any():
        log.warning(f"left out {ahead.sum():,} readings that are dated in the future")
        rows = rows[~ahead]
    if undated := np.count_nonzero(rows["status"] == _STATUSES.index("undated")):
        log.info(f"{undated:,} readings had no time and waited at the broker; theirs is estimated")
    rows = rows[np.argsort(rows["time"], kind="stable")]
    table = _labels(db, rows["time"], rows["sensor"]).assign(value=rows["value"])
    if len(np.unique(rows["quantity"])) > 1:
        table = _with_quantity(db, table, rows["quantity"])
    if everything:
        table["status"] = pd.array(_STATUSES, "str").take(rows["status"])
    return table


def _estimates(db: sqlite3.Connection) -> pd.DataFrame:
    times, keys, blobs = zip((0.0, 0, np.empty(0, ESTIMATE)), *stored_estimates(db), strict=True)
    rows, counts = np.concatenate(blobs), [len(blob) for blob in blobs]
    table = _labels(db, np.repeat(times, counts), rows["sensor"])
    mean = table["mean"] = rows["mean"]
    table = table.assign(low=mean - rows["below"], high=mean + rows["above"], fresh=rows["read"])
    return _with_quantity(db, table, np.repeat(keys, counts))


def _events(db: sqlite3.Connection) -> pd.DataFrame:
    query = "SELECT began, ended, kind, id, quantity, value, text FROM events ORDER BY key"
    table = pd.read_sql(query, db, dtype=dict.fromkeys(("began", "ended", "value"), "float64"))
    for column in ("began", "ended"):
        table[column] = (
            pd.to_datetime(table[column], unit="s", utc=True).dt.round("us").dt.as_unit("us")
        )
    return table


def _labels(db: sqlite3.Connection, times: Array, sensors: Array) -> pd.DataFrame:
    names = pd.Series(dict(db.execute("SELECT key, id FROM sensors")), dtype="str")
    return pd.DataFrame({"time": utc_times(times), "id": names.reindex(sensors).array})


def _with_quantity(db: sqlite3.Connection, table: pd.DataFrame, keys: Array) -> pd.DataFrame:
    known = pd.read_sql("SELECT * FROM quantities", db, index_col="key").reindex(keys)
    table.insert(2, "quantity", known["field"].array)
    return table.assign(unit=known["unit"].array)
