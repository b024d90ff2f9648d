"""Walls, and which straight paths they stand in."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats

LIGHT_WALL_DB = 3.4
"""The loss of a wall that states none: the light wall of the COST 231 multi-wall model."""


def walls_on(walls: pd.DataFrame | None, floor: str | None) -> tuple[Floats, Floats]:
    """The ends (n, 4) and losses in dB (n,) of a floor's walls, from `read_walls`.

    A wall that names no floor stands on all of them. A `floor` of None takes every wall.
    """
    if walls is None:
        return np.zeros((0, 4)), np.zeros(0)
    if floor is not None and "floor" in walls:
        walls = walls[walls["floor"].fillna(floor) == floor]
    loss = walls.reindex(columns=["loss_db"]).astype(float).fillna(LIGHT_WALL_DB)
    return walls[["x1", "y1", "x2", "y2"]].to_numpy(float), loss.to_numpy()[:, 0]


def wall_loss(starts: Floats, ends: Floats, walls: Floats, losses: Floats) -> Floats:
    """The summed losses (n, m) of the walls between places (n, 2) and places (m, 2)."""
    total = np.zeros((len(starts), len(ends)))
    for wall, loss in zip(walls, losses, strict=True):
        # Turned one way, so that a place on the wall's line falls on the same side of each piece.
        first, second = np.array(sorted(wall.reshape(2, 2).tolist()))
        start_left, end_left = _is_left(first, second, starts), _is_left(first, second, ends)
        for side in (True, False):
            rows, columns = np.flatnonzero(start_left == side), np.flatnonzero(end_left != side)
            near, far = starts[rows, None], ends[columns]
            meets = _is_left(near, far, first) != _is_left(near, far, second)
            total[np.ix_(rows, columns)] += loss * meets
    return total


def walled_off(starts: Floats, ends: Floats, walls: Floats) -> Bools:
    """Whether any wall stands between places (n, 2) and places (m, 2), as (n, m)."""
    return wall_loss(starts, ends, walls, np.ones(len(walls))) > 0


def _is_left(tail: Floats, head: Floats, place: Floats) -> Bools:
    """Whether `place` is strictly left of an arrow. A path through a joint so meets one wall."""
    along, towards = head - tail, place - tail
    return along[..., 0] * towards[..., 1] > along[..., 1] * towards[..., 0]
