"""The ground that a network covers: a grid to map it on, and places for more sensors."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from motewise._runtime.arrays import Floats

_MARGIN, _NEAR_WALLS = 0.05, 0.5  # as shares of the network's size
_THINNEST = 0.3
_SIZE_OF_A_SPOT = 40.0
_CANDIDATES = 1400
_ON_A_LINE = 200


def grid_points(positions: Floats, walls: Floats, size: tuple[int, int]) -> Floats:
    """A `lattice` over the sensors, the walls (w, 4) that are near them, and a margin.

    A line of sensors gets a strip, and a single spot a square of 12 m.
    """
    ends = walls.reshape(-1, 2)
    outside = np.abs(ends - ends.clip(positions.min(axis=0), positions.max(axis=0))).max(axis=1)
    places = np.vstack([positions, ends[outside <= _NEAR_WALLS * _size(positions)]])
    low, high, longest = places.min(axis=0), places.max(axis=0), _size(places)
    margin = np.maximum(_MARGIN * longest, (_THINNEST * longest - high + low) / 2)
    return lattice(low - margin, high + margin, size)


def sites_among(positions: Floats) -> Floats:
    """Evenly spread points inside the sensors' convex hull, or along their line.

    There are none if all the sensors stand at one spot.
    """
    if not np.ptp(positions, axis=0).any():
        return np.empty((0, 2))
    middle = positions.mean(axis=0)
    # Along the layout's own axes, so that a slanted corridor is filled as well as a square.
    axes = np.linalg.svd(positions - middle, full_matrices=False)[2]
    turned = (positions - middle) @ axes.T
    low, size = turned.min(axis=0), np.ptp(turned, axis=0)
    on_a_line = size[1] < 1e-3 * size[0]
    across = 1 if on_a_line else max(1, round(np.sqrt(_CANDIDATES * size[1] / size[0])))
    along = _ON_A_LINE if on_a_line else _CANDIDATES // across
    inset = size / (along, across) / 2
    sites = lattice(low + inset, low + size - inset, (along, across))
    if not on_a_line:
        walls = ConvexHull(turned).equations
        sites = sites[(sites @ walls[:, :2].T + walls[:, 2] <= 0).all(axis=1)]
    return np.asarray(middle + sites @ axes)


def remoteness(positions: Floats, points: Floats) -> Floats:
    """About how far each point lies outside the sensors' hull, as a share of the points' size."""
    covered = KDTree(np.vstack([positions, sites_among(positions)]))
    return np.asarray(covered.query(points)[0] / _size(points))


def _size(positions: Floats) -> float:
    return float(np.ptp(positions, axis=0).max()) or _SIZE_OF_A_SPOT


def lattice(low: Any, high: Any, size: tuple[int, int]) -> Floats:
    """So many points along x and y (x * y, 2), row by row from the corner `low` to `high`."""
    return np.dstack(np.meshgrid(*map(np.linspace, low, high, size))).reshape(-1, 2)
