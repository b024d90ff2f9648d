"""When an estimate warns of a limit. Limits are arrays, infinite where there is none."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.limits.watch import FRESH, alerting, follow

RAISE_ABOVE, CALM_BELOW = 2 / 3, 1 / 4
"""Probabilities of being outside the limits. Between them, a warning stays as it is."""

CALM_ROUNDS = 4
"""A warning ends after this many calm rounds in a row, if no reading ends it sooner."""

_NORMAL_95 = 1.96


class Warnings(NamedTuple):
    """The warnings that rest on estimates alone, with one entry a sensor."""

    active: Bools
    calm_rounds: Ints

    @classmethod
    def none(cls, sensors: int) -> "Warnings":
        return cls(np.zeros(sensors, bool), np.zeros(sensors, np.int64))

    def after(self, probability: Floats, allowed: Bools) -> "Warnings":
        """The state after a round, in which only the sensors `allowed` may be warned of."""
        calm_rounds = np.where(probability < CALM_BELOW, self.calm_rounds + 1, 0)
        active = (probability > RAISE_ABOVE) | (self.active & (calm_rounds < CALM_ROUNDS))
        return Warnings(active & allowed, calm_rounds)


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
    standing, active = np.tile(FRESH, (values.shape[1], 1)), np.empty(values.shape, bool)
    rules = np.array([low, high, np.zeros(len(low))])
    for index, row in enumerate(values):
        read = np.flatnonzero(np.isfinite(row))
        follow(standing, rules, read, np.full(len(read), float(index)), row[read].astype(float))
        active[index] = alerting(standing, rules[2], index)
    return active
