"""Rounds in the store: their readings, and the estimates that closed them."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats, Ints

ESTIMATE = np.dtype(
    [("sensor", "<i4"), ("mean", "<f8"), ("below", "<f4"), ("above", "<f4"), ("read", "?")]
)
"""A row of the blob that holds one quantity's estimates in one round."""


class Keys(NamedTuple):
    """The store's keys of the quantities and sensors that are wanted, in order."""

    quantities: list[int]
    sensors: list[int]


def utc_times(seconds: Floats) -> pd.DatetimeIndex:
    """Times from seconds since 1970, to the microsecond."""
    ticks = np.round(np.asarray(seconds, float) * 1e6).astype("M8[us]")
    return pd.DatetimeIndex(ticks, name="time").tz_localize("UTC")


def readings_of(db: sqlite3.Connection, keys: Keys, time: float) -> Floats:
    """Each sensor's latest values in one round: (quantities, sensors), NaN where there is none."""
    query = "SELECT quantity, sensor, value FROM readings WHERE round = ? ORDER BY time, rowid"
    rows = np.fromiter(db.execute(query, (time,)), "i8,i8,f8")
    # The last row and column take the quantities and sensors that have gone.
    values = np.full((len(keys.quantities) + 1, len(keys.sensors) + 1), np.nan)
    values[_places(keys.quantities, rows["f0"]), _places(keys.sensors, rows["f1"])] = rows["f2"]
    return values[:-1, :-1]


def stored_rounds(
    db: sqlite3.Connection, keys: Keys, before: float, most: int, as_polled: bool = False
) -> tuple[Floats, Floats]:
    """The times of the latest rounds before a time, and their (rounds, quantities, sensors).

    `as_polled` leaves out what a service that only listened would not have polled.
    """
    times, rounds = list[float](), list[Floats]()
    earlier = "SELECT max(round) FROM readings WHERE round < ?"
    while (
        len(times) < most and (before := db.execute(earlier, (before,)).fetchone()[0]) is not None
    ):
        values = readings_of(db, keys, before)
        seen = db.execute("SELECT sensors FROM shadow WHERE round = ?", (before,)).fetchone()
        if as_polled and seen:
            values[:, ~np.isin(keys.sensors, np.frombuffer(seen[0], "<i4"))] = np.nan
        times.append(before)
        rounds.append(values)
    shape = (len(times), len(keys.quantities), len(keys.sensors))
    return np.array(times[::-1]), np.reshape(rounds[::-1], shape)


def keep_shadow(db: sqlite3.Connection, time: float, sensors: Sequence[int]) -> None:
    db.execute("REPLACE INTO shadow VALUES (?, ?)", (time, np.array(sensors, "<i4").tobytes()))


def keep_estimates(
    db: sqlite3.Connection, keys: Keys, time: float, estimates: Floats, read: Bools
) -> None:
    """`estimates` is (quantities, sensors, 3): mean, low and high."""
    for key, (mean, low, high), is_read in zip(
        keys.quantities, estimates.transpose(0, 2, 1), read, strict=True
    ):
        with np.errstate(over="ignore"):
            parts = [np.array(keys.sensors), mean, mean - low, high - mean, is_read]
            rows = np.rec.fromarrays(parts, dtype=ESTIMATE)[np.isfinite(mean)]
        if len(rows):
            db.execute("REPLACE INTO estimates VALUES (?, ?, ?)", (time, key, rows.tobytes()))


def stored_estimates(db: sqlite3.Connection, last: int = -1) -> Iterator[tuple[float, int, Array]]:
    """The time, quantity's key and `ESTIMATE` rows of the `last` rounds, oldest first."""
    query = (
        "SELECT round, quantity, rows FROM estimates WHERE round IN "
        "(SELECT DISTINCT round FROM estimates ORDER BY round DESC LIMIT ?) ORDER BY 1, 2"
    )
    for time, quantity, blob in db.execute(query, (last,)):
        yield time, quantity, np.frombuffer(blob, ESTIMATE)


def latest_estimates(db: sqlite3.Connection, keys: Keys, last: int) -> dict[float, Floats]:
    """By time: (quantities, sensors, 4), which are mean, low, high, and 1 if it was read."""
    found: dict[float, Floats] = {}
    for time, quantity, rows in stored_estimates(db, last):
        if quantity in keys.quantities:
            if time not in found:
                found[time] = np.full((len(keys.quantities), len(keys.sensors) + 1, 4), np.nan)
            mean, at = rows["mean"], _places(keys.sensors, rows["sensor"])
            columns = [mean, mean - rows["below"], mean + rows["above"], rows["read"]]
            found[time][keys.quantities.index(quantity), at] = np.column_stack(columns)
    return {time: values[:, :-1] for time, values in found.items()}


def _places(wanted: list[int], keys: Ints) -> Ints:
    """Each key's place among the wanted ones, or -1."""
    places = np.full(max(*wanted, keys.max(initial=0), 0) + 1, -1)
    places[wanted] = np.arange(len(wanted))
    return places[keys]
