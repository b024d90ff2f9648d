"""Gaps: ways to read any series at and across them, and trial gaps in their pattern."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Ints
from motewise.sensing.series import TINY, nearest_readings

LEAST_READINGS = 8
"""A series is modelled only if it has this many."""

SHARE = 0.1
"""Of the readings. More would make the trials much harder than the real gaps."""

_MOST_COPIES = 200


class Gaps(NamedTuple):
    """Empty cells, in order of series, and the readings on either side of each."""

    series: Ints
    round: Ints
    before: Ints
    after: Ints
    """The rounds of the nearest readings. Beyond a series' ends, both are the same."""
    progress: Array
    """How far the cell is from `before` to `after`."""

    @classmethod
    def of(cls, wanted: Bools, seen: Bools) -> "Gaps":
        series, round_ = np.nonzero(wanted)
        before, after = (side[series, round_] for side in nearest_readings(seen))
        before = np.where(before < 0, after, before)
        after = np.where(after == seen.shape[1], before, after)
        progress = np.clip((round_ - before) / np.maximum(after - before, 1), 0, 1)
        return cls(series, round_, before, after, progress.astype(np.float32))

    def at(self, values: Array, rounds: Ints | None = None) -> Array:
        """`values` (n, rounds) at each gap, or in other `rounds` of its series."""
        count, rounds = values.shape[1], self.round if rounds is None else rounds
        return np.asarray(values.take(self.series * count + rounds.clip(0, count - 1)))

    def sides(self, values: Array, outward: int = 0) -> Array:
        """`values` (2, gaps) at the readings before and after, or further out."""
        return self.at(values, np.array([self.before - outward, self.after + outward]))

    def bulge(self, values: Array, shift: int = 0) -> Array:
        """How far `values` lie above their own straight line across the gap, `shift` rounds on."""
        start, now, end = (
            self.at(values, k + shift) for k in (self.before, self.round, self.after)
        )
        return np.asarray(now - start - self.progress * (end - start))

    def paced(self, values: Array, activity: Array) -> Array:
        """Interpolation that moves in step with `activity`, and not evenly in time."""
        clock = np.cumsum(activity, axis=1, dtype=float)
        (start, end), (first, last) = self.sides(values), self.sides(clock)
        done = np.clip((self.at(clock) - first) / (last - first + TINY), 0, 1)
        return np.asarray(start + done * (end - start))


def trial_gaps(
    gaps: Bools, seen: Bools, quantity: Ints, sensor: Ints, random: np.random.Generator
) -> Bools:
    """Some `seen` cells (series, rounds), under copies of `gaps` that are moved in time.

    These trial gaps are like the real ones, but their true values are known. A copy keeps whole
    rounds and runs together. Where gaps are many, it keeps those that begin in some of the rounds.
    """
    rounds = gaps.shape[1]
    hidden, readings = np.zeros_like(gaps), np.count_nonzero(seen)
    starts = nearest_readings(~gaps)[0] + 1
    copies = min(int(np.ceil(0.7 * SHARE / gaps.mean())), _MOST_COPIES)
    for _ in range(copies):
        copy = gaps & (random.random(rounds + 1) < SHARE / gaps.mean())[starts]
        # One sensor's troubles cannot fill a trial, so its copies move to other sensors. Its
        # quantities move together.
        if hidden.any() or gaps.any(axis=1).mean() < 0.5:
            copy = copy[np.lexsort((random.permutation(sensor.max() + 1)[sensor], quantity))]
        hidden |= np.roll(copy, random.integers(1, rounds), axis=1)
    hidden &= seen
    hidden[(seen & ~hidden).sum(axis=1) < LEAST_READINGS // 2] = False
    if np.count_nonzero(hidden) > readings / 2:
        hidden &= random.random(hidden.shape) < 0.5
    return hidden
