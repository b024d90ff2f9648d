"""Spikes and outliers: single readings that nothing else bears out.

A *spike* is one or two readings far from the median of the five around them. It must pass the
jumps that other sensors make, and dwarf the sensor's own moves at that time. If two of the most
alike sensors jump with it, it is an event and no fault. Nor are jumps that keep to a timetable, as
defrosts do.

An *outlier* is a reading far outside what most sensors read, unless the nearest sensor agrees. That
takes no series, so it serves a center's very first round. A model learns from neither.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.ndimage import median_filter

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.quality.dropout import find_dropouts
from motewise.sensing.quality.fault import (
    LEAST_MOVE,
    LEAST_READINGS,
    LEAST_RUN,
    MEDIAN_SIZE,
    PEER_FACTOR,
    Fault,
    Likeness,
    nth_worst,
    quantile,
    recur,
    runs,
)
from motewise.sensing.quality.noise import departures
from motewise.sensing.quality.offset import FEWEST, own_levels, usual_range
from motewise.sensing.series import interpolate

DEVIATIONS = (1, 5)
"""Of the sensor's own readings: no smaller jump is a spike, and no larger one is usual."""

ROUGHNESS, AROUND = 5, 12
"""A spike is this many times the sensor's usual move within so many rounds."""

ECHO, WITNESSES = 0.3, 3
"""It is an event if two of the three most alike sensors show this share of it."""

FENCE, AGREEMENT = 4.0, 5.0
"""An outlier lies this many ranges beyond what most sensors read, unless the nearest sensor's
excess is within this factor of its own."""

LONE_FENCE, LONE_ROUNDS = 3.0, 24
"""The same fence for departures from the round's median, given so many rounds."""

LASTING = 6.0
"""Deviations of those departures, past which a history's last readings are not yet usual."""


class Placed(Protocol):
    """Where the sensors stand."""

    @property
    def floors(self) -> Ints: ...

    def stacked(self) -> Floats: ...


def find_spikes(values: Floats, resolution: Floats, times: Floats) -> Iterator[Fault]:
    jumps = np.zeros_like(values)
    for row, jump in zip(values, jumps, strict=True):
        if (seen := np.isfinite(row)).sum() >= LEAST_READINGS:
            jump[seen] = row[seen] - median_filter(row[seen], 5, mode="mirror")
            jump[seen.argmax()] *= seen[0]  # a newcomer may still be in its installer's hand
    level, sizes = interpolate(values - jumps), np.abs(jumps)
    deviation, likeness = level.std(axis=1), Likeness(level)
    least = np.clip(PEER_FACTOR * np.median(nth_worst(sizes)), *np.outer(DEVIATIONS, deviation))
    far = sizes > np.maximum(least, LEAST_MOVE * resolution)[:, None]
    for sensor in np.flatnonzero(far.any(axis=1)).tolist():
        if recur(times[runs(sizes[sensor] > sizes[sensor].max() / 2)[:, 0]]):
            continue
        alike = likeness.ranked(sensor)[:WITNESSES]
        for at in np.flatnonzero(far[sensor]).tolist():
            size, around = jumps[sensor, at], values[sensor, max(at - AROUND, 0) : at + AROUND + 1]
            steps = np.abs(np.diff(around[np.isfinite(around)]))
            usual = np.quantile(steps, 0.6) if len(steps) >= LEAST_RUN else deviation[sensor]
            echoes = (jumps[alike, max(at - 1, 0) : at + 2] / size > ECHO).any(axis=1).sum()
            if abs(size) > ROUGHNESS * usual and echoes < 2:
                yield Fault(sensor, "spike", at, at + 1, size)


def outliers(layout: Placed, rounds: Floats) -> Bools:
    """The readings (rounds, sensors) that a model must not learn from."""

    def past_fence(levels: Floats, usual: Floats, fence: float) -> Bools:
        """Which `levels`, the readings less some level, are far outside the range of `usual`."""
        (low, high), seen = usual_range(usual), np.isfinite(levels)
        if not high > low:
            # A flat field gives no scale, so only a lone dissenter in a single round is set aside.
            differs = np.abs(levels - low) > 0
            return np.asarray(differs & (len(levels) == differs.sum() == 1))
        excess = (levels - levels.clip(low, high)) / (high - low)
        wild: Bools = np.abs(excess) > fence * (1 + (2 * FEWEST / seen.sum()) ** 3)
        for sensor in np.flatnonzero(wild.any(axis=0)):
            places, others = (
                layout.stacked(),
                np.setdiff1d(np.flatnonzero(seen.any(axis=0)), sensor),
            )
            near = others[np.linalg.norm(places[others] - places[sensor], axis=1).argmin()]
            rows = np.flatnonzero(wild[:, sensor])
            ratio = excess[rows, near] / excess[rows, sensor]
            # Two sensors that fail alike give the very same value, which a real event does not.
            same = rounds[rows, near] == rounds[rows, sensor]
            wild[rows, sensor] = same | ~((ratio > 1 / AGREEMENT) & (ratio < AGREEMENT))
        return wild

    level = rounds - own_levels(layout.floors, rounds)
    wild = past_fence(level, level, FENCE)
    if len(rounds) < LONE_ROUNDS:
        return wild
    # A lone step may hide within the field's own range, but not beside the round's median.
    apart = departures(np.where(wild, np.nan, rounds))
    before, middle, after = apart[:-2], apart[1:-1], apart[2:]
    smooth = np.fmin(np.fmax(middle, np.minimum(before, after)), np.maximum(before, after))
    wild |= past_fence(apart, smooth + 0 * middle, LONE_FENCE)
    own = quantile(np.abs(apart).T) / MEDIAN_SIZE
    far = np.abs(apart) > LASTING * np.maximum(own, quantile(own) or np.inf)
    wild |= far & np.logical_and.accumulate((far | np.isnan(apart))[::-1])[::-1]
    for fault in find_dropouts(rounds.T):
        wild[fault.start : fault.stop, fault.sensor] = True
    return wild
