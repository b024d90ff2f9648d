"""Peers: the sensors that a sensor really follows, which alone may be its yardstick.

Two sensors are compared by the changes between their means over blocks of rounds, with short gaps
bridged. Slow changes are taken out and large ones clipped, so that a fault does not part a sensor
from its peers. A level plays no part at all.

A sensor follows another if their changes correlate beyond chance, are of about the same size, and
agree nearly as well as the other's do with its own peers. The last two conditions part an outdoor
sensor from the rooms, and one site from another, although they all share the daily cycle.
"""

import numpy as np
from scipy.ndimage import median_filter

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.quality.fault import LEAST_RUN, quantile
from motewise.sensing.series import TINY, block_means, changes, interpolate, nearest_readings

BLOCKS, SLOW, CLIPPED = 120, 25, 0.92
"""The blocks that are compared, those that a slow change takes, and the quantile of a large one."""

LEAST_CORRELATION, CHANCE = 0.4, 3.0
"""Peers correlate so well, and by so many standard errors."""

SIZE_RATIO = 2.5
"""The most by which the changes of two peers differ in size."""

LOOSER, CLOSE_ENOUGH = 6.0, 0.1
"""A sensor may disagree with a peer so many times as much as that one's second best peer does, and
by so much more. Disagreement is one less the correlation."""


def find_peers(values: Floats) -> Bools:
    """(sensors, sensors): whether each row's sensor follows each column's."""
    blocks = block_means(values, values.shape[1] // BLOCKS + 1)
    before, after = nearest_readings(read := np.isfinite(blocks))
    seen = (after - before <= LEAST_RUN) & (before > 0) & (after < blocks.shape[1])
    moves = changes(interpolate(blocks))
    moves = np.where(seen, moves - median_filter(moves, (1, SLOW), mode="nearest"), np.nan)
    most = quantile(np.abs(moves), CLIPPED)[:, None]
    moves, seen = np.nan_to_num(moves.clip(-most, most)), seen * 1.0
    power = moves**2 @ seen.T + TINY
    alike = moves @ moves.T / np.sqrt(power * power.T)
    np.fill_diagonal(alike, 0)
    alike *= (alike**2 * (read @ seen.T) > CHANCE**2) & (alike > LEAST_CORRELATION)
    alike *= np.maximum(power / power.T, power.T / power) < SIZE_RATIO**2
    second = np.sort(alike)[:, -2:].min(axis=1)
    return np.asarray((alike > 0) & (1 - alike < LOOSER * (1 - second) + CLOSE_ENOUGH))
