"""A neural network that weighs a gap's differences, afresh for each gap.

Its estimate is sum(weight[k] * difference[k]). Trees can only add up steps, so they are poor at
such sums, and at a jump larger than any that they have seen.
"""

import numpy as np

from motewise._runtime.arrays import Array
from motewise.sensing.fill.table import Table
from motewise.sensing.fusion.perceptron import outputs, train
from motewise.sensing.series import TINY

_HIDDEN, _BATCH, _EPOCHS, _LEAST_STEPS, _MOST_STEPS = (64, 64), 256, 2.5, 100, 3000
_MOST_ROWS = 150_000
_DECAY = 25
"""Weight decay, over the square root of the steps."""

_MIRRORED = 0.25
"""The share of rows learnt upside down. What holds for a rise mostly holds for a fall."""

_INPUT_SIZE, _TERM_SIZE, _LARGEST_TERM, _CONSTANT = 0.3, 0.02, 8, 0.15
"""The usual size of an input and of a difference, the most that one counts, and the free term."""


class Blend:
    """The network, fitted to `errors` of some `rows` of trials with Huber's loss."""

    def __init__(
        self,
        trials: Table,
        rows: Array,
        errors: Array,
        weight: Array,
        knee: float,
        random: np.random.Generator,
    ) -> None:
        steps = int(np.clip(_EPOCHS * len(rows) / _BATCH, _LEAST_STEPS, _MOST_STEPS))
        rows = np.resize(random.permutation(rows), min(steps * _BATCH, _MOST_ROWS))
        signs = np.where(random.random(len(rows)) < _MIRRORED, -1, 1).astype(np.float32)
        sample, errors, weight = trials.part(rows), errors[rows] * signs, weight[rows]
        sample.differences[:] *= signs[:, None]
        self.sizes = np.abs(sample.differences).mean(axis=0).clip(np.abs(errors).mean() / 2 + TINY)
        inputs, terms = _inputs(sample), self._terms(sample)
        self.centre, self.spread = inputs.mean(axis=0), (inputs.std(axis=0) + 1e-3) / _INPUT_SIZE

        def slope(weights: Array, batch: slice) -> Array:
            misses = np.vecdot(weights, terms[batch]) - errors[batch]
            return np.asarray((misses.clip(-knee, knee) * weight[batch])[:, None] * terms[batch])

        inputs -= self.centre
        inputs /= self.spread
        sizes = (*_HIDDEN, terms.shape[1])
        self.layers = train(inputs, sizes, slope, steps, _BATCH, _DECAY / steps**0.5)

    def predict(self, table: Table) -> Array:
        weights = outputs(self.layers, (_inputs(table) - self.centre) / self.spread)
        return np.asarray(np.vecdot(weights, self._terms(table)))

    def _terms(self, table: Table) -> Array:
        terms = _TERM_SIZE * np.clip(table.differences / self.sizes, -_LARGEST_TERM, _LARGEST_TERM)
        return np.pad(terms, ((0, 0), (0, 1)), constant_values=_CONSTANT)


def _inputs(table: Table) -> Array:
    """Each difference and its size, and the circumstances, with their long tails drawn in."""
    signed, sizes = np.arcsinh(table.differences), np.log(np.abs(table.differences) + 0.2)
    return np.hstack([signed, sizes, np.arcsinh(3 * table.circumstances)])
