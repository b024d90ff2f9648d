"""Where the sensors stand as far as that is known, their distances, and spatial correlation."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints

_FAR = 50.0  # extents, at which no kernel is left


def distances(left: Floats, right: Floats) -> Floats:
    """From each of `left` (..., a, d) to each of `right` (..., b, d)."""
    squares = np.square(left[..., :, None, 0] - right[..., None, :, 0])
    for axis in range(1, left.shape[-1]):
        along = left[..., :, None, axis] - right[..., None, :, axis]
        squares += np.square(along, out=along)
    return np.sqrt(squares, out=squares)


def matern(ranges: Floats, smooth: Floats | float) -> Floats:
    """Correlation at distances in length scales: Matern 1/2, or 3/2 if `smooth` is 1."""
    scaled = ranges * -(1 + 0.732 * smooth)
    return np.asarray(np.exp(scaled) * (1 - smooth * scaled))


def extent(positions: Floats) -> float:
    """About the network's diameter, whichever way it is turned; 1 if it is a single spot."""
    return 2 * float(np.linalg.norm(positions - positions.mean(axis=0), axis=1).max()) or 1.0


class SensorLayout(NamedTuple):
    positions: Floats
    """(n, 2 or more), centred and of about unit extent. A row is NaN where it is not known."""
    floors: Ints
    """(n): sensors with the same number share a floor or a room, which has a level of its own."""

    def take(self, rows: Ints | Bools) -> "SensorLayout":
        return SensorLayout(self.positions[rows], self.floors[rows])

    @property
    def placed(self) -> Bools:
        return np.isfinite(self.positions[:, 0])

    def together(self) -> Bools:
        """(n, n): which sensors share a floor."""
        return np.asarray(self.floors[:, None] == self.floors)

    def ranges(self) -> Floats:
        """(n, n): distances in extents of these sensors. One without a position is far from all."""
        known = self.positions[self.placed]
        ranges = distances(self.positions, self.positions) / (extent(known) if len(known) else 1)
        np.fill_diagonal(ranges, 0)
        return np.nan_to_num(ranges, copy=False, nan=_FAR)

    def walks(self) -> Floats:
        """`ranges`, with other floors further off than all of a sensor's own."""
        return self.ranges() + ~self.together()

    def apart(self) -> Floats:
        """`positions`, with a stand-in far from all others for each that is unknown."""
        if np.count_nonzero(placed := self.placed) == len(placed):
            return self.positions
        stand_ins = _FAR * np.arange(1, len(placed) + 1)
        return np.where(placed[:, None], self.positions, stand_ins[:, None])

    def stacked(self) -> Floats:
        """`apart`, with the floors along one more axis."""
        if not (top := self.floors.max()):
            return self.apart()
        return np.column_stack([self.apart(), self.floors * min(1, 4 / top)])
