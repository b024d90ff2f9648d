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

_SHORT, _LIVELIEST, _EVENT_ROUNDS, _STANDARD_ERRORS = 6, 0.03, 20, 2
"""Of a caution: its gaps' longest span, their share, and the rounds that count as one event."""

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


class _Caution(NamedTuple):
    """How far to leave the straight line in a short gap at a jump, where `scale` is exceeded.

    Such gaps are few, yet hold most of the squared error. So only the `share` of the departure is
    kept that the trials prove: its least-squares value, less two standard errors.
    """

    scale: float
    share: float = 1.0

    @classmethod
    def learnt(cls, trials: Table, shift: Floats, errors: Array) -> "_Caution":
        caution = cls(float(np.quantile(trials.scale, 1 - _LIVELIEST)))
        rows, line = caution.applies(trials), trials.differences[:, 0]
        made, needed = (((each - line) * trials.scale)[rows] for each in (shift, errors))
        events = trials.round[rows] // _EVENT_ROUNDS
        gains, sizes = np.bincount(events, made * needed), np.bincount(events, made**2)
        share = gains.sum() / (sizes.sum() + TINY)
        error = np.linalg.norm(gains - share * sizes) / (sizes.sum() + TINY)
        return caution._replace(share=float(np.clip(share - _STANDARD_ERRORS * error, 0, 1)))

    def applies(self, table: Table) -> Bools:
        return (table.span <= _SHORT) & (table.scale > self.scale)

    def tempered(self, table: Table, shift: Floats) -> Floats:
        return shift + (1 - self.share) * self.applies(table) * (table.differences[:, 0] - shift)


class Corrector(NamedTuple):
    """Errors are in units of a row's scale."""

    models: list[_Models]
    spreads: list[lightgbm.Booster]
    cautions: list[_Caution]
    ends: list[Floats]
    """By quantity, as `cautions` are: a 95% interval's ends, in units of the predicted spread."""

    def estimate(self, table: Table, quantity: int) -> Floats:
        """Mean, low and high (3, rows) in some gaps of one quantity."""
        shift = np.mean([each.predict(table) for each in self.models], axis=0)
        spread = np.mean([_predict(each, table) for each in self.spreads], axis=0)
        low, high = shift + np.outer(self.ends[quantity], spread)
        shift = self.cautions[quantity].tempered(table, shift)
        return np.asarray(
            table.base + table.scale * [shift, np.minimum(low, shift), np.maximum(high, shift)]
        )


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
    trials, errors = trials.part(held), errors[held]
    spreads, ratios = _spreads(trials, errors - shift, folds[held] % 2 == 0)
    cautions, ends = [], []
    for kind in range(kinds.max() + 1):
        own = kinds[trials.series] == kind
        own |= own.sum() < _LEAST_CALIBRATION
        cautions.append(_Caution.learnt(trials.part(own), shift[own], errors[own]))
        ends.append(np.quantile(ratios[own], [_TAIL, 1 - _TAIL]))
    return Corrector(list(models), spreads, cautions, ends)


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


def _columns(table: Table) -> Array:
    parts = (table.series[:, None], table.differences, table.circumstances)
    return np.hstack(parts, dtype=np.float32)


def _predict(trees: lightgbm.Booster, table: Table) -> Floats:
    return np.asarray(trees.predict(_columns(table), num_threads=1))


def _stop_if_abandoned(_: Any) -> None:
    checkpoint()
