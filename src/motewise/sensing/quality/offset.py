"""Offsets: a sensor that always reads apart from the rest.

Its median must lie many deviations from the typical sensor's, and further than the sensors' own
ups and downs reach. For a positive quantity, a ratio that most of the network keeps within is
enough. A whole zone that reads apart is believed.

A model gives such a sensor, and each floor, a level of its own.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.quality.fault import LEAST_PEERS, LEAST_READINGS, MEDIAN_SIZE, Fault, quantile
from motewise.sensing.series import TINY

DEVIATIONS = 5.0
"""Of the sensors' medians."""

RATIO, AGREEING = 1.35, 0.75
"""The ratio that stands out, if this share of the network keeps within it."""

OWN_LEVEL = 2.0
"""Usual ranges from the others, past which a model gives a sensor its own level."""

FEWEST, TRIMMED, SPARED = 4, 50, 8
"""Four readings show a range. It leaves out one in fifty of each sensor's readings at each end,
and one sensor in eight."""


def find_offsets(values: Floats, zones: Ints) -> Iterator[Fault]:
    """`zones` numbers each sensor's zone, with -1 for none."""
    heard = np.flatnonzero(np.isfinite(values).sum(axis=1) >= LEAST_READINGS)
    if len(heard) < LEAST_PEERS:
        return
    series, zones = values[heard], zones[heard]
    levels, usual = quantile(series), quantile(quantile(series.T) + 0 * series)
    offsets, spreads = levels - usual, quantile(series, 0.85) - quantile(series, 0.15)
    sizes = np.abs(offsets)
    apart = sizes > DEVIATIONS * np.median(sizes) / MEDIAN_SIZE
    if np.nanmin(series) >= 0 < usual.min():
        unlike = (levels > RATIO * usual) | (levels * RATIO < usual)
        apart |= unlike & (np.mean(~unlike) >= AGREEING)
    for row in np.flatnonzero(apart & (sizes > (spreads + np.median(spreads)) / 2 + TINY)):
        mates = offsets[(zones == zones[row]) & (zones >= 0) & (heard != heard[row])]
        if not (len(mates) and np.median(mates) / offsets[row] > 0.5):
            seen = np.flatnonzero(np.isfinite(series[row]))
            yield Fault(heard[row], "offset", seen[0], seen[-1] + 1, offsets[row])


def own_levels(floors: Ints, rounds: Floats) -> Floats:
    """How far each sensor's floor, or the sensor itself, is from the rest in (rounds, sensors)."""
    usual, levels = quantile(rounds.T) if len(rounds) > 1 else rounds[0], np.zeros(len(floors))
    if np.ptp(floors):
        levels = np.nan_to_num(
            pd.Series(usual).groupby(floors).transform("median") - quantile(usual)
        )
    if len(rounds) == 1:
        return levels
    low, high = usual_range(rounds - levels)
    own = usual - (low + high) / 2
    apart = np.abs(own - levels) > OWN_LEVEL * (high - low)
    return np.where(apart & (np.isfinite(rounds).sum(axis=0) > 1), own, levels)


def usual_range(rounds: Floats) -> tuple[float, float]:
    """The range of the readings, less each sensor's extremes and the most extreme sensors."""
    counts, ordered = np.isfinite(rounds).sum(axis=0), np.sort(rounds, axis=0)
    heard = np.flatnonzero(counts)
    if len(heard) < 2 or counts.sum() < FEWEST:
        return np.nan, np.nan
    trim = (counts[heard] + TRIMMED - 3) // TRIMMED
    lows, highs = np.sort(ordered[[trim, counts[heard] - 1 - trim], heard])
    spare = max(int(len(heard) >= FEWEST), len(heard) // SPARED)
    return lows[spare], highs[-1 - spare]
