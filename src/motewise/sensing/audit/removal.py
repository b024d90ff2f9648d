"""Which sensors the others could stand in for, and the error that this costs on later rounds.

Sensors are removed one at a time from a ridge regression that is fitted to the early rounds. With
P the precision of the sensors that remain and W every sensor's weights on those, removing
sensor j adds |W[:, j]|^2 / P[j, j] to the total squared error.
"""

from collections.abc import Iterator
from heapq import merge
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.series import (
    TINY,
    first_guess,
    interpolate,
    mean_of_readings,
    precision,
    ridge_for,
    similar_groups,
)

HISTORY_SHARE, _RIDGE = 0.6, 0.1
_LEAST_PRESENT, _LEAST_ROUNDS = 0.5, 40


def rank_removals(
    frames: dict[str, pd.DataFrame], units: dict[str, str], keep: Bools
) -> pd.DataFrame:
    """`Audit.removable`: up to half of the sensors, the least missed first."""
    series, rows = [frame.to_numpy().T for frame in frames.values()], []
    groups = () if keep.all() or series[0].shape[1] < _LEAST_ROUNDS else similar_groups(series)
    cores = [group.own for group in groups]
    ranked = merge(
        *(_removals(np.array([each[own] for each in series]), own, keep[own]) for own in cores)
    )
    for rank, (_, sensor, errors) in enumerate(ranked, 1):
        for (name, frame), error in zip(frames.items(), errors, strict=True):
            rows.append((rank, frame.columns[sensor], name, units[name], *error))
    table = pd.DataFrame(rows, columns=["rank", "id", "quantity", "unit", "rmse", "rmse_all"])
    table = table.dropna(ignore_index=True).astype({"rmse_all": float})
    added = table.groupby("quantity")["rmse_all"]
    return table.assign(rmse_all=(added.cumsum() / (added.cumcount() + 1)) ** 0.5)


def _removals(series: Floats, members: Ints, keep: Bools) -> Iterator[Any]:
    """Each removal's cost and sensor, among (quantities, `members`, rounds), and its later errors.

    For each quantity, those are the sensor's own RMS error and the rise in all the squared errors.
    """
    early, later = np.split(series, [int(HISTORY_SHARE * series.shape[2])], axis=2)
    present = np.array([np.isfinite(part).mean(axis=2) for part in (early, later)])
    left = np.all(present > _LEAST_PRESENT * np.median(present, axis=2, keepdims=True), axis=0)
    # A sensor is judged only if each quantity that it has can be.
    free = ~keep & left.any(axis=0) & np.all(left | ~present.any(axis=0), axis=0)
    known = np.zeros_like(early)
    for each in np.flatnonzero(left.any(axis=1)):
        known[each, left[each]] = first_guess(early[each, left[each]])
    known -= (mean := known.mean(axis=2, keepdims=True))
    units = np.median(known.var(axis=2), axis=1, keepdims=True) + TINY
    ridge = _RIDGE * ridge_for(known[0])
    inverses = np.array([precision(each, ridge) for each in known @ known.mT / known.shape[2]])
    # A later gap is bridged from its own series, so no removed sensor can help another.
    truth, bridged = later - mean, np.array([*map(interpolate, later)]) - mean
    weights, removed, total = np.tile(np.eye(len(members)), (len(series), 1, 1)), [], 0
    for _ in range(len(members) // 2):
        # The last sensor of a quantity must stay.
        if not len(rows := np.flatnonzero(free & ~left[left.sum(axis=1) < 2].any(axis=0))):
            return
        costs = ((weights[..., rows] ** 2).sum(axis=1) / inverses[:, rows, rows] / units).sum(0)
        removed.append(row := rows[costs.argmin()])
        free[row] = left[:, row] = False
        contrast = inverses[:, [row]] / inverses[:, [row], row, None]
        weights -= weights[..., [row]] * contrast
        inverses -= inverses[..., [row]] * contrast
        errors = weights[:, removed] @ bridged - truth[:, removed]
        squares = mean_of_readings(errors**2, 2)[..., 0]
        before, total = total, np.nansum(squares, axis=1)
        yield costs.min(), members[row], zip(squares[:, -1] ** 0.5, total - before, strict=True)
