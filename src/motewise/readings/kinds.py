"""What a quantity's kind means: how its readings share a round, and what a model is given.

Models work on plain levels. `to_levels` makes levels of a counter or an angle, and `from_levels`
turns a model's estimates back. Both take arrays shaped (rounds, sensors), and both leave every
other kind as it is.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise.readings.quantities import Kind

TURN = 360.0

_RARELY, _OFTEN, _LEAST_MOVES = 0.05, 0.3, 10
"""Shares of a quantity's moves that go down: a counter's resets, and any other's ups and downs."""
_TINY_INCREMENT, _MOST_STATES = 1e-9, 12


def to_levels(values: Floats, kind: Kind) -> Floats:
    """A counter's increments, or angles that are unwrapped so that neighbours stay close.

    An increment is NaN in the first round, after a gap, and where the counter went down.

    >>> to_levels(np.array([[5.0], [7], [0], [1]]), Kind.COUNTER).ravel().tolist()
    [nan, 2.0, nan, 1.0]
    >>> to_levels(np.array([[350.0, 340], [10, 355]]), Kind.ANGLE).round().tolist()
    [[-10.0, -20.0], [10.0, -5.0]]
    """
    if kind == Kind.COUNTER:
        increments = np.diff(values, axis=0, prepend=np.nan)
        return np.where(increments < 0, np.nan, increments)
    if kind == Kind.ANGLE:
        # The network's mean direction is followed through time, and each sensor stays beside it.
        pointers = np.nansum(np.exp(1j * np.radians(values)), axis=1)
        mean = pd.Series(np.angle(pointers, deg=True)).where(pointers != 0).ffill().fillna(0)
        centre = np.unwrap(mean, period=TURN)[:, None]
        return np.asarray(values - TURN * np.round((values - centre) / TURN))
    return values


def from_levels(levels: Floats, values: Floats, kind: Kind) -> Floats:
    """Estimates of `to_levels(values)` as the quantity itself.

    A counter keeps its readings. What it gained across a gap is shared out as the estimated
    increments are. Past its last reading, and up to a reset, the increments are simply added.

    >>> counter = np.array([[10.0], [np.nan], [18], [np.nan]])
    >>> from_levels(np.array([[1.0], [1], [3], [2]]), counter, Kind.COUNTER).ravel().tolist()
    [10.0, 12.0, 18.0, 20.0]
    """
    if kind == Kind.ANGLE:
        return levels % TURN
    if kind != Kind.COUNTER:
        return levels
    total = np.fmax(levels, _TINY_INCREMENT).cumsum(axis=0)
    known = [pd.DataFrame(part) for part in (values, np.where(np.isnan(values), np.nan, total))]
    before, start = (part.ffill().to_numpy() for part in known)
    after, end = (part.bfill().to_numpy() for part in known)
    scale = np.ones_like(total)
    np.divide(after - before, end - start, out=scale, where=(after >= before) & (end > start))
    filled = np.where(np.isnan(before), after - (end - total), before + scale * (total - start))
    return np.asarray(filled)


def turns_between(estimates: Floats, values: Floats, kind: Kind) -> Floats:
    """What to take from estimates of angles, so that 359 misses 1 by 2; zero for other kinds."""
    return np.nan_to_num((kind == Kind.ANGLE) * TURN * np.round((estimates - values) / TURN))


def combine(kind: Kind, values: Floats, place: Array, size: int) -> Floats:
    """One value for each of `size` cells, from the `values` at each `place`; NaN if it has none.

    Totals are summed, angles have their mean direction, and other kinds their mean.
    """
    counts = np.bincount(place, minlength=size)
    if kind == Kind.ANGLE:
        parts = (np.bincount(place, part(np.radians(values)), size) for part in (np.sin, np.cos))
        cells = np.degrees(np.arctan2(*parts)).round(9) % TURN
    else:
        cells = np.bincount(place, values, size) / (1 if kind == Kind.TOTAL else counts.clip(1))
    return np.where(counts, cells, np.nan)


def kind_shown(kind: Kind, series: Iterable[Floats]) -> Kind:
    """The kind that a name suggests, unless some `series` in order of time contradict it.

    Gauges report rain as a running sum too, and meters report energy by the interval. What is
    named after a door may be the time for which it stood open.
    """
    if kind == Kind.STATE and len(np.unique(np.concatenate([[], *series]))) > _MOST_STATES:
        return Kind.LEVEL
    if kind not in (Kind.COUNTER, Kind.TOTAL):
        return kind
    moves = np.concatenate([[], *map(np.diff, series)])
    if np.count_nonzero(moves) < _LEAST_MOVES:
        return kind
    down = np.count_nonzero(moves < 0) / np.count_nonzero(moves)
    return Kind.COUNTER if down < _RARELY else Kind.TOTAL if down > _OFTEN else kind
