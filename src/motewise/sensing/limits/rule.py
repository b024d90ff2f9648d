"""When an alert is raised, and when it ends. Limits are arrays, infinite where there is none."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.limits.estimates import alerts_from_readings as alerts_from_readings

RAISE_ABOVE, CALM_BELOW = 2 / 3, 1 / 4
"""Probabilities of being outside the limits. Between them, an alert stays as it is."""

CALM_ROUNDS = 4
"""An alert ends after this many calm rounds in a row, if no reading ends it sooner."""

_MARGIN_OF_LIMIT, _MARGIN_OF_RANGE = 0.02, 0.1
"""A reading ends an alert if it is inside by the smaller of these shares."""


class AlertState(NamedTuple):
    """One entry a sensor."""

    active: Bools
    calm_rounds: Ints

    @classmethod
    def none(cls, sensors: int) -> "AlertState":
        return cls(np.zeros(sensors, bool), np.zeros(sensors, np.int64))

    def after(
        self, probability: Floats, readings: Floats, low: Floats, high: Floats
    ) -> "AlertState":
        """The state after a round with these `readings`, which are NaN where there is none."""
        calm_rounds = np.where(probability < CALM_BELOW, self.calm_rounds + 1, 0)
        ended = (calm_rounds >= CALM_ROUNDS) | _plainly_inside(readings, low, high)
        active = (probability > RAISE_ABOVE) | (self.active & ~ended)
        return AlertState(active & (np.isfinite(low) | np.isfinite(high)), calm_rounds)


def _plainly_inside(readings: Floats, low: Floats, high: Floats) -> Bools:
    inside = np.isfinite(readings)
    for limit, depth in ((low, readings - low), (high, high - readings)):
        # A limit of zero has no size to take a share of.
        size = np.where(limit == 0, np.inf, np.abs(limit))
        inside &= depth >= np.minimum(_MARGIN_OF_LIMIT * size, _MARGIN_OF_RANGE * (high - low))
    return inside
