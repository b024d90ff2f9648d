"""Which places see each other past the walls, and the rooms that this makes."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.network.walls import walled_off
from motewise.sensing.fusion.layout import distances
from motewise.sensing.series import near_groups

_BLOCK = 128

_SHARED_VIEW = 0.6
"""Sensors in one room see more than this share of the same sensors. A doorway gives less."""


def in_sight(starts: Floats, ends: Floats, walls: Floats) -> Bools:
    """(starts, ends): whether no wall (w, 4) stands between them."""
    both, corners = np.vstack([starts, ends]), walls.reshape(-1, 2, 2)
    near = (corners.max(axis=1) >= both.min(axis=0)) & (corners.min(axis=1) <= both.max(axis=0))
    return ~walled_off(starts, ends, walls[near.all(axis=1)])


def nearest_seen(points: Floats, places: Floats, seen: Bools) -> Ints:
    """For each point, the nearest of the places that it has `seen`; -1 if there is none."""
    closest = np.where(seen, distances(points, places), np.inf).argmin(axis=1)
    return np.where(seen.any(axis=1), closest, -1)


def find_rooms(positions: Floats, walls: Floats) -> Ints:
    """A number for each sensor, shared by those in one room. The walls need not be closed."""
    from scipy.sparse import coo_array, csgraph

    pairs = []
    for around, _ in near_groups(positions, _BLOCK, _BLOCK, 2 * _BLOCK):
        seen = in_sight(positions[around], positions[around], walls).astype(float)
        views = seen.sum(axis=1)
        shared = seen @ seen.T / np.maximum.outer(views, views)
        pairs.append(around[np.argwhere(seen * shared > _SHARED_VIEW)])
    links = np.vstack(pairs)  # Each sensor is linked to itself, so the graph holds them all.
    graph = coo_array((np.ones(len(links)), links.T))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)
