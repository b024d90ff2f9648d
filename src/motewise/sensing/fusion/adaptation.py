"""How a patch's noise and intervals follow its recent residuals. The filter itself is fixed."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.faults.outliers import Screening
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.adaptation
_PERSISTENCE_POWERS = np.array(_RULES.persistence_powers)


class Adaptation(NamedTuple):
    """How the field has behaved of late, beside what the model expects."""

    volatility: float
    """The variance of recent innovations over the model's."""
    sensor_volatility: Floats
    """(n): the same for each sensor, over the patch's."""
    corrections: Floats
    """(n, n): the covariance of the filter's recent corrections, less their common part."""
    residuals: Floats
    """(n): each sensor's last residual in deviations, through tanh."""
    persistence: float
    """Above 0 while a sensor's residuals repeat: the noise is more lasting than was fitted."""
    width: float
    """Half a 95% interval, in deviations."""
    runs: Floats
    """(n): the cumulative sum of each sensor's residuals since they last changed sign."""
    errors: Floats
    """(n): each sensor's last reading less what all else implied."""
    idle: float
    """Steps since the last reading."""

    @classmethod
    def neutral(cls, count: int) -> "Adaptation":
        zeros, width = np.zeros((count + 1, count)), _RULES.first_width
        return cls(1.0, np.ones(count), zeros[1:], zeros[0], 0.0, width, zeros[0], zeros[0], 0.0)

    @property
    def noise_scale(self) -> float:
        """The part of the volatility that scales Q and R."""
        return _clip(math.sqrt(self.volatility), *_RULES.noise_scales)

    @property
    def variance_scale(self) -> float:
        """The rest, which scales the variances that the filter reports."""
        return self.volatility / self.noise_scale

    def bias(self) -> Floats:
        """(n): the error that a sensor is expected to show again, as its residuals share a sign."""
        return self.errors * np.minimum(np.maximum(np.abs(self.runs) - _RULES.biased_run, 0), 1)

    def runs_after(self, told: Ints, scores: Floats) -> Floats:
        """The runs of the sensors `told`, after residuals of so many deviations: Page's CUSUM."""
        signs = np.sign(scores)
        size = np.minimum(np.abs(scores), _RULES.largest_step) - _RULES.run_allowance
        return np.asarray(signs * np.maximum(np.maximum(self.runs[told] * signs, 0) + size, 0))

    def noise(self, model: Model, decay: Floats, steps: float) -> Floats:
        """Q's blocks and R (4, n, n): noise_scale (1 - a^2) A C A' + a share of `corrections`.

        A scales each sensor's departure from the patch's mean by a power of its volatility, and
        `persistence` moves noise from the white layer to the slow ones.
        """
        tilt = np.exp(self.persistence * _PERSISTENCE_POWERS)
        weights, shares = self.noise_scale * tilt * (1 - decay**2), model.local_shares * tilt
        shares *= _RULES.correction_share * min(steps, 1) / shares.sum()
        gains, noise = self.sensor_volatility**_RULES.sensor_power, np.empty(model.layers.shape)
        _mix_noise(model.layers, model.row_means, weights, gains, self.corrections, shares, noise)
        return noise

    def after(self, seen: Screening, misfit: float, correction: Floats) -> "Adaptation":
        """After a round with these readings.

        `misfit` is the mean squared whitened innovation, and `correction` (n) how far the update
        moved each estimate.
        """
        told, residuals, typical = seen.told, seen.residuals, seen.typical
        count, scale, memory = len(told), self.variance_scale, _RULES.volatility_memory
        gradual = memory + (1 - memory) * min(misfit / scale, _RULES.largest_misfit)
        sudden = min(misfit, typical) / scale / (1 + _RULES.sudden_readings / count)
        volatility = _clip(self.volatility * max(gradual, sudden), 1e-4, 1e12)

        squares, own = residuals**2 / scale, self.sensor_volatility**_RULES.sensor_fade
        ratio = np.minimum(
            squares * own[told] ** (2 * _RULES.sensor_power - 1), _RULES.largest_square
        )
        own[told] *= _RULES.sensor_memory + (1 - _RULES.sensor_memory) * ratio

        local = correction - correction.sum() / len(correction)
        weight = (1 - _RULES.correction_memory) * self.noise_scale / volatility
        corrections = (weight * local)[:, None] * local
        corrections += _RULES.correction_memory * self.corrections

        latest, signs = self.residuals.copy(), np.tanh(residuals / max(scale, typical) ** 0.5)
        repeated, latest[told] = signs @ latest[told] / (count + _RULES.persistence_prior), signs
        persistence = _RULES.persistence_memory * self.persistence + float(repeated)
        persistence = _clip(persistence, *_RULES.persistences)

        surplus = np.count_nonzero(squares > self.width**2) - _RULES.miss_rate * count
        width = self.width + _RULES.width_rate * float(surplus) / (count + _RULES.width_prior)
        width = _clip(width, *_RULES.widths)

        runs, errors = self.runs.copy(), self.errors.copy()
        runs[told] = self.runs_after(told, residuals / seen.level**0.5)
        errors[told] = (
            residuals / np.sqrt(seen.precision) * (np.abs(runs[told]) < TUNING.faults.shifted_run)
        )
        return Adaptation(volatility, own, corrections, latest, persistence, width, runs, errors, 0)


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel(allocates=False)
def _mix_noise(
    layers: Floats, means: Floats, weights: Floats, gains: Floats, corrections: Floats,
    shares: Floats, noise: Floats,
) -> None:  # fmt: skip
    """weight A C A' + share corrections, for A = diag(gains) + (1 - gains) 1' / n."""
    count = len(gains)
    for layer in range(4):
        mean, middle, weight, share = means[layer], 0.0, weights[layer], shares[layer]
        for i in range(count):
            middle += mean[i] / count
        for i in range(count):
            gain, rest, row, source = gains[i], 1 - gains[i], noise[layer, i], layers[layer, i]
            lead, extra = gain * mean[i] + rest * middle, corrections[i]
            for j in range(count):
                scaled = gains[j] * (gain * source[j] + rest * mean[j]) + lead * (1 - gains[j])
                row[j] = weight * scaled + share * extra[j]
