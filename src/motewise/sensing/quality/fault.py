"""What every rule returns, and the robust statistics that the rules share."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise.readings.times import DAY
from motewise.sensing.series import TINY, changes

LEAST_RUN = 6
"""Rounds. Nothing shorter counts as lasting."""

LEAST_READINGS = 12
"""A sensor with fewer has shown nothing that could be called usual."""

LEAST_PEERS = 5
"""A smaller network has no typical sensor."""

LEAST_MOVE = 4
"""In steps of a sensor's resolution: a smaller move may be mere rounding."""

NTH_WORST = 3
"""A sensor's habits are judged by its third worst case, so that a fault or two do not set them."""

PEER_FACTOR = 2.5
"""A jump stands out at this many times the typical sensor's third largest."""

ON_TIME = 0.06
"""The share of their period by which episodes that keep to a timetable are early or late."""

_SMALL_MOVE = 0.05

MEDIAN_SIZE = 0.6745
"""The median size of a standard normal."""


class Fault(NamedTuple):
    """One episode at one sensor, from round `start` up to round `stop`."""

    sensor: int
    kind: str
    start: int
    stop: int
    size: float = np.nan
    """In the quantity's unit. For a code or a stuck run it is the value read."""
    doubtful: bool = False
    """The place itself may well have changed so."""


def runs(marked: Bools) -> Ints:
    """A row of start and stop for each marked stretch of one series."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def by_sensor(rows: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each sensor's number, with its own of the rows that `Record.of` gives."""
    for sensor, at in rows.groupby(rows["id"].cat.codes).indices.items():
        yield cast(int, sensor), rows.iloc[at]


def quantile(values: Array, share: float = 0.5) -> Floats:
    """A quantile along the last axis without the gaps; NaN, with no warning, where all is gap."""
    ordered = np.sort(values.reshape(-1, values.shape[-1]))
    place, rows = (
        share * np.maximum(np.isfinite(ordered).sum(axis=1) - 1, 0),
        np.arange(len(ordered)),
    )
    below, above = ordered[rows, place.astype(int)], ordered[rows, np.ceil(place).astype(int)]
    return np.reshape(below + place % 1 * (above - below), values.shape[:-1])


def deviation_of(values: Floats) -> Floats:
    """Each sensor's standard deviation, as its bulk shows it."""
    return (quantile(values, 0.84) - quantile(values, 0.16)) / 2


def moves_of(values: Floats) -> Floats:
    """Each reading's change from the sensor's reading before, whatever gap lies between."""
    return np.asarray(values - pd.DataFrame(values.T).ffill().shift().to_numpy().T)


def resolution_of(moves: Floats) -> Floats:
    """About the smallest of each sensor's `moves`: its resolution or deadband. 0 if it has none."""
    return np.nan_to_num(quantile(np.where(moves == 0, np.nan, np.abs(moves)), _SMALL_MOVE))


def recur(times: Floats) -> bool:
    """Whether episodes at these seconds keep to a timetable, as defrosts and daily resets do."""
    if len(waits := np.diff(times)) < 2:
        return False
    turns = waits / np.array([[np.median(waits)], [DAY]])
    return bool((np.abs(turns - turns.round().clip(1)).mean(axis=1) < ON_TIME).any())


def nth_worst(values: Array) -> Floats:
    """The `NTH_WORST` largest along the last axis, or 0 if there are fewer."""
    return np.asarray(np.sort(values)[..., -NTH_WORST : 1 - NTH_WORST].sum(axis=-1))


class Likeness:
    """Which sensors rise and fall together, in series without gaps."""

    def __init__(self, joined: Floats) -> None:
        self.moves = changes(joined).astype(np.float32)
        self.moves /= np.linalg.norm(self.moves, axis=1, keepdims=True) + TINY

    def ranked(self, sensor: int) -> Ints:
        """The other sensors, the most alike first."""
        order = np.argsort(-(self.moves @ self.moves[sensor]))
        return np.asarray(order[order != sensor])
