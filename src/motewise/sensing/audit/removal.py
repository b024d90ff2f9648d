"""Which sensors the others could stand in for, and the error that this costs on later rounds.

Sensors are removed one at a time from a ridge regression that is fitted to the early rounds. With
P the precision of the sensors that remain and B the removed ones' coefficients on them, removing
sensor j adds (1 + |B[:, j]|^2) / P[j, j] to the total squared error.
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
    ranked = merge(*(_removals(series, group.own, keep[group.own]) for group in groups))
    for rank, (_, sensor, errors) in enumerate(ranked, 1):
        for (name, frame), error in zip(frames.items(), errors, strict=True):
            rows.append((rank, frame.columns[sensor], name, units[name], *error))
    table = pd.DataFrame(rows, columns=["rank", "id", "quantity", "unit", "rmse", "rmse_all"])
    table = table.dropna(ignore_index=True).astype({"rmse_all": float})
    added = table.groupby("quantity")["rmse_all"]
    return table.assign(rmse_all=(added.cumsum() / (added.cumcount() + 1)) ** 0.5)


def _removals(quantities: list[Floats], members: Ints, keep: Bools) -> Iterator[Any]:
    """Each removal's cost, its sensor, and what `_Regression.remove` gives for each quantity."""
    models = [_Regression(series[members]) for series in quantities]
    # A sensor is judged only if each quantity that it has can be.
    free = ~keep & np.any([model.left for model in models], axis=0)
    for model, series in zip(models, quantities, strict=True):
        free &= model.left | np.isnan(series[members]).all(axis=1)
    for _ in range(len(members) // 2):
        costs = np.where(free, sum(model.costs() for model in models), np.inf)
        if not np.isfinite(costs[row := int(costs.argmin())]):
            return
        free[row] = False
        yield costs[row], members[row], [model.remove(row) for model in models]


class _Regression:
    """One quantity's removed sensors, each regressed on those that are `left`."""

    def __init__(self, series: Floats) -> None:
        cut = int(HISTORY_SHARE * series.shape[1])
        early, later = series[:, :cut], series[:, cut:]
        self.left = np.ones(len(series), bool)
        for part in (early, later):
            present = np.isfinite(part).mean(axis=1)
            self.left &= present > _LEAST_PRESENT * np.median(present)
        known = np.zeros_like(early)
        if self.left.any():
            known[self.left] = first_guess(early[self.left])
        mean = known.mean(axis=1, keepdims=True)
        known -= mean
        self.precision = precision(known @ known.T / cut, _RIDGE * ridge_for(early))
        self.unit = float(np.median(known.var(axis=1))) + TINY
        # A later gap is bridged from its own series, so no removed sensor can help another.
        self.later = (interpolate(later) - mean) * self.left[:, None]
        self.truth = later - mean
        self.removed: list[int] = []
        self.coefficients, self.total = np.zeros((0, len(series))), 0.0

    def costs(self) -> Floats:
        own = np.where(self.left, np.diagonal(self.precision), np.inf)
        costs = (1 + (self.coefficients**2).sum(axis=0)) / own / self.unit
        return np.asarray(np.where(self.left & (self.left.sum() < 2), np.inf, costs))

    def remove(self, row: int) -> tuple[float, float]:
        """The sensor's own later RMS error, and the rise in all the mean squared errors."""
        if not self.left[row]:
            return np.nan, 0.0
        contrast = self.precision[row] / self.precision[row, row]
        self.coefficients = np.vstack([self.coefficients, np.arange(len(contrast)) == row])
        self.coefficients -= np.outer(self.coefficients[:, row], contrast)
        self.precision -= np.outer(self.precision[row], contrast)
        self.left[row] = False
        self.removed.append(row)
        errors = self.coefficients @ self.later - self.truth[self.removed]
        squares = mean_of_readings(errors**2, 1)[:, 0]
        before, self.total = self.total, float(squares.sum())
        return float(np.sqrt(squares[-1])), self.total - before
