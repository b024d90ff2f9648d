"""Where the sensors stand, as far as that is known."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.geometry import distances, extent

_FAR = 50.0  # extents, at which no kernel is left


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
