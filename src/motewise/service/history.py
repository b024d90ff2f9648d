"""A store's readings as tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.progress import log
from motewise.files.parsing.rounds import describe_step
from motewise.files.writing import PathLike, refuse_overwrite, write_table
from motewise.service.rounds.clock import Round
from motewise.service.store.store import read_fact, reading_from

_DATED = ("fresh", "late", "retained")


def utc_times(seconds: Floats) -> pd.DatetimeIndex:
    """Times from seconds since 1970, to the microsecond."""
    ticks = np.round(np.asarray(seconds, float) * 1e6).astype("M8[us]")
    return pd.DatetimeIndex(ticks, name="time").tz_localize("UTC")


def stored_rounds(store: Path, ids: list[str], before: float, most: int) -> pd.DataFrame:
    """The latest rounds before a time, wide, with each sensor's last value in each."""
    with reading_from(store) as db:
        places = {name: place for place, name in enumerate(ids)}
        columns = {
            key: places.get(name, -1) for key, name in db.execute("SELECT key, id FROM sensors")
        }
        times: list[float] = []
        rows: list[Floats] = []
        earlier = "SELECT max(round) FROM readings WHERE round < ?"
        latest = "SELECT sensor, value, max(time) FROM readings WHERE round = ? GROUP BY sensor"
        while len(rows) < most:
            if (before := db.execute(earlier, (before,)).fetchone()[0]) is None:
                break
            row = np.full(len(ids) + 1, np.nan)  # the last cell takes sensors that have gone
            for key, value, _ in db.execute(latest, (before,)):
                row[columns[key]] = value
            times.append(before)
            rows.append(row[:-1])
    values = np.reshape(rows[::-1], (len(rows), len(ids)))
    return pd.DataFrame(values, utc_times(np.array(times[::-1])), ids)


def export_history(
    store: PathLike, out: PathLike | None = None, *, everything: bool = False
) -> pd.DataFrame:
    """A store's readings as a long table, `time` (UTC), `id`, `value`. The service may be running.

    Args:
        store: The service's SQLite file.
        out: A CSV or Parquet file to write it to.
        everything: Add the readings whose time is wrong or unknown, and a `status` column.
    """
    refuse_overwrite([out], [store])
    with reading_from(Path(store)) as db:
        statuses = [*_DATED, "future", "undated"]
        code = " ".join(f"WHEN '{status}' THEN {at}" for at, status in enumerate(statuses))
        rows = np.fromiter(
            db.execute(f"SELECT time, sensor, value, CASE status {code} END FROM readings"),
            [("time", "f8"), ("sensor", "i4"), ("value", "f8"), ("status", "i1")],
        )
        names = pd.Series(dict(db.execute("SELECT key, id FROM sensors")), dtype="str")
        clock, latest = read_fact(db, "clock"), read_fact(db, "round")
    if not everything and (doubtful := rows["status"] >= len(_DATED)).any():
        log.warning(f"left out {doubtful.sum():,} readings of wrong or unknown time; see --all")
        rows = rows[~doubtful]
    rows = rows[np.argsort(rows["time"], kind="stable")]
    ids = names.reindex(rows["sensor"]).array
    table = pd.DataFrame({"time": utc_times(rows["time"]), "id": ids, "value": rows["value"]})
    if everything:
        table["status"] = pd.array(statuses, "str").take(rows["status"])
    if out is not None:
        write_table(table, out)
        if clock == "real" and latest:
            # A reader would guess the time between one sensor's polls, which is several rounds.
            step = describe_step(pd.Timedelta(seconds=Round(*latest).length))
            log.info(f"to get the service's rounds back, read {out} with --step {step}")
    return table
