"""Steps: a sensor's level changes from one reading to the next, and the others' does not.

The jump must dwarf the sensor's own other moves and the typical sensor's. It must then last. If it
is undone as suddenly, it was an event. A smaller step shows only against what the other sensors
imply, so the search in `drift` finds those.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.quality.fault import (
    LEAST_MOVE,
    LEAST_RUN,
    PEER_FACTOR,
    Fault,
    nth_worst,
    quantile,
)
from motewise.sensing.series import TINY, changes, interpolate

LEAST_SIZE = 0.75
"""In deviations of the sensor's own readings."""

WINDOWS = 10
"""A step lasts if half of it remains, comparing a tenth of the history on each side."""


def find_steps(values: Floats, resolution: Floats) -> Iterator[Fault]:
    joined, (count, rounds) = interpolate(values), values.shape
    moves = changes(joined) * (read := np.isfinite(values))
    moves -= quantile(moves.T) * (count > 2) * read
    worst, window = nth_worst(np.abs(moves)), max(rounds // WINDOWS, LEAST_RUN)
    usual = PEER_FACTOR * np.maximum(worst, np.median(worst))
    least = np.max([usual, LEAST_SIZE * joined.std(axis=1), LEAST_MOVE * resolution], axis=0)
    far = np.abs(moves) > least[:, None] + TINY
    level = quantile(joined.T) * (count > 2)
    for sensor in np.flatnonzero(far.any(axis=1)).tolist():
        times, apart = np.flatnonzero(far[sensor]).tolist(), values[sensor] - level
        sizes = moves[sensor, times]
        if len(times) == 2 and abs(sizes.sum()) < abs(sizes[0]) / 2:
            yield Fault(sensor, "event", times[0], times[1], sizes[0])
            continue
        for at, size in zip(times, sizes, strict=True):
            rise = quantile(apart[at:][:window]) - quantile(apart[:at][-window:])
            if (
                rise / size > 0.5
                and min(map(np.sum, np.split(np.isfinite(apart), [at]))) >= LEAST_RUN
            ):
                yield Fault(sensor, "step", at, rounds, size)
