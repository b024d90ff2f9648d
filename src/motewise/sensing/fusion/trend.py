"""How a patch has moved over the last few dozen steps, which one round's residuals miss."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.trend


class Trend(NamedTuple):
    """Exponential means (n) of each sensor's departure x from its fitted cycles."""

    level: Floats
    """Of x. It shows a drift."""
    swing: Floats
    """Of (x - level)^2. It shows a spell that is rougher than the history."""

    def after(self, departures: Floats, steps: float) -> "Trend":
        share, change = -math.expm1(-steps / _RULES.steps), departures - self.level
        return Trend(self.level + share * change, self.swing + share * (change**2 - self.swing))

    def forecast_margin(self, model: Model, steps: float) -> Floats:
        """(n): the least half-width of an interval so many steps after the last reading.

        A calm spell says little of the time after it, so this holds 95% of the history's changes
        over that horizon, and more if the history had room for few. It also grows by as much as the
        swings pass the model's: C r / (r + 1 / T) for a layer of variance C and rate r.
        """
        lags = np.log2([steps, _RULES.steps])
        usual, usual_swing = np.interp(lags, range(len(model.horizons)), model.horizons)
        swing = self.swing / (model.rates / (model.rates + 1 / _RULES.steps) @ model.variances[:-1])
        excess = np.maximum(_RULES.swing_margin * (swing + swing.mean()) / 2 - usual_swing, 0)
        factor = usual * (1 + steps / max(model.rounds, steps)) + excess
        variance = factor * ((1 - model.decay(steps) ** 2) @ model.variances)
        return np.asarray(2 * np.sqrt(variance * (1 - 1 / steps)))
