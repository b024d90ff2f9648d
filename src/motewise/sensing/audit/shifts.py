"""Drifts and steps: lasting changes in how a sensor stands to the others.

Each sensor is regressed on the others, on all but the slowest changes, so that a drift cannot be
mistaken for part of the relation. Ramps and steps are then fitted to what is left. A faulty sensor
also throws its neighbours' regressions off, so the clearest fault is taken out before the next.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.sensing.audit.fault import Fault, in_blocks, quantile
from motewise.sensing.series import (
    TINY,
    Group,
    blur,
    contrasts,
    first_guess,
    mean_of_readings,
    ridge_for,
)

_BLOCKS_A_SENSOR, _LEAST_BLOCKS, _MOST_BLOCKS = 10, 96, 480
"""Relations are fitted to means of rounds. Longer ones suit a drift, but more sensors need more."""

_BINS, _LEAST_BINS = 48, 16
"""Shapes are fitted to this many medians, which pass over short events."""

_LEAST_SIZE, _LEAST_CLARITY = 0.5, 4.0
"""A change in deviations of the sensor's own readings, and of its wander about the shape."""

_SLOWEST = 4
"""The cosine terms that are left out of a relation."""

_SECOND_KNOT = 1.3
"""How much better a shape must fit if it has an end as well as a start."""

_QUICK, _PASSING = 1.5, 2.0
"""How much larger and clearer a change must be if it is quick, or passes, as real events do."""

_SLOW, _BRIEF = 0.18, 0.06
"""The shares of the history in which a change is no longer quick, and may yet pass."""


class Shapes(NamedTuple):
    """Changes from 0 to 1 (shapes, bins), each between bins `first` and `last`."""

    values: Floats
    first: Array
    last: Array
    passing: Bools
    """The level is 1 from `first` to `last` and then returns."""


@cache
def _shapes(bins: int) -> Shapes:
    first, last = (side[:, None] for side in np.triu_indices(bins + 1))
    middle = np.arange(bins) + 0.5
    ramps = np.clip((middle - first) / np.maximum(last - first, TINY), 0, 1)
    boxes = (first < middle) & (middle < last)
    lasting = ((first < bins - 2) & (last > 2))[:, 0]
    passing = ((first > 0) & (last < bins) & (last > first + 1))[:, 0]
    return Shapes(
        np.concatenate([ramps[lasting], boxes[passing]]),
        np.concatenate([first[lasting, 0], first[passing, 0]]),
        np.concatenate([last[lasting, 0], last[passing, 0]]),
        np.arange(lasting.sum() + passing.sum()) >= lasting.sum(),
    )


def find_shifts(values: Floats, group: Group, expected: Floats) -> list[Fault]:
    """The drifts and steps in a group's core. It writes what the others imply into `expected`."""
    usable = np.isfinite(values[group.members]).sum(axis=1) >= 2 * _LEAST_BINS
    members, core = group.members[usable], group.core[usable]
    if len(members) < 3 or values.shape[1] < _LEAST_BLOCKS:
        return []
    series, rounds = values[members], values.shape[1]
    seen, guess = np.isfinite(series), first_guess(series).copy()
    width = -(-rounds // int(np.clip(_BLOCKS_A_SENSOR * len(series), _LEAST_BLOCKS, _MOST_BLOCKS)))
    blocks = mean_of_readings(in_blocks(guess, width), 2)[..., 0]
    present = np.isfinite(mean_of_readings(in_blocks(series, width), 2)[..., 0])
    stride = max(1, round(blocks.shape[1] / _BINS))
    free, faults = np.ones(len(members), bool), []
    while True:
        relation = _relation(blocks, present)
        residual = np.where(present, relation @ blocks, np.nan)
        levels = quantile(in_blocks(residual, stride))
        found = _clearest(levels, series, free)
        if found is None or free.sum() <= len(free) / 2:
            break
        row, shape, size = found
        own = np.where(seen[row], relation[row] @ guess, np.nan)
        fault, change = _located(own, shape, size, levels.shape[1], stride * width)
        guess[row] -= change
        blocks[row] = mean_of_readings(in_blocks(guess[row, None], width), 2)[0, :, 0]
        free[row] = False
        faults += [fault._replace(sensor=int(members[row]))] if core[row] else []
    residual = relation[core] @ guess
    residual -= quantile(np.where(seen[core], residual, np.nan))[:, None]
    expected[members[core]] = guess[core] - residual
    return faults


def _relation(blocks: Floats, present: Bools) -> Floats:
    """The matrix that takes from each series what the others imply."""

    def fitted(part: Floats) -> Floats:
        waves = dct(part, norm="ortho")[:, min(_SLOWEST, part.shape[1] - 1) :]
        return contrasts(waves, ridge_for(waves))

    relation = fitted(blocks)
    # Guesses in a long gap say nothing of how that sensor stands to the others.
    for row in np.flatnonzero(present.mean(axis=1) < 0.9 * present.any(axis=0).mean()):
        relation[row] = fitted(blocks[:, present[row]])[row]
    return relation


def _clearest(levels: Floats, series: Floats, free: Bools) -> tuple[int, int, float] | None:
    """The row, shape and size of the change that stands out most, if any does."""
    shapes, present = _shapes(levels.shape[1]), np.isfinite(levels)
    weight, counts = present.astype(float), present.sum(axis=1, keepdims=True)
    centred = np.nan_to_num(levels - mean_of_readings(levels, 1))
    means = weight @ shapes.values.T / counts
    norms = weight @ shapes.values.T**2 - counts * means**2
    sizes = centred @ shapes.values.T / np.maximum(norms, TINY) * (norms > 0.5)
    misfit = (centred**2).sum(axis=1, keepdims=True) - sizes**2 * norms
    simple = (shapes.last == levels.shape[1]) & (shapes.first <= (1 - _SLOW) * levels.shape[1])
    best = np.argmin(misfit * np.where(simple, 1, _SECOND_KNOT), axis=1)
    rows = np.arange(len(levels))
    size, shape = sizes[rows, best], shapes.values[best]
    left = weight * (centred - size[:, None] * (shape - means[rows, best, None]))
    slow = weight * blur(left, 3) / (blur(weight, 3) + TINY)
    wander = np.sqrt((slow**2).sum(axis=1) / counts[:, 0])
    deviation = np.nanstd(series, axis=1)
    reached = np.abs(size) * np.ptp(np.where(present, shape, means[rows, best, None]), axis=1)
    share = means[rows, best]
    brief = np.minimum(share, 1 - share) < _BRIEF
    quick = shapes.last[best] - shapes.first[best] < _SLOW * levels.shape[1]
    caution = np.select([shapes.passing[best] | brief, quick], [_PASSING, _QUICK], 1)
    clarity = reached / (wander + TINY) / caution
    flagged = free & (counts[:, 0] >= _LEAST_BINS) & (clarity > _LEAST_CLARITY)
    flagged &= reached > _LEAST_SIZE * caution * deviation + TINY
    if not flagged.any():
        return None
    row = int(np.argmax(flagged * clarity))
    return row, int(best[row]), float(size[row])


def _located(
    residual: Floats, shape: int, size: float, bins: int, width: int
) -> tuple[Fault, Array]:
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
