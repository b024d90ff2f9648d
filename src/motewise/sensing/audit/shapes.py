"""Ramps and steps, fitted to a series that has been summed up in a few dozen bins."""

from functools import cache
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.sensing.audit.fault import Fault, quantile
from motewise.sensing.series import TINY, blur, mean_of_readings

_OTHER_SHAPE = 1.3
"""How much better than a slow ramp that goes on to the end any other shape must fit."""

_QUICK, _PASSING = 1.5, 2.0
"""How much larger and clearer a change must be if it is quick, or passes, as real events do."""

_SLOW, _BRIEF = 0.18, 0.06
"""The shares of the history in which a change is no longer quick, and may yet pass."""


class _Shapes(NamedTuple):
    """Changes from 0 to 1 (shapes, bins), each between bins `first` and `last`."""

    values: Floats
    first: Array
    last: Array
    passing: Bools
    """The level is 1 from `first` to `last` and then returns."""


@cache
def _shapes(bins: int) -> _Shapes:
    first, last = (side[:, None] for side in np.triu_indices(bins + 1))
    middle = np.arange(bins) + 0.5
    ramps = np.clip((middle - first) / np.maximum(last - first, TINY), 0, 1)
    boxes = (first < middle) & (middle < last)
    lasting = ((first < bins - 2) & (last > 2))[:, 0]
    passing = ((first > 0) & (last < bins) & (last > first + 1))[:, 0]
    return _Shapes(
        np.concatenate([ramps[lasting], boxes[passing]]),
        np.concatenate([first[lasting, 0], first[passing, 0]]),
        np.concatenate([last[lasting, 0], last[passing, 0]]),
        np.arange(lasting.sum() + passing.sum()) >= lasting.sum(),
    )


class Fits(NamedTuple):
    """The best shape for each of several series."""

    shape: Array
    size: Floats
    reached: Floats
    """How much of the change was seen, over the caution that its shape calls for."""
    wander: Floats
    """The deviation of the slow part of what the shape leaves."""


def fit_shapes(levels: Floats) -> Fits:
    """Least squares on `levels` (series, bins), which may have gaps."""
    bins, rows, present = levels.shape[1], np.arange(len(levels)), np.isfinite(levels)
    shapes, weight, counts = _shapes(bins), present.astype(float), present.sum(axis=1)[:, None]
    centred = np.nan_to_num(levels - mean_of_readings(levels, 1))
    means = weight @ shapes.values.T / counts
    norms = weight @ shapes.values.T**2 - counts * means**2
    sizes = centred @ shapes.values.T / np.maximum(norms, TINY) * (norms > 0.5)
    misfit = (centred**2).sum(axis=1, keepdims=True) - sizes**2 * norms
    slow = shapes.last - shapes.first >= _SLOW * bins
    best = np.argmin(misfit * np.where(slow & (shapes.last == bins), 1, _OTHER_SHAPE), axis=1)
    size, share = sizes[rows, best], means[rows, best]
    shape = weight * (shapes.values[best] - share[:, None])
    left = centred - size[:, None] * shape
    wander = np.sqrt(
        ((weight * blur(left, 3) / (blur(weight, 3) + TINY)) ** 2).sum(1) / counts[:, 0]
    )
    passing = shapes.passing[best] | (np.minimum(share, 1 - share) < _BRIEF)
    caution = np.select([passing, ~slow[best]], [_PASSING, _QUICK], 1)
    return Fits(best, size, np.abs(size) * np.ptp(shape, axis=1) / caution, wander)


def locate(residual: Floats, shape: int, size: float, bins: int, width: int) -> tuple[Fault, Array]:
    """A shape as a fault, with any jump put at its very round; and the change in each round."""
    shapes, rounds = _shapes(bins), np.arange(len(residual))
    start, stop = int(shapes.first[shape]) * width, int(shapes.last[shape]) * width
    if not shapes.passing[shape] and stop > start + 2 * width:
        change = size * np.clip((rounds - start) / (stop - start), 0, 1)
        return Fault(0, "drift", start, len(rounds), float(change[-1])), change
    inside = (start <= rounds) & (rounds < stop) if shapes.passing[shape] else rounds >= start
    halfway = quantile(residual - size * inside) + size / 2
    # A jump is where the count of readings on the far side of halfway stops falling.
    votes = np.concatenate([[0], np.cumsum(np.nan_to_num(np.sign((residual - halfway) * size)))])

    def turn(first: int, last: int, sign: int) -> int:
        first = max(first - width, 0)
        return first + int(np.argmin(sign * votes[first : last + width]))

    if shapes.passing[shape]:
        start, stop = turn(start, start, 1), turn(stop, stop, -1)
    else:
        start, stop = turn(start, stop, 1), len(rounds)
    return Fault(0, "step", start, stop, size), size * ((start <= rounds) & (rounds < stop))
