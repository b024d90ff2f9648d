"""How a patch's noise and intervals follow its recent residuals. The filter itself is fixed.

A memory is the share of an old value that outlasts one update, and a prior's weight is in readings.
A pair gives the least and the greatest.
"""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.gating import FIRST_WIDTH, SHIFTED_RUN, Screening
from motewise.sensing.fusion.model import TREND_STEPS, Model

_MEMORY = 0.9  # of the patch's volatility
_LARGEST_MISFIT = 20.0  # of one round, as a factor on the volatility
_SUDDEN_READINGS = 30.0  # with many more, one round sets the volatility
_VOLATILITIES, _NOISE_SCALES = (1e-4, 1e12), (0.2, 10.0)
_CORRECTION_MEMORY = 0.95
_CORRECTION_SHARE = 0.25  # of the corrections' covariance, added to the noise
_WIDTHS, _WIDTH_PRIOR = (1.9, 3.0), 15.0  # deviations in half a 95% interval
_MISS_RATE = 0.04  # that the width is steered to
_WIDTH_RATE = 0.3  # deviations that it moves if every reading misses
_LARGEST_STEP = 2.0  # deviations that one residual adds to a run of one sign
_RUN_ALLOWANCE = 0.5  # deviations that are taken off the run again
_BIASED_RUN = 1.2  # the run past which an interval takes in the sensor's last error
_SWING_MARGIN = 1.5  # on the swings, whose mean lags a rough spell


class Adaptation(NamedTuple):
    """How the field has behaved of late, beside what the model expects."""

    volatility: float
    """The variance of recent innovations over the model's."""
    width: float
    """Half a 95% interval, in standard deviations."""
    corrections: Floats
    """(n, n): the covariance of the filter's recent corrections, less their common part."""
    runs: Floats
    """(n): the sum of each sensor's residuals since they last changed sign: Page's CUSUM."""
    bias: Floats
    """(n): the error that it is expected to show again, as its residuals share a sign."""

    @classmethod
    def neutral(cls, count: int) -> "Adaptation":
        return cls(1.0, FIRST_WIDTH, np.zeros((count, count)), *np.zeros((2, count)))

    @property
    def noise_scale(self) -> float:
        """The part of the volatility that scales Q and R."""
        return _clip(math.sqrt(self.volatility), *_NOISE_SCALES)

    @property
    def variance_scale(self) -> float:
        """The rest, which scales the variances that the filter reports."""
        return self.volatility / self.noise_scale

    def noise(self, model: Model, decay: Floats, steps: float) -> Floats:
        """Q's blocks and R (4, n, n): noise_scale (1 - a^2) C + a share of `corrections`."""
        noise = (self.noise_scale * (1 - decay * decay))[:, None, None] * model.layers
        shares = _CORRECTION_SHARE * min(steps, 1) * model.local_shares
        noise += shares[:, None, None] * self.corrections
        return noise

    def with_residuals(self, seen: Screening) -> "Adaptation":
        """With the `runs` and `bias` that a round's residuals leave."""
        told, _, _, precision, residuals = seen.innovation
        signs, runs, bias = np.sign(residuals), self.runs.copy(), self.bias.copy()
        steps = np.minimum(np.abs(residuals) / math.sqrt(seen.level), _LARGEST_STEP)
        run = np.maximum(np.maximum(runs[told] * signs, 0) + steps - _RUN_ALLOWANCE, 0)
        # After a longer run, the filter itself takes the sensor's level to have shifted.
        share = np.minimum(np.maximum(run - _BIASED_RUN, 0), run < SHIFTED_RUN)
        runs[told], bias[told] = signs * run, share * residuals / np.sqrt(precision)
        return Adaptation(*self[:3], runs, bias)

    def after(self, seen: Screening, misfit: float, correction: Floats) -> "Adaptation":
        """After a round with these readings.

        `misfit` is the mean squared whitened innovation, and `correction` (n) how far the update
        moved each estimate.
        """
        count, scale = len(seen.told), seen.scale
        gradual = _MEMORY + (1 - _MEMORY) * min(misfit / scale, _LARGEST_MISFIT)
        sudden = min(misfit, seen.typical) / scale / (1 + _SUDDEN_READINGS / count)
        volatility = _clip(self.volatility * max(gradual, sudden), *_VOLATILITIES)

        margin = self.width * math.sqrt(scale)
        misses = sum(abs(residual) > margin for residual in seen.innovation.residuals.tolist())
        surplus = (misses - _MISS_RATE * count) / (count + _WIDTH_PRIOR)
        width = _clip(self.width + _WIDTH_RATE * surplus, *_WIDTHS)

        local = correction - correction.mean()
        weight = (1 - _CORRECTION_MEMORY) * self.noise_scale / volatility
        corrections = (weight * local)[:, None] * local + _CORRECTION_MEMORY * self.corrections
        return Adaptation(volatility, width, corrections, self.runs, self.bias)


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
