"""Sensors that slowly leave the others, and sensors that are mostly noise."""

import math

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion.faults.extremes import MEDIAN_SIZE
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.drift


def slow_mean(before: Floats, departures: Floats, steps: float) -> Floats:
    """The exponential mean of the sensors' `departures` from their fitted cycles."""
    return departures + (before - departures) * math.exp(-steps / _RULES.steps)


def drifting(model: Model, slow: Floats) -> Bools:
    """The sensors whose `slow_mean` is far from what the others' imply.

    With V the covariance that the model gives those means, and W its inverse, sensor i departs by
    (W slow)_i / W_ii, which has variance 1 / W_ii. The worst is named and dropped, and so on.
    """
    named = np.zeros(len(slow), bool)
    if model.rounds < _RULES.fewest_rounds or len(slow) < 3:
        return named
    precision = model.slow_precision
    usual = precision.diagonal() ** -0.5
    # If most sensors depart, the field has changed and they have not.
    typical = max(np.median(np.abs(precision @ slow) * usual) / MEDIAN_SIZE, 1)
    # A drift that began before the fit has been learnt as that sensor's own wandering.
    most, least = _RULES.most_usual * np.median(usual), _RULES.least_size * model.deviations
    for _ in range(len(slow) // 3):
        weights = np.where(named, np.inf, precision.diagonal())
        size = np.abs(precision @ slow) / weights
        scores = (size > least) * size / np.clip(weights**-0.5, 1e-150, most)
        if scores[worst := scores.argmax()] < _RULES.deviations * typical:
            break
        named[worst], row = True, precision[worst]
        precision = precision - np.outer(row, row / row[worst])
    return named


def erratic(model: Model) -> Bools:
    """The sensors whose changes dwarf the others', or are far larger and mostly white noise."""
    white = model.layers[3].diagonal()
    steps = (1 - model.decay(1) ** 2) @ np.einsum("lii->li", model.layers)
    usual = np.median(steps)
    noisy = (white > _RULES.erratic_noise**2 * usual) & (white > steps / 2)
    # Beside sensors that hardly move at all, any other would seem erratic.
    return np.asarray(
        (noisy | (steps > _RULES.erratic_step**2 * usual)) & (usual > steps.max() * 1e-8)
    )
