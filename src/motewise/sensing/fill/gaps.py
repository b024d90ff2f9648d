"""Empty cells, and ways to read any series at them and across them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Ints
from motewise.sensing.series import TINY, nearest_readings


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

    def batches(self, size: int) -> Iterator["Gaps"]:
        for start in range(0, len(self.series), size):
            yield Gaps(*(field[start : start + size] for field in self))

    def at(self, values: Array, rows: Ints | None = None, shift: int = 0) -> Array:
        """`values` (n, rounds) at each gap, or in other `rows`, or `shift` rounds later."""
        return self._pick(values, rows, self.round + shift)

    def sides(self, values: Array, rows: Ints | None = None, outward: int = 0) -> list[Array]:
        """`values` at the two nearest readings, or further out."""
        return [
            self._pick(values, rows, at) for at in (self.before - outward, self.after + outward)
        ]

    def bulge(self, values: Array, rows: Ints | None = None, shift: int = 0) -> Array:
        """How far `values` lie above their own straight line across the gap."""
        start, end = (self._pick(values, rows, at + shift) for at in (self.before, self.after))
        return np.asarray(self.at(values, rows, shift) - start - self.progress * (end - start))

    def paced(self, values: Array, activity: Array) -> Array:
        """Interpolation that moves in step with `activity`, and not evenly in time."""
        clock = np.cumsum(activity, axis=1, dtype=float)
        (start, end), (first, last) = self.sides(values), self.sides(clock)
        done = np.clip((self.at(clock) - first) / (last - first + TINY), 0, 1)
        return np.asarray(start + done * (end - start))

    def bend(self, values: Array) -> Array:
        """How far a monotone cubic (Fritsch and Butland's) lies above the straight line."""
        (start, end), (earlier, later) = self.sides(values), self.sides(values, outward=1)
        rise, length, done = end - start, self.after - self.before, self.progress

        def excess(step: Array) -> Array:
            """The cubic's slope at an edge, over the whole gap, less the line's."""
            weighted = (2 + 1 / length.clip(1)) * rise + (length + 2) * step
            mean = 3 * (length + 1) * rise * step / np.where(rise * step > 0, weighted, np.inf)
            return np.asarray(mean - rise)

        return np.asarray(
            done * (1 - done) * ((1 - done) * excess(start - earlier) - done * excess(later - end))
        )

    def _pick(self, values: Array, rows: Ints | None, rounds: Ints) -> Array:
        rows = self.series if rows is None else rows
        count = values.shape[1]
        return np.asarray(values.reshape(-1)[rows * count + np.clip(rounds, 0, count - 1)])
