"""What trial gaps teach: how to correct the smoothers, and how wrong the result may still be.

A neural network weighs a gap's differences, afresh for each gap. The correction is the sum of
weight[k] * difference[k], so it follows a jump that is larger than any in the trials. One more
output is the logarithm of the mean error that is left. Errors are in units of a row's scale.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.threads import map_threads
from motewise.sensing.fill.features import Table
from motewise.sensing.fusion.perceptron import RATE, Weights, outputs, train
from motewise.sensing.series import TINY
from motewise.streams import generator

_ENDS, _LEAST_CALIBRATION = (0.025, 0.975), 200
_NETWORKS, _FOLDS, _BLOCKS = 4, 6, 18
"""Each network is spared one fold: some blocks of rounds, as errors close in time are alike."""

_HIDDEN, _BATCH, _EPOCHS, _STEPS = (32, 32), 256, 2.5, (100, 6000)
_PACE = 0.25
"""The learning rate is at most this, over the root of the steps."""

_DECAY, _DECAY_POWER = 150, 0.75
"""Weight decay, over this power of the steps."""

_KNEE = 0.5
"""Huber's loss is squared up to this many mean errors, and absolute beyond."""

_INPUT_SIZE, _TERM_SIZE, _LARGEST, _CONSTANT = 0.3, 0.02, 8, 0.15
"""The usual size of an input and of a difference, the most usual sizes that a difference or an
error counts for, and the free term."""

_SPREAD_WEIGHT, _LOG_SPREADS = 0.005, (-6, 4)
"""The weight of the mean error's own loss, and the range of its logarithm."""

_CAUTION = 0.85
"""The share of a correction that is made, since real gaps are not quite like the trials."""

_MOST_NAMED = 64
"""With so few series, the network is told which one a gap is in."""

_SAMPLE, _LEAST_WORTH = 20_000, 0.1


class Losses(NamedTuple):
    """What an error costs, for each quantity."""

    skew: Floats
    """An error at the value v is worth 1 + v * skew."""
    summed: Bools
    """Estimates that will be added up must be means, so their loss is squared throughout."""


class Corrector:
    """Learnt from `trials` and their `truth`. `quantity` is that of each series."""

    def __init__(
        self, trials: Table, truth: Array, losses: Losses, quantity: Ints, seed: int, threads: int
    ) -> None:
        errors = (truth - trials.base) / trials.scale
        skew, summed = (each[quantity[trials.series]] for each in losses)
        worth = 1 + skew * (truth + trials.base) / 2
        weight = trials.scale * worth.clip(_LEAST_WORTH).astype(np.float32)
        weight /= weight.mean()
        knee = _KNEE * float(np.mean(np.abs(errors) * weight)) + TINY
        knees = np.where(summed, np.inf, knee).astype(np.float32)
        self.usual = float(np.abs(errors).mean()) + TINY
        self.sizes = np.abs(trials.differences).mean(axis=0).clip(self.usual / 2)
        sample = _inputs(trials.part(np.arange(0, len(errors), len(errors) // _SAMPLE + 1)))
        self.centre, self.deviation = sample.mean(axis=0), (sample.std(axis=0) + 1e-3) / _INPUT_SIZE
        count = len(quantity) * (len(quantity) <= _MOST_NAMED)
        self.names = _INPUT_SIZE * count**0.5 * np.eye(count, dtype=np.float32)
        folds = (
            np.argsort(np.argsort(trials.round, kind="stable")) * _BLOCKS // len(errors) % _FOLDS
        )

        def fit(fold: int) -> Weights:
            random = generator(seed, "corrector", fold)
            rows = random.permutation(np.flatnonzero(folds != fold))
            # Half of the rows are learnt upside down, since a rise teaches of a fall.
            signs = random.choice(np.array([-1, 1], np.float32), len(rows))
            part, wanted, weights = trials.part(rows), errors[rows] * signs, weight[rows]
            part.differences[:] *= signs[:, None]
            (inputs, terms), most = self._encoded(part), knees[rows]

            def slope(found: Array, batch: slice) -> Array:
                shift, spread = self._decoded(found, terms[batch])
                misses = shift - wanted[batch]
                pull = misses.clip(-most[batch], most[batch])
                huber = (pull * weights[batch])[:, None] * terms[batch]
                laplace = _SPREAD_WEIGHT * (1 - np.minimum(np.abs(misses) / spread, _LARGEST))
                return np.column_stack([huber, laplace])

            steps = int(np.clip(_EPOCHS * len(rows) / _BATCH, *_STEPS))
            sizes = (*_HIDDEN, terms.shape[1] + 1)
            decay, rate = _DECAY / steps**_DECAY_POWER, min(RATE, _PACE / steps**0.5)
            return train(inputs, sizes, slope, steps, _BATCH, decay, rate, fold)

        self.networks = map_threads(fit, range(_NETWORKS), threads)
        for fold, network in enumerate(self.networks):
            shift, spread = self._predict([network], trials.part(folds == fold))
            errors[folds == fold] = (errors[folds == fold] - shift) / spread
        held, ends = folds < _NETWORKS, []
        for each in range(quantity.max() + 1):
            own = held & (quantity[trials.series] == each)
            ends.append(
                np.quantile(errors[own if own.sum() >= _LEAST_CALIBRATION else held], _ENDS)
            )
        self.ends = np.insert(ends, 0, 0, axis=1).clip([0, -np.inf, 0], [0, 0, np.inf])[quantity]
        """(series, 3): 0 and an interval's two ends, in units of the mean error."""

    def estimate(self, table: Table) -> Floats:
        """Mean, low and high (3, rows)."""
        shift, spread = self._predict(self.networks, table)
        return np.asarray(table.base + table.scale * (shift + self.ends[table.series].T * spread))

    def _predict(self, networks: list[Weights], table: Table) -> Array:
        inputs, terms = self._encoded(table)
        shift, spread = np.mean([self._decoded(outputs(w, inputs), terms) for w in networks], 0)
        return np.array([_CAUTION * shift, spread])

    def _encoded(self, table: Table) -> tuple[Array, Array]:
        """The network's inputs, and the terms that its outputs weigh."""
        inputs = _inputs(table)
        inputs -= self.centre
        inputs /= self.deviation
        if len(self.names):
            inputs = np.hstack([inputs, self.names[table.series]])
        terms = _TERM_SIZE * (table.differences / self.sizes).clip(-_LARGEST, _LARGEST)
        return inputs, np.pad(terms, ((0, 0), (0, 1)), constant_values=_CONSTANT)

    def _decoded(self, found: Array, terms: Array) -> tuple[Array, Array]:
        """The correction, and the mean error that it leaves."""
        spread = self.usual * np.exp(found[:, -1].clip(*_LOG_SPREADS))
        return np.vecdot(found[:, :-1], terms), spread


def _inputs(table: Table) -> Array:
    """Each difference and its size, and the context, with their long tails drawn in."""
    signed, sizes = np.arcsinh(table.differences), np.log(np.abs(table.differences) + 0.2)
    return np.hstack([signed, sizes, np.arcsinh(3 * table.context)])
