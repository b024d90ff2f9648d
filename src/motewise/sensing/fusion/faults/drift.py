"""Sensors that slowly leave the others, and sensors that are mostly noise."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion.faults.extremes import MEDIAN_SIZE
from motewise.sensing.fusion.kalman import WHITE
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.tuning import TUNING
from motewise.sensing.fusion.warp import slope_at_warped, unwarp

_RULES = TUNING.drift
_FEWEST_SENSORS = 3


def drifting(model: Model, level: Floats, now: Floats) -> Bools:
    """The drifting sensors, by their departures from the cycles: as a slow `level`, and `now`."""
    if len(level) < _FEWEST_SENSORS:
        return np.zeros(len(level), bool)
    named = _left_its_origin(model, level) & _left_its_origin(model, now)
    if model.rounds >= _RULES.fewest_rounds:
        named |= _left_the_model(model, level)
    # If all the sensors of a room have moved, it is the room that has changed.
    rooms = model.layout.floors
    sizes = np.bincount(rooms)
    return np.asarray(named & ((np.bincount(rooms, named) < sizes) | (sizes == 1))[rooms])


def _left_the_model(model: Model, level: Floats) -> Bools:
    """The sensors whose level is far from what the others' imply.

    With W the inverse of the covariance that the model gives the levels, sensor i departs by
    (W level)_i / W_ii, which has variance 1 / W_ii. The worst is named and dropped, and so on.
    """
    named, precision = np.zeros(len(level), bool), model.level_precision
    # A drift that began before the fit has been learnt as that sensor's own wandering.
    most = _RULES.most_usual * np.median(precision.diagonal() ** -0.5)
    deviation = model.origin.deviation / slope_at_warped(model.cycle[0], model.curvature)
    for _ in range(len(level) // _FEWEST_SENSORS):
        weights = np.where(named, np.inf, precision.diagonal())
        size = np.abs(precision @ level) / weights
        scores = size / np.clip(weights**-0.5, 1e-150, most)
        scores *= size > _RULES.least_size * deviation
        if scores[worst := scores.argmax()] < _RULES.deviations:
            break
        row, others = precision[worst], ~named & (np.arange(len(level)) != worst)
        precision = precision - np.outer(row, row / row[worst])
        # If the others depart too without it, the field has changed and it has not.
        rest = np.abs(precision @ level)[others] / np.sqrt(precision.diagonal()[others])
        if scores[worst] < _RULES.deviations * np.median(rest) / MEDIAN_SIZE:
            break
        named[worst] = True
    return named


def _left_its_origin(model: Model, departures: Floats) -> Bools:
    """The sensors that have moved far more than the others since the first rounds of the fit.

    This needs no model, so it finds a drift that a fit has taken for the sensor's nature.
    """
    origin, scatter, deviation = model.origin
    known = np.isfinite(moved := unwarp(model.cycle[0] + departures, model.curvature) - origin)
    if known.sum() < _FEWEST_SENSORS:
        return np.zeros(len(moved), bool)
    size = np.abs(moved - np.median(moved[known]))
    usual = _RULES.origin_deviations * np.maximum(np.median(size[known]) / MEDIAN_SIZE, scatter)
    return np.asarray(size > np.maximum(usual, _RULES.origin_size * np.median(deviation)))


def erratic(model: Model) -> Bools:
    """The sensors whose changes dwarf the others', or are far larger and mostly white noise."""
    white, steps = model.variances[WHITE], (1 - model.decay(1) ** 2) @ model.variances
    usual = np.median(steps)
    noisy = (white > _RULES.erratic_noise**2 * usual) & (white > steps / 2)
    # Beside sensors that hardly move at all, any other would seem erratic.
    return np.asarray(
        (noisy | (steps > _RULES.erratic_step**2 * usual)) & (usual > steps.max() * 1e-8)
    )
