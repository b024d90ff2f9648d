"""How a patch's noise and intervals follow its recent residuals. The filter itself is fixed.

A memory is the share of an old value that outlasts one update, and a prior's weight is in readings.
A pair gives the least and the greatest.
"""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.gating import FIRST_WIDTH, SHIFTED_RUN, Screening
from motewise.sensing.fusion.model import TREND_STEPS, Model

_MEMORY = 0.9  # of the patch's volatility
_LARGEST_MISFIT = 20.0  # of one round, as a factor on the volatility
_SUDDEN_READINGS = 30.0  # with many more, one round sets the volatility
_VOLATILITIES, _NOISE_SCALES = (1e-4, 1e12), (0.2, 10.0)
_SENSOR_MEMORY = 0.85  # of a sensor's volatility, at each of its readings
_SENSOR_FADE = 0.98  # the power that takes it toward 1 in each round
_LARGEST_SQUARE = 15.0  # of a residual, for that volatility
_SENSOR_POWER = 0.15  # of that volatility, which scales the sensor's noise
_CORRECTION_MEMORY = 0.95
_CORRECTION_SHARE = 0.25  # of the corrections' covariance, added to the noise
_PERSISTENCE_MEMORY, _PERSISTENCE_PRIOR, _PERSISTENCES = 0.98, 10.0, (-1.0, 6.0)
_PERSISTENCE_POWERS = np.array([0.5, 0.5, 0.0, -0.5])  # slow, middle, fast, white
_WIDTHS, _WIDTH_PRIOR = (1.9, 3.0), 15.0  # deviations in half a 95% interval
_MISS_RATE = 0.04  # that the width is steered to
_WIDTH_RATE = 0.3  # deviations that it moves if every reading misses
_LARGEST_STEP = 2.0  # deviations that one residual adds to a run of one sign
_RUN_ALLOWANCE = 0.5  # deviations that are taken off the run again
_BIASED_RUN = 1.2  # the run past which an interval takes in the sensor's last error
_SWING_MARGIN = 1.5  # on the swings, whose mean lags a rough spell


class Residuals(NamedTuple):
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
    recent: Residuals

    @classmethod
    def neutral(cls, count: int) -> "Adaptation":
        recent = Residuals(np.ones(count), *np.zeros((3, count)))
        return cls(1.0, 0.0, FIRST_WIDTH, np.zeros((count, count)), recent)

    @property
    def noise_scale(self) -> float:
        """The part of the volatility that scales Q and R."""
        return _clip(math.sqrt(self.volatility), *_NOISE_SCALES)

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
        share = _CORRECTION_SHARE * min(steps, 1) / (tilt @ model.local_shares)
        gains, noise = self.recent.volatility**_SENSOR_POWER, np.empty(model.layers.shape)
        shares = share * tilt * model.local_shares
        _mix_noise(model.layers, model.row_means, weights, gains, self.corrections, shares, noise)
        return noise

    def residuals_after(self, seen: Screening) -> Residuals:
        """Each sensor's recent residuals, with those of a round."""
        volatility, signs, runs, bias = self.recent
        recent = Residuals(volatility**_SENSOR_FADE, signs.copy(), runs.copy(), bias.copy())
        told, _, _, precision, residuals = seen.innovation
        _follow(told, residuals, precision, seen.scale, seen.typical, seen.level, *recent)
        return recent

    def after(
        self, seen: Screening, recent: Residuals, misfit: float, correction: Floats
    ) -> "Adaptation":
        """After a round with these readings.

        `misfit` is the mean squared whitened innovation, and `correction` (n) how far the update
        moved each estimate.
        """
        told, count, scale = seen.told, len(seen.told), seen.scale
        gradual = _MEMORY + (1 - _MEMORY) * min(misfit / scale, _LARGEST_MISFIT)
        sudden = min(misfit, seen.typical) / scale / (1 + _SUDDEN_READINGS / count)
        volatility = _clip(self.volatility * max(gradual, sudden), *_VOLATILITIES)

        repeated = float(recent.signs[told] @ self.recent.signs[told])
        persistence = _PERSISTENCE_MEMORY * self.persistence
        persistence += repeated / (count + _PERSISTENCE_PRIOR)

        margin = self.width * math.sqrt(scale)
        misses = sum(abs(residual) > margin for residual in seen.innovation.residuals.tolist())
        surplus = (misses - _MISS_RATE * count) / (count + _WIDTH_PRIOR)
        width = _clip(self.width + _WIDTH_RATE * surplus, *_WIDTHS)

        local = correction - correction.mean()
        weight = (1 - _CORRECTION_MEMORY) * self.noise_scale / volatility
        corrections = (weight * local)[:, None] * local + _CORRECTION_MEMORY * self.corrections
        persistence = _clip(persistence, *_PERSISTENCES)
        return Adaptation(volatility, persistence, width, corrections, recent)


class Trend(NamedTuple):
    """Exponential means (n) of each sensor's departure x from its fitted cycles."""

    level: Floats
    """Of x. It shows a drift."""
    swing: Floats
    """Of (x - level)^2. It shows a spell that is rougher than the history."""

    def after(self, departures: Floats, steps: float) -> "Trend":
        share, change = -math.expm1(-steps / TREND_STEPS), departures - self.level
        return Trend(self.level + share * change, self.swing + share * (change**2 - self.swing))

    def forecast_margin(self, model: Model, steps: float) -> Floats:
        """(n): the least half-width of an interval so many steps after the last reading.

        A calm spell says little of the time after it, so this holds 95% of the history's changes
        over that horizon, and more if the history had room for few. It also grows by as much as the
        swings pass the model's: C r / (r + 1 / T) for a layer of variance C and rate r.
        """
        lags = np.log2([steps, TREND_STEPS])
        usual, usual_swing = np.interp(lags, range(len(model.horizons)), model.horizons)
        swing = self.swing / (model.rates / (model.rates + 1 / TREND_STEPS) @ model.variances[:-1])
        excess = np.maximum(_SWING_MARGIN * (swing + swing.mean()) / 2 - usual_swing, 0)
        factor = usual * (1 + steps / max(model.rounds, steps)) + excess
        variance = factor * ((1 - model.decay(steps) ** 2) @ model.variances)
        return np.asarray(2 * np.sqrt(variance * (1 - 1 / steps)))


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel(allocates=False)
def _follow(
    told: Ints, residuals: Floats, precision: Floats, scale: float, typical: float, level: float,
    volatility: Floats, signs: Floats, runs: Floats, bias: Floats,
) -> None:  # fmt: skip
    """Take the residuals of the sensors `told` into the four arrays of their `Residuals`."""
    for k in range(len(told)):
        i, residual = told[k], residuals[k]
        square = residual * residual / scale * volatility[i] ** (2 * _SENSOR_POWER - 1)
        volatility[i] *= _SENSOR_MEMORY + (1 - _SENSOR_MEMORY) * min(square, _LARGEST_SQUARE)
        signs[i] = math.tanh(residual / math.sqrt(max(scale, typical)))
        sign, step = math.copysign(1, residual), abs(residual) / math.sqrt(level)
        run = max(max(runs[i] * sign, 0.0) + min(step, _LARGEST_STEP) - _RUN_ALLOWANCE, 0.0)
        # After a longer run, the filter itself takes the sensor's level to have shifted.
        share = min(max(run - _BIASED_RUN, 0.0), 1.0) if run < SHIFTED_RUN else 0.0
        runs[i], bias[i] = sign * run, share * residual / math.sqrt(precision[k])


@kernel(allocates=False)
def _mix_noise(
    layers: Floats, means: Floats, weights: Floats, gains: Floats, corrections: Floats,
    shares: Floats, noise: Floats,
) -> None:  # fmt: skip
    """weight A C A' + share corrections, for A = diag(gains) + (1 - gains) 1' / n."""
    count = len(gains)
    for layer in range(4):
        mean, weight, share = means[layer], weights[layer], shares[layer]
        middle = mean.mean()
        for i in range(count):
            gain, rest, row, source = gains[i], 1 - gains[i], noise[layer, i], layers[layer, i]
            lead, extra = gain * mean[i] + rest * middle, corrections[i]
            for j in range(count):
                scaled = gains[j] * (gain * source[j] + rest * mean[j]) + lead * (1 - gains[j])
                row[j] = weight * scaled + share * extra[j]
