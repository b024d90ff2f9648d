"""The ground that a network covers: a grid to map it on, and places for more sensors."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats

_MARGIN, _NEAR_WALLS = 0.05, 0.5  # as shares of the network's size
_THINNEST = 0.3
_SIZE_OF_A_SPOT = 40.0
_CANDIDATES = 1400
_ON_A_LINE = 200


def grid_points(positions: Floats, columns: int, rows: int) -> Floats:
    """(rows x columns, 2), row by row from the south-west, over the sensors and a margin.

    A line of sensors gets a strip, and a single spot a square of 12 m.
    """
    low, high = positions.min(axis=0), positions.max(axis=0)
    longest = _size(positions)
    half = np.maximum((high - low) / 2 + _MARGIN * longest, _THINNEST * longest / 2)
    middle = (low + high) / 2
    return lattice(
        np.linspace(middle[0] - half[0], middle[0] + half[0], columns),
        np.linspace(middle[1] - half[1], middle[1] + half[1], rows),
    )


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
    cells = lattice((np.arange(along) + 0.5) / along, (np.arange(across) + 0.5) / across)
    sites = low + cells * size
    if not on_a_line:
        from scipy.spatial import ConvexHull

        walls = ConvexHull(turned).equations
        sites = sites[(sites @ walls[:, :2].T + walls[:, 2] <= 0).all(axis=1)]
    return np.asarray(middle + sites @ axes)


def with_walls(positions: Floats, walls: pd.DataFrame | None) -> Floats:
    """The positions, and the ends of the walls that are near enough to belong on their map."""
    if walls is None:
        return positions
    ends = walls[["x1", "y1", "x2", "y2"]].to_numpy(float).reshape(-1, 2)
    reach = _NEAR_WALLS * _size(positions)
    near = (ends >= positions.min(axis=0) - reach) & (ends <= positions.max(axis=0) + reach)
    return np.vstack([positions, ends[near.all(axis=1)]])


def remoteness(positions: Floats, points: Floats) -> Floats:
    """About how far each point lies outside the sensors' hull, as a share of the points' size."""
    from scipy.spatial import KDTree

    covered = KDTree(np.vstack([positions, sites_among(positions)]))
    return np.asarray(covered.query(points)[0] / _size(points))


def _size(positions: Floats) -> float:
    return float(np.ptp(positions, axis=0).max()) or _SIZE_OF_A_SPOT


def lattice(xs: Floats, ys: Floats) -> Floats:
    """Every pair of x and y, row by row."""
    return np.column_stack([np.tile(xs, len(ys)), np.repeat(ys, len(xs))])
