"""Offsets: a sensor that always reads apart from the rest.

Only a sensor that follows several others is judged, so a fridge among offices is not. Its median
must lie many deviations from its typical peer's, and further than the sensors' own ups and downs
reach. For a positive quantity, a ratio that most of its peers keep within is enough. It is believed
if its zone reads apart too, or if the sensor that is most like it does.

A model gives such a sensor, and each floor, a level of its own.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.quantities import Kind
from motewise.sensing.quality.fault import LEAST_PEERS, MEDIAN_SIZE, Fault, Likeness, quantile
from motewise.sensing.series import TINY, interpolate

DEVIATIONS = 5.0
"""Of the sensors' medians."""

RATIO, AGREEING = 1.35, 0.75
"""The ratio that stands out, if this share of the network keeps within it."""

MISALIGNED = 30.0
"""Degrees. A direction goes all round, so this stands in for its ups and downs."""

OWN_LEVEL = 2.0
"""Usual ranges from the others, past which a model gives a sensor its own level."""

FEWEST, TRIMMED, SPARED = 4, 50, 8
"""Four readings show a range. It leaves out one in fifty of each sensor's readings at each end,
and one sensor in eight."""


def find_offsets(values: Floats, zones: Ints, peers: Bools, kind: Kind) -> Iterator[Fault]:
    """`zones` numbers each sensor's zone, with -1 for none."""
    levels, spreads = quantile(values), quantile(values, 0.85) - quantile(values, 0.15)
    if kind == Kind.ANGLE:
        spreads = spreads.clip(max=MISALIGNED)
    reach = (spreads + quantile(np.where(peers, spreads, np.nan))) / 2 + TINY
    far = np.abs(levels - quantile(np.where(peers, levels, np.nan))) > reach / 2
    for row in np.flatnonzero(far & (peers.sum(axis=1) + 1 >= LEAST_PEERS)).tolist():
        offsets = quantile(values - quantile(values[peers[row]].T) + 0 * values[row])
        size, others, usual = offsets[row], offsets[peers[row]], levels[row] - offsets[row]
        apart = abs(size) > DEVIATIONS * quantile(np.abs(others)) / MEDIAN_SIZE
        if kind == Kind.LEVEL and np.nanmin(values) >= 0 < usual:
            unlike = (usual + offsets > RATIO * usual) | ((usual + offsets) * RATIO < usual)
            apart |= unlike[row] and np.mean(~unlike[peers[row]]) >= AGREEING
        if apart and abs(size) > reach[row]:
            mates = (zones == zones[row]) & (zones >= 0) & (np.arange(len(zones)) != row)
            twin = Likeness(interpolate(values)).ranked(row)[0]
            if (
                not np.fmax(offsets[twin] / size, quantile(np.where(mates, offsets / size, np.nan)))
                > 0.5
            ):
                seen = np.flatnonzero(np.isfinite(values[row]))
                yield Fault(row, "offset", seen[0], seen[-1] + 1, size)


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
