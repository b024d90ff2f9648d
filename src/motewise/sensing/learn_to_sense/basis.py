"""Gaussian radial basis functions, on the unit cube or on any layout."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from motewise._runtime.arrays import Floats

WIDTH_IN_SPACINGS = 0.8
_squared_distances = partial(cdist, metric="sqeuclidean")
_ROW_ENERGY = 1.5  # the mean |Phi_i|^2 that the default step size suits


@dataclass(frozen=True)
class Basis:
    """phi_j(x) = height exp(-|x - c_j|^2 / (2 width^2)), with `centres` of shape (K, d)."""

    centres: Floats
    width: float
    height: float = 1.0

    def at(self, points: Floats) -> Floats:
        """The matrix Phi, of shape (points, K)."""
        exponent = _squared_distances(points, self.centres) / (2 * self.width**2)
        # Far tails become exact zeros, because denormal numbers are slow.
        return np.where(exponent < 20, self.height * np.exp(-exponent), 0.0)

    @classmethod
    def on_grid(cls, count: int, dimensions: int, width: float | None) -> Self:
        """Centres in the middle of the unit cube's cells, as near to `count` as a grid gets."""
        side = round(count ** (1 / dimensions))
        ticks = (np.arange(side) + 0.5) / side
        centres = np.stack(np.meshgrid(*[ticks] * dimensions), axis=-1).reshape(-1, dimensions)
        return cls(centres, width or WIDTH_IN_SPACINGS / side)

    @classmethod
    def on_layout(cls, positions: Floats, centres: Floats, width: float) -> Self:
        """A basis whose height lets one step size serve every layout and width."""
        energy = np.square(cls(centres, width).at(positions)).sum(axis=1).mean()
        return cls(centres, width, float(np.sqrt(_ROW_ENERGY / energy)))


def spread_centres(positions: Floats, most: int) -> Floats:
    """Up to `most` distinct positions, each the farthest from those before it."""
    chosen = [int(_squared_distances(positions, positions.mean(axis=0)[None]).argmin())]
    gaps = np.full(len(positions), np.inf)
    while len(chosen) < most:
        gaps = np.minimum(gaps, _squared_distances(positions, positions[chosen[-1:]])[:, 0])
        if gaps.max() == 0:
            break
        chosen.append(int(gaps.argmax()))
    return positions[chosen]


def spacing(centres: Floats) -> float:
    """The median distance from a centre to its nearest neighbour; 1 for a single centre."""
    if len(centres) < 2:
        return 1.0
    squares = _squared_distances(centres, centres)
    np.fill_diagonal(squares, np.inf)
    return float(np.sqrt(np.median(squares.min(axis=1))))
