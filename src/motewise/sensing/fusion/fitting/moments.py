"""Rough variances from a history's moments. They need no gaps filled, so a fit starts from them."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats

TINY = 1e-10
"""The least variance, in scaled units."""

_GUESS = 0.3
"""The share of a total variance that a part of it is guessed at, and the weight of that guess."""


class Moments(NamedTuple):
    """The mean of a patch, and its variances."""

    mean: float
    static: float
    """Between the sensors' means."""
    local: Floats
    """(layers): of a sensor about the patch's level, in time."""
    common: Floats
    """(layers): of that level."""


def levels_and_offsets(rounds: Floats) -> tuple[Floats, Floats]:
    """The best fit of (rounds, n), with gaps, by a level for each round plus a sensor's offset."""
    seen = np.isfinite(rounds)
    known, ticks, busy = np.where(seen, rounds, 0), np.arange(len(rounds)), seen.any(axis=1)
    in_round, of_sensor = np.maximum(seen.sum(axis=1), 1), np.maximum(seen.sum(axis=0), 1)
    by_round, by_sensor, links = known.sum(axis=1), known.sum(axis=0), seen.astype(float)
    level = np.full(len(rounds), known.sum() / seen.sum())
    for _ in range(8 if seen.mean() > 0.5 else 30):
        # Offsets go first, so they keep what lone readings cannot apportion.
        offsets = (by_sensor - level @ links) / of_sensor
        level = (by_round - links @ offsets) / in_round
    return np.interp(ticks, ticks[busy], level[busy]), offsets


def moments(rounds: Floats, rates: Floats) -> Moments:
    """The moments of evenly spaced `rounds`, for layers that fade at `rates` a round."""
    level, offsets = levels_and_offsets(rounds)
    seen = np.isfinite(rounds)
    busy, heard = seen.any(axis=1), seen.any(axis=0)
    rest, per_round = rounds - level[:, None], seen.sum() / busy.sum()
    total = (np.nansum(rest**2) + _GUESS * np.nanvar(rounds) + TINY) / (seen.sum() - busy.sum() + 1)
    static = max(float(offsets[heard].var()), 0.1 * total)
    if per_round < 1.5:
        # Lone readings cannot tell a sensor's change from the patch's, so each gets a share.
        local = _by_layer(rounds, rates, np.nanvar(rounds) + TINY) / 2
    else:
        # The level has taken up part of each sensor's own change.
        rest = np.where(seen.sum(axis=1, keepdims=True) > 1, rest, np.nan)
        local = _by_layer(rest * (1 - 1 / per_round) ** -0.5, rates, _GUESS * total)
    common = _by_layer(np.where(busy, level, np.nan)[:, None], rates, level.var() + _GUESS * total)
    return Moments(float(np.nanmean(rounds)), static, local, common)


def _by_layer(series: Floats, rates: Floats, guess: float) -> Floats:
    """The layers' variances that fit the variogram in time of the columns of `series`."""
    column, row = np.nonzero(np.isfinite(series).T)
    values, bins = series[row, column], 2 * len(series).bit_length() + 1
    counts, squares, lags = np.zeros((3, bins))
    for stride in 3 ** np.arange(7):
        pair = np.flatnonzero(column[stride:] == column[:-stride])
        lag = row[pair + stride] - row[pair]
        where = (2 * np.log2(lag)).astype(np.int64)
        counts += np.bincount(where, minlength=bins)
        lags += np.bincount(where, lag, bins)
        squares += np.bincount(where, (values[pair + stride] - values[pair]) ** 2 / 2, bins)
    used = counts > 0
    rises = 1 - np.exp(-np.outer(rates, lags[used] / counts[used]))
    found, weights = squares[used] / counts[used] + TINY, np.sqrt(counts[used])
    variances = np.full(len(rates), guess / len(rates))
    for _ in range(25):
        inverse = 1 / (variances @ rises)
        rise, fall = rises @ (weights * found * inverse**2), rises @ (weights * inverse)
        # The prior leaves a variance alone without evidence, and lets none vanish.
        prior = _GUESS * np.minimum(guess / len(rates) / variances, 1.5)
        variances = variances * (variances * rise + prior) / (variances * fall + _GUESS)
    return variances
