"""A store's readings, estimates, events and acts as tables."""

from datetime import date
from sqlite3 import Connection
from typing import Literal

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.progress import log
from motewise.files.live_store import (
    ESTIMATE,
    fact,
    labelled,
    reading_from,
    stored_readings,
    utc_times,
)
from motewise.files.writing import PathLike, refuse_overwrite, write_table
from motewise.readings.period import period
from motewise.readings.steps import describe_step
from motewise.service.acts import ACTS, LIMITS


def export_history(
    store: PathLike,
    out: PathLike | None = None,
    *,
    what: Literal["readings", "estimates", "events", "acts"] = "readings",
    start: str | date | None = None,
    end: str | date | None = None,
    everything: bool = False,
) -> pd.DataFrame:
    """What a store holds, as a long table with times in UTC. The service may be running.

    Args:
        store: The service's SQLite file.
        out: A CSV or Parquet file to write it to.
        what: `readings` are `time`, `id`, `value`, and with several quantities `quantity` and
            `unit`. `estimates` are each closed round's `mean`, `low`, `high` and `fresh`.
            `events` are alerts, faults and outages, with when they `began` and `ended`, an
            alert's `worst` reading, and who it was `acknowledged_by`. `acts` are the operators'.
        start: Leave out what is earlier. A time without a zone is in UTC.
        end: Leave out what is later. A date includes its whole day. An event is kept if any part
            of it lies between the two.
        everything: Add the readings that are dated in the future, and a `status` column.

    >>> import tempfile, threading, motewise
    >>> (stop := threading.Event()).set()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.serve(store=f"{folder}/live.sqlite", port=0, stop=stop)
    ...     list(motewise.export_history(f"{folder}/live.sqlite", what="events"))[:4]
    ['began', 'ended', 'kind', 'id']
    """
    if what not in _TABLES:
        raise InputError(unknown("kind of history", what, _TABLES))
    refuse_overwrite([out], [store])
    first, last = period(start, end)
    with reading_from(store) as db:
        # A temporary view hides the table of its name, so only the period is ever in memory.
        begins, ends = _PERIODS.get(what, ("time", "time"))
        db.execute(
            f"CREATE TEMP VIEW {what} AS SELECT * FROM main.{what} "
            f"WHERE {ends} >= {first} AND {begins} <= {last}"
        )
        db.execute("BEGIN")  # so that all queries see one moment
        table, latest = _TABLES[what](db), fact(db, "clock") == "real" and fact(db, "round")
    if what == "readings":
        counts = table["status"].value_counts()
        if "undated" in counts:
            log.info(
                f"{counts['undated']:,} readings had no time and waited at the broker; "
                "theirs is estimated"
            )
        if not everything:
            table = table[table.pop("status") != "future"].reset_index(drop=True)
            if "future" in counts:
                log.warning(f"left out {counts['future']:,} readings that are dated in the future")
        if table["quantity"].nunique() < 2:
            del table["quantity"], table["unit"]
        if out and latest:
            # A reader would guess the time between one sensor's polls, which is several rounds.
            step = describe_step(pd.Timedelta(seconds=latest[1]))
            log.info(f"to get the service's rounds back, read {out} with a step of {step}")
    if out is not None:
        write_table(table, out)
    return table


def _estimates(db: Connection) -> pd.DataFrame:
    stored = pd.read_sql("SELECT * FROM estimates ORDER BY round, quantity", db)
    rows = np.frombuffer(b"".join(stored["rows"]), ESTIMATE)
    each = stored.loc[stored.index.repeat([len(blob) // rows.itemsize for blob in stored["rows"]])]
    low, high = (mean := rows["mean"]) - rows["below"], mean + rows["above"]
    keys = each["round"], rows["sensor"], each["quantity"]
    return labelled(db, *keys, mean=mean, low=low, high=high, fresh=rows["read"])


def _events(db: Connection) -> pd.DataFrame:
    query = """SELECT began, ended, kind, id, quantity, value, text, worst, "limit", zone,
        acknowledged_by FROM events ORDER BY key"""
    table = pd.read_sql(query, db, dtype=dict.fromkeys(("value", "worst", "limit"), float))
    return table.assign(began=utc_times(table["began"]), ended=utc_times(table["ended"]))


def _acts(db: Connection) -> pd.DataFrame:
    table = pd.read_sql(f"{ACTS} ORDER BY acts.key", db, dtype=dict.fromkeys(LIMITS, float))
    return table.assign(time=utc_times(table["time"]), until=utc_times(table["until"]))


_TABLES = {"readings": stored_readings, "estimates": _estimates, "events": _events, "acts": _acts}
_PERIODS = {"estimates": ("round", "round"), "events": ("began", "coalesce(ended, 9e999)")}
"""When a row of each table begins and ends, unless that is its `time`."""
