"""When an alert is raised, and when it ends. Limits are arrays, infinite where there is none."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints

RAISE_ABOVE, CALM_BELOW = 2 / 3, 1 / 4
"""Probabilities of being outside the limits. Between them, an alert stays as it is."""

CALM_ROUNDS = 4
"""An alert ends after this many calm rounds in a row, if no reading ends it sooner."""

_MARGIN_OF_LIMIT, _MARGIN_OF_RANGE = 0.02, 0.1
"""A reading ends an alert if it is inside by the smaller of these shares."""

_NORMAL_95 = 1.96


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


def probability_outside(summary: Floats, readings: Floats, low: Floats, high: Floats) -> Floats:
    """The probability that each value is below `low` or above `high`.

    A reading settles it. Otherwise each side of the estimate in `summary` (mean, low and high at
    95%) is half of a normal distribution:

        P = Phi((low - mean) / sigma) + Phi((mean - high) / sigma)

    where sigma is that of the side on which the limit lies.
    """
    from scipy.special import ndtr

    mean, lowest, highest = np.where(np.isfinite(readings), readings, summary)
    probability = np.zeros(len(mean))
    for limit, sign in ((low, 1), (high, -1)):
        sigma = np.where(limit < mean, mean - lowest, highest - mean) / _NORMAL_95
        beyond = sign * (limit - mean)
        certain = np.where(beyond > 0, np.inf, -np.inf)
        probability += ndtr(np.divide(beyond, sigma, out=certain, where=sigma > 0))
    return np.minimum(probability, 1)


def alerts_from_readings(values: Floats, low: Floats, high: Floats) -> Bools:
    """The alerts (rounds, n) of a receiver that believes `values`; NaN changes nothing."""
    state, active = AlertState.none(values.shape[1]), np.empty(values.shape, bool)
    outside = np.where(np.isnan(values), np.nan, (values < low) | (values > high))
    for index, row in enumerate(values):
        state = state.after(outside[index], row, low, high)
        active[index] = state.active
    return active


def _plainly_inside(readings: Floats, low: Floats, high: Floats) -> Bools:
    inside = np.isfinite(readings)
    for limit, depth in ((low, readings - low), (high, high - readings)):
        # A limit of zero has no size to take a share of.
        size = np.where(limit == 0, np.inf, np.abs(limit))
        inside &= depth >= np.minimum(_MARGIN_OF_LIMIT * size, _MARGIN_OF_RANGE * (high - low))
    return inside
