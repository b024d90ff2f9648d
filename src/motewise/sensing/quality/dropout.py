"""Dropouts: a false value that a sensor sends for a moment, when it could not read its probe.

The value is zero. It is false if the readings on both sides all lie many of the sensor's usual
moves away, so a sensor that reports whole degrees may read 0 between two of 1. A sensor that also
rests at zero for long, as a machine does, has no dropouts.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.quality.fault import LEAST_READINGS, LEAST_RUN, Fault, resolution_of, runs

MOVES, USUAL_MOVE = 3.0, 0.95
"""A dropout is so many times this quantile of the sensor's other moves, and its resolution."""

APART = 0.25
"""It also lies this share of their range outside the sensor's readings nearby."""

AROUND = 24
"""The readings on each side that are nearby."""


def find_dropouts(values: Floats) -> Iterator[Fault]:
    for sensor in np.flatnonzero((values == 0).any(axis=1)).tolist():
        readings = values[sensor, at := np.flatnonzero(np.isfinite(values[sensor]))]
        spans, moves = runs(readings == 0), np.abs(np.diff(readings[readings != 0]))
        if len(moves) < LEAST_READINGS or np.diff(spans).max() >= LEAST_RUN or not moves.any():
            continue
        least = MOVES * max(np.quantile(moves, USUAL_MOVE), resolution_of(moves))
        for start, stop in spans:
            near = np.abs(readings[max(start - AROUND, 0) : stop + AROUND])
            if near[near > 0].min() > max(least, APART * np.ptp(near[near > 0])):
                yield Fault(sensor, "dropout", at[start], at[stop - 1] + 1, 0.0)
