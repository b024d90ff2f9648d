"""Noise: a sensor that jitters far more than it otherwise does, or than the others do.

Jitter is the median size of the second differences in a block of rounds. A stretch is noisy if most
of its blocks jitter several times as much as is usual for the sensor, while the network stays calm.
Its moves must also turn as often as white noise does, which a lively field's do not.

A sensor that was noisy all along has no calm time to compare with. Its departures from the network
change many times as fast as the typical sensor's, and by more than their own size. A fridge's
cycles do that too, so it must also read at the others' level, or jitter far beyond their range.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from motewise._runtime.arrays import Floats
from motewise.sensing.quality.fault import (
    LEAST_RUN,
    MEDIAN_SIZE,
    Fault,
    moves_of,
    quantile,
)
from motewise.sensing.quality.offset import usual_range
from motewise.sensing.series import TINY, in_blocks

BLOCK, MOST_BLOCKS, LEAST_BLOCKS = 8, 200, 3
"""The fewest rounds in a block, the most blocks in a history, and the fewest that are noisy."""

RATIO, LIFELONG_RATIO = 3.0, 5.0
"""Of a noisy stretch to the sensor's usual jitter, and of lifelong noise to the others'."""

LEAST_SIZE = 0.15
"""In deviations of the sensor's readings. Noise of less than twice that is doubtful."""

CALM = 1.5
"""How much calmer than usual a sensor's calmest spell is."""

WHITE = -0.18
"""The signs of successive changes correlate at -1/3 in white noise, and above 0 in a field."""


def find_noise(values: Floats, resolution: Floats) -> Iterator[Fault]:
    count, rounds = values.shape
    width, lifelong = max(BLOCK, rounds // MOST_BLOCKS), erratic(values.T)
    if rounds < 2 * LEAST_BLOCKS * width:
        return
    # Second differences of white noise are the square root of 6 times as large.
    kinks = moves_of(moves := moves_of(values))
    jitter = quantile(in_blocks(np.abs(np.roll(kinks, -1, 1)), width)) / 6**0.5 / MEDIAN_SIZE
    levels = np.log(np.maximum(jitter, resolution[:, None] / 2 + TINY))
    usual = quantile(levels, 0.3)
    # Noise that began early hides the sensor's usual level, which then shows in its calmest spell.
    calmest = median_filter(np.nan_to_num(levels, nan=np.inf), (1, 2 * LEAST_BLOCKS - 1)).min(
        axis=1
    )
    usual = np.minimum(usual, np.maximum(calmest + np.log(CALM), quantile(usual)))
    # A lively hour for the whole network excuses each sensor.
    common = np.maximum(quantile(levels.T - quantile(levels)), 0) * (count > 2)
    for sensor, excess in enumerate((levels - usual[:, None] - common) / np.log(RATIO)):
        # The noisiest stretch is the one over which the excess, less an allowance, sums highest.
        totals = np.append(0, np.nancumsum(excess - 0.75))
        last = int(np.argmax(totals - np.minimum.accumulate(totals)))
        first = int(np.argmin(totals[: last + 1]))
        if np.sum(excess[first:last] > 1) >= max(LEAST_BLOCKS, (last - first) / 2):
            start, stop = first * width, min(last * width, rounds)
            size = float(np.exp(quantile(levels[sensor, first:last])))
            turns = np.sign(moves[sensor] * (moves[sensor] - kinks[sensor]))[start:stop]
            least = LEAST_SIZE * np.nanstd(values[sensor])
            if np.nanmean(turns) < WHITE and size > least:
                yield Fault(sensor, "noise", start, stop, size, size < 2 * least)
        elif lifelong[sensor]:
            yield Fault(sensor, "noise", 0, rounds, lifelong[sensor])


def erratic(rounds: Floats) -> Floats:
    """`lone_noise`, without the sensors that are merely in another kind of place."""
    if not (noise := lone_noise(rounds)).any():
        return noise
    level, (low, high) = quantile(rounds.T), usual_range(rounds)
    return np.where((low < level) & (level < high) | (noise > high - low), noise, 0)


def lone_noise(rounds: Floats) -> Floats:
    """The deviation of each sensor in (rounds, sensors) that was noisy all along; 0 for others."""
    if len(rounds) <= LEAST_RUN:
        return np.zeros(rounds.shape[1])
    apart = departures(rounds).T
    changes = np.abs(np.diff(apart))
    spread, steps = quantile(np.abs(apart)), quantile(changes)
    steps[np.isfinite(changes).sum(axis=1) < LEAST_RUN] = np.nan
    usual = quantile(np.where(np.isnan(steps), spread, steps)) or np.inf
    return np.where(steps > np.maximum(LIFELONG_RATIO * usual, spread), spread / MEDIAN_SIZE, 0)


def departures(rounds: Floats) -> Floats:
    """The readings (rounds, sensors) less their round's level and their sensor's: median polish."""
    apart = rounds - quantile(rounds.T)
    apart[np.isfinite(apart).sum(axis=1) < 3] = np.nan
    apart -= quantile(apart)[:, None]
    return apart - quantile(apart.T)
