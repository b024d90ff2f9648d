"""How a patch's noise and intervals follow its recent residuals. The filter itself is fixed."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.faults.screening import Screening
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.adaptation
_PERSISTENCE_POWERS = np.array(_RULES.persistence_powers)
_MEMORY, _POWER, _LARGEST_SQUARE = _RULES.sensor_memory, _RULES.sensor_power, _RULES.largest_square
_LARGEST_STEP, _ALLOWANCE = _RULES.largest_step, _RULES.run_allowance
_BIASED_RUN, _SHIFTED_RUN = _RULES.biased_run, TUNING.faults.shifted_run


class Habits(NamedTuple):
    """How each sensor's residuals have run of late. Each is (n)."""

    volatility: Floats
    """Their variance over the patch's."""
    signs: Floats
    """The last one, in standard deviations through tanh."""
    runs: Floats
    """Their cumulative sum since they last changed sign: Page's CUSUM."""
    bias: Floats
    """The error that it is expected to show again, as its residuals share a sign."""


class Adaptation(NamedTuple):
    """How the field has behaved of late, beside what the model expects."""

    volatility: float
    """The variance of recent innovations over the model's."""
    persistence: float
    """Above 0 while a sensor's residuals repeat: the noise is more lasting than was fitted."""
    width: float
    """Half a 95% interval, in standard deviations."""
    corrections: Floats
    """(n, n): the covariance of the filter's recent corrections, less their common part."""
    habits: Habits

    @classmethod
    def neutral(cls, count: int) -> "Adaptation":
        habits = Habits(np.ones(count), *np.zeros((3, count)))
        return cls(1.0, 0.0, _RULES.first_width, np.zeros((count, count)), habits)

    @property
    def noise_scale(self) -> float:
        """The part of the volatility that scales Q and R."""
        return _clip(math.sqrt(self.volatility), *_RULES.noise_scales)

    @property
    def variance_scale(self) -> float:
        """The rest, which scales the variances that the filter reports."""
        return self.volatility / self.noise_scale

    def noise(self, model: Model, decay: Floats, steps: float) -> Floats:
        """Q's blocks and R (4, n, n): noise_scale (1 - a^2) A C A' + a share of `corrections`.

        A scales each sensor's departure from the patch's mean by a power of its volatility, and
        `persistence` moves noise from the white layer to the slow ones.
        """
        tilt = np.exp(self.persistence * _PERSISTENCE_POWERS)
        weights = self.noise_scale * tilt * (1 - decay * decay)
        share = _RULES.correction_share * min(steps, 1) / (tilt @ model.local_shares)
        gains, noise = self.habits.volatility**_RULES.sensor_power, np.empty(model.layers.shape)
        shares = share * tilt * model.local_shares
        _mix_noise(model.layers, model.row_means, weights, gains, self.corrections, shares, noise)
        return noise

    def habits_after(self, seen: Screening) -> Habits:
        """Each sensor's habits, with the residuals of a round."""
        volatility, signs, runs, bias = self.habits
        habits = Habits(volatility**_RULES.sensor_fade, signs.copy(), runs.copy(), bias.copy())
        told, _, _, precision, residuals = seen.innovation
        _follow(told, residuals, precision, seen.scale, seen.typical, seen.level, *habits)
        return habits

    def after(
        self, seen: Screening, habits: Habits, misfit: float, correction: Floats
    ) -> "Adaptation":
        """After a round with these readings.

        `misfit` is the mean squared whitened innovation, and `correction` (n) how far the update
        moved each estimate.
        """
        told, count, scale = seen.told, len(seen.told), seen.scale
        memory = _RULES.volatility_memory
        gradual = memory + (1 - memory) * min(misfit / scale, _RULES.largest_misfit)
        sudden = min(misfit, seen.typical) / scale / (1 + _RULES.sudden_readings / count)
        volatility = _clip(self.volatility * max(gradual, sudden), *_RULES.volatilities)

        repeated = float(habits.signs[told] @ self.habits.signs[told])
        persistence = _RULES.persistence_memory * self.persistence
        persistence += repeated / (count + _RULES.persistence_prior)

        margin = self.width * math.sqrt(scale)
        misses = sum(abs(residual) > margin for residual in seen.innovation.residuals.tolist())
        surplus = (misses - _RULES.miss_rate * count) / (count + _RULES.width_prior)
        width = _clip(self.width + _RULES.width_rate * surplus, *_RULES.widths)

        local = correction - sum(correction.tolist()) / len(correction)
        weight = (1 - _RULES.correction_memory) * self.noise_scale / volatility
        corrections = (weight * local)[:, None] * local
        corrections += _RULES.correction_memory * self.corrections
        persistence = _clip(persistence, *_RULES.persistences)
        return Adaptation(volatility, persistence, width, corrections, habits)


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel(allocates=False)
def _follow(
    told: Ints, residuals: Floats, precision: Floats, scale: float, typical: float, level: float,
    volatility: Floats, signs: Floats, runs: Floats, bias: Floats,
) -> None:  # fmt: skip
    """Take the residuals of the sensors `told` into the four arrays of their `Habits`."""
    for k in range(len(told)):
        i, residual = told[k], residuals[k]
        square = residual * residual / scale * volatility[i] ** (2 * _POWER - 1)
        volatility[i] *= _MEMORY + (1 - _MEMORY) * min(square, _LARGEST_SQUARE)
        signs[i] = math.tanh(residual / math.sqrt(max(scale, typical)))
        sign, step = math.copysign(1, residual), abs(residual) / math.sqrt(level)
        run = max(max(runs[i] * sign, 0.0) + min(step, _LARGEST_STEP) - _ALLOWANCE, 0.0)
        # After a longer run, the filter itself takes the sensor's level to have shifted.
        share = min(max(run - _BIASED_RUN, 0.0), 1.0) if run < _SHIFTED_RUN else 0.0
        runs[i], bias[i] = sign * run, share * residual / math.sqrt(precision[k])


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
