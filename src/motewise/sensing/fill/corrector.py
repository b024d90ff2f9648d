"""What trial gaps teach: how to correct the smoothers, and how wrong the result may still be."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.threads import checkpoint, map_threads
from motewise.sensing.fill.blend import Blend
from motewise.sensing.fill.table import Table
from motewise.sensing.series import TINY
from motewise.streams import generator

_TAIL = 0.025
_FOLDS, _BLOCKS = 6, 18
"""Trials are held out in blocks of rounds, because errors close in time are alike."""

_WORK = 1_500_000
"""Rows to learn from, over all the folds' models."""

_KNEE = 2.0
"""Huber's loss is squared up to this many mean errors, and absolute beyond."""

_TREES, _PATIENCE, _SPREAD_TREES = 250, 25, 40
_LEAST_CALIBRATION = 200

# One thread a model makes the result the same on any machine.
_COMMON = {"num_threads": 1, "verbose": -1, "force_col_wise": True, "max_bin": 63}
_CORRECTION = {"objective": "huber", "learning_rate": 0.08, "feature_fraction": 0.2}
_SPREAD = {"objective": "gamma", "num_leaves": 12, "feature_fraction": 0.3, "max_delta_step": 1}


class _Models(NamedTuple):
    """Two kinds of learner. Their mean is better than either."""

    trees: lightgbm.Booster
    blend: Blend

    def predict(self, table: Table) -> Floats:
        return np.asarray((_predict(self.trees, table) + self.blend.predict(table)) / 2)


class Corrector(NamedTuple):
    """Errors are in units of a row's scale."""

    models: list[_Models]
    spreads: list[lightgbm.Booster]
    ends: Floats
    """By quantity: the ends of a 95% interval, in units of the predicted spread."""

    def estimate(self, table: Table, quantity: Ints) -> Floats:
        """Mean, low and high (3, rows)."""
        shift = np.mean([each.predict(table) for each in self.models], axis=0)
        spread = np.mean([_predict(each, table) for each in self.spreads], axis=0)
        low, high = shift + self.ends[quantity].T * spread
        return np.asarray(table.base + table.scale * [shift, low, high])


def learn(
    trials: Table, truth: Array, cost: Array, kinds: Ints, seed: int, threads: int | None
) -> Corrector:
    """Learn from trial gaps and their `truth`.

    `cost` is what each row's error is worth, and `kinds` is each series' quantity.
    """
    errors, weight = (truth - trials.base) / trials.scale, cost * trials.scale
    weight /= weight.mean()
    knee = _KNEE * float(np.mean(np.abs(errors) * weight)) + TINY
    settings = _COMMON | _CORRECTION | {"alpha": knee, "min_data_in_leaf": 50}
    settings["num_leaves"] = int(np.clip(np.sqrt(len(errors)) / 8, 8, 63))
    data = lightgbm.Dataset(
        _columns(trials), errors, weight=weight, categorical_feature=[0], params=settings
    ).construct()
    ranks = np.argsort(np.argsort(trials.round, kind="stable"))
    folds = ranks * _BLOCKS // len(ranks) % _FOLDS

    def fit(fold: int) -> tuple[_Models, Ints, Floats]:
        random = generator(seed, "corrector", fold)
        rows, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        trees = lightgbm.train(
            settings | {"seed": int(random.integers(2**31))},
            data.subset(rows.tolist()),
            _TREES,
            [data.subset(held.tolist())],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False), _stop_if_abandoned],
        )
        models = _Models(trees, Blend(trials, rows, errors, weight, knee, random))
        return models, held, models.predict(trials.part(held))

    count = int(np.clip(_WORK // len(errors) // 2 * 2, 2, _FOLDS))
    models, rows, shifts = zip(*map_threads(fit, range(count), threads), strict=True)
    held, shift = np.concatenate(rows), np.concatenate(shifts)
    spreads, ratios = _spreads(trials.part(held), errors[held] - shift, folds[held] % 2 == 0)
    quantity = kinds[trials.series[held]]
    parts = (ratios[quantity == kind] for kind in range(kinds.max() + 1))
    ends = [_ends(part if len(part) >= _LEAST_CALIBRATION else ratios) for part in parts]
    return Corrector(list(models), spreads, np.array(ends))


def _spreads(trials: Table, errors: Floats, half: Bools) -> tuple[list[lightgbm.Booster], Floats]:
    """A model of the errors' size from each half, and each error over the other half's guess."""
    sizes = np.clip(np.abs(errors), 1e-3, np.quantile(np.abs(errors), 0.995) + 1e-3)
    settings = _COMMON | _SPREAD | {"min_data_in_leaf": max(100, len(errors) // 400)}
    models, ratios = [], np.empty(len(errors))
    for rows in (half, ~half):
        data = lightgbm.Dataset(_columns(trials.part(rows)), sizes[rows], params=settings)
        models.append(lightgbm.train(settings, data, _SPREAD_TREES))
        ratios[~rows] = errors[~rows] / _predict(models[-1], trials.part(~rows))
    return models, ratios


def _ends(ratios: Floats) -> tuple[float, float]:
    low, high = np.quantile(ratios, [_TAIL, 1 - _TAIL])
    return min(low, 0), max(high, 0)


def _columns(table: Table) -> Array:
    parts = (table.series[:, None], table.differences, table.circumstances)
    return np.hstack(parts, dtype=np.float32)


def _predict(trees: lightgbm.Booster, table: Table) -> Floats:
    return np.asarray(trees.predict(_columns(table), num_threads=1))


def _stop_if_abandoned(_: Any) -> None:
    checkpoint()
