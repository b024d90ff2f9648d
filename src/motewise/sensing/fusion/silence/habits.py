"""What a history shows of each sensor beyond its next step: its usual values and its peers."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats

_QUANTILES = (np.arange(64) + 0.5) / 64
_USUAL_SILENCE, _LARGEST_MOVE = 5, 8.0
"""Moves are compared over so many rounds, and cut at so many usual steps."""

_LEAST_PENALTY, _PENALTY_A_SENSOR = 0.03, 3.0
_SHARPNESS = 3
"""Others count as similar by this power of their correlation."""


class Habits(NamedTuple):
    """Groups of m sensors, in the units of `Dynamics.scale`. Every array starts with (groups)."""

    quantiles: Array
    """(64, m): the values that each sensor takes."""
    likeness: Floats
    """(m, m): each row weighs a sensor's most similar others, and sums to one."""
    by_level: Floats
    by_move: Floats
    """(m, m): each row predicts a sensor's level from the others' levels, or move from moves."""


def find_habits(levels: Floats, rows: Bools, noise: Floats) -> Habits:
    """One group's habits in some `rows` of its `levels` (rounds, m), given its steps' `noise`."""
    deviations = np.sqrt(noise.diagonal())
    correlation = noise / np.outer(deviations, deviations) - np.eye(len(noise))
    alike = np.maximum(correlation, 0) ** _SHARPNESS + 1e-9
    moves = (levels[_USUAL_SILENCE:] - levels[:-_USUAL_SILENCE])[rows[_USUAL_SILENCE:]]
    return Habits(
        np.quantile(levels[rows], _QUANTILES, axis=0).astype(np.float32),
        alike / alike.sum(axis=1, keepdims=True),
        _regressions(levels[rows]),
        _regressions(moves.clip(-_LARGEST_MOVE, _LARGEST_MOVE)),
    )


def _regressions(samples: Floats) -> Floats:
    """The ridge regression of each column on the others, all from one precision matrix."""
    rounds, count = samples.shape
    products = samples.T @ samples
    penalty = _LEAST_PENALTY + _PENALTY_A_SENSOR * count / max(rounds, 1)
    precision = np.linalg.inv(products + np.diag(penalty * products.diagonal() + 1e-6))
    return np.asarray(np.eye(count) - precision / precision.diagonal()[:, None])
