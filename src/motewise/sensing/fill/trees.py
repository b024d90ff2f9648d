"""Boosted trees that correct the smoothers, and say how wrong the result may still be."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.threads import checkpoint, map_threads
from motewise.sensing.fill.table import Table
from motewise.sensing.series import TINY

_TAIL = 0.025
_FOLDS, _BLOCKS = 6, 18
"""Trials are held out in blocks of rounds, because errors close in time are alike."""

_WORK = 1_600_000
"""Rows to learn from, over all the folds' models."""

_TREES, _PATIENCE, _SPREAD_TREES = 400, 60, 40
_LEAST_CALIBRATION = 200

# One thread a model makes the result the same on any machine.
_COMMON = {"num_threads": 1, "verbose": -1, "force_col_wise": True, "max_bin": 63}
_CORRECTION = {
    "objective": "huber",
    "feature_fraction": 0.2,
    "min_data_in_leaf": 50,
}
_SPREAD = {"objective": "gamma", "num_leaves": 12, "feature_fraction": 0.3, "max_delta_step": 1}


class Loss(NamedTuple):
    """Huber's loss, which is squared up to `knee` typical errors and absolute beyond."""

    knee: float
    power: float
    """Of a row's scale, as its weight."""
    rate: float


NEARLY_SQUARED, NEARLY_ABSOLUTE = Loss(4.0, 1.5, 0.05), Loss(1.5, 1.0, 0.08)


class Corrector(NamedTuple):
    """What the trials taught. Errors are in units of a row's scale times `unit`."""

    unit: float
    corrections: list[lightgbm.Booster]
    caution: Floats
    """By quantity: the share of plain interpolation in the estimate."""
    spreads: list[lightgbm.Booster]
    ends: dict[int, Floats]
    """By quantity: the ends of a 95% interval, in units of the predicted spread."""

    def estimate(self, table: Table, quantity: Ints) -> Floats:
        """Mean, low and high (3, rows)."""
        shift = _mean_prediction(self.corrections, table.clues)
        shift += self.caution[quantity] * (table.curve / table.scale / self.unit - shift)
        ends = np.zeros((3, len(shift)))
        for kind in np.unique(quantity):
            ends[1:, quantity == kind] = self.ends.get(kind, self.ends[-1])[:, None]
        offsets = shift + ends * _mean_prediction(self.spreads, table.clues)
        return np.asarray(table.base + self.unit * table.scale * offsets)


def learn(
    trials: Table,
    truth: Array,
    cost: Array,
    kinds: Ints,
    loss: Loss,
    seed: int,
    threads: int | None,
) -> Corrector:
    """Learn from trial gaps and their `truth`.

    `cost` is what each row's error is worth, and `kinds` is each series' quantity.
    """
    weight, quantity = cost * trials.scale, kinds[trials.series]
    errors = (truth - trials.base) / trials.scale
    unit = float(np.average(np.abs(errors), weights=weight)) + TINY
    errors /= unit
    weight = weight**loss.power / np.mean(weight**loss.power)
    common = _COMMON | {"seed": seed % 2**31}
    data = lightgbm.Dataset(
        trials.clues, errors, weight=weight, categorical_feature=[0], params=common
    ).construct()
    order = np.argsort(trials.round, kind="stable")
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) * _BLOCKS // len(order) % _FOLDS
    leaves = int(np.clip(np.sqrt(len(errors)) / 8, 8, 63))
    correction = common | _CORRECTION | {"num_leaves": leaves}
    correction |= {"alpha": loss.knee, "learning_rate": loss.rate}

    def fit(fold: int) -> tuple[lightgbm.Booster, Ints, Floats]:
        held = np.flatnonzero(folds == fold)
        model = lightgbm.train(
            correction | {"seed": (seed + fold) % 2**31},
            data.subset(np.flatnonzero(folds != fold).tolist()),
            _TREES,
            [data.subset(held.tolist())],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False), _stop_if_abandoned],
        )
        return model, held, errors[held] - _predict(model, trials.clues[held])

    count = int(np.clip(_WORK // len(errors) // 2 * 2, 2, _FOLDS))
    models, rows, remaining = zip(*map_threads(fit, range(count), threads), strict=True)
    held, left = np.concatenate(rows), np.concatenate(remaining)
    toward_curve = (trials.curve / trials.scale / unit - errors)[held] + left
    caution = np.zeros(kinds.max() + 1)
    if loss is NEARLY_SQUARED:
        caution = _shares(
            toward_curve, left, (cost * trials.scale)[held], quantity[held], len(caution)
        )
    left -= caution[quantity[held]] * toward_curve
    spreads, ratios = _spreads(trials.clues[held], left, folds[held] % 2 == 0, common)
    parts = {int(kind): ratios[quantity[held] == kind] for kind in np.unique(quantity)}
    parts = {kind: part for kind, part in parts.items() if len(part) >= _LEAST_CALIBRATION}
    ends = {kind: _ends(part) for kind, part in (parts | {-1: ratios}).items()}
    return Corrector(unit, list(models), caution, spreads, ends)


def _spreads(
    clues: Array, errors: Floats, half: Bools, common: dict[str, Any]
) -> tuple[list[lightgbm.Booster], Floats]:
    """A model of the errors' size from each half, and each error over the other half's guess."""
    sizes = np.clip(np.abs(errors), 1e-3, np.quantile(np.abs(errors), 0.995) + 1e-3)
    settings = common | _SPREAD | {"min_data_in_leaf": max(100, len(errors) // 400)}
    models, ratios = [], np.empty(len(errors))
    for rows in (half, ~half):
        data = lightgbm.Dataset(clues[rows], sizes[rows], params=settings)
        models.append(lightgbm.train(settings, data, _SPREAD_TREES))
        ratios[~rows] = errors[~rows] / _predict(models[-1], clues[~rows])
    return models, ratios


def _shares(moves: Floats, errors: Floats, scale: Array, quantity: Ints, count: int) -> Floats:
    """By quantity, the share of `moves` that leaves the least squared error.

    Huber's loss passes over the rare large misses, in which interpolation is the safer guess.
    """
    gain, size = (np.bincount(quantity, scale**2 * moves * v, count) for v in (errors, moves))
    return np.clip(gain / (size + TINY), 0, 1)


def _ends(ratios: Floats) -> Floats:
    low, high = np.quantile(ratios, [_TAIL, 1 - _TAIL])
    return np.array([min(low, 0), max(high, 0)])


def _predict(model: lightgbm.Booster, clues: Array) -> Floats:
    return np.asarray(model.predict(clues, num_threads=1))


def _mean_prediction(models: list[lightgbm.Booster], clues: Array) -> Floats:
    return np.asarray(np.mean([_predict(model, clues) for model in models], axis=0))


def _stop_if_abandoned(_: Any) -> None:
    checkpoint()
