"""Whole series with gaps, shaped (series, rounds): what filling and auditing both need."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from motewise._runtime.arrays import Array, Bools, Ints

TINY = 1e-9
_LEAST_RIDGE = 1e-3
_REGRESSIONS, _DAMPING = 3, 0.6

_GROUP, _HALO = 48, 16
"""The most sensors in a group, and how many from outside it may help."""

_SAMPLED_ROUNDS = 1000


class Group(NamedTuple):
    """Sensors that are modelled together. Each sensor is in the `core` of one group."""

    members: Ints
    core: Bools


def nearest_readings(seen: Bools) -> tuple[Ints, Ints]:
    """The rounds of the nearest readings at or before, and at or after; -1 and the end if none."""
    count = seen.shape[1]
    rounds = np.arange(count, dtype=np.int32)
    before = np.maximum.accumulate(np.where(seen, rounds, -1), axis=1)
    after = np.minimum.accumulate(np.where(seen, rounds, count)[:, ::-1], axis=1)[:, ::-1]
    return before, after


def interpolate(series: Array) -> Array:
    """Straight lines across the gaps, level beyond the ends. A series with no reading is 0."""
    filled, rounds = np.zeros_like(series), np.arange(series.shape[1])
    for row, values in zip(filled, series, strict=True):
        if (seen := np.isfinite(values)).any():
            row[:] = np.interp(rounds, rounds[seen], values[seen])
    return filled


def mean_of_readings(series: Array, axis: int) -> Array:
    """The mean without the gaps, keeping `axis`; NaN, with no warning, where all is gap."""
    counts = np.isfinite(series).sum(axis=axis, keepdims=True, dtype=series.dtype)
    return np.asarray(np.nansum(series, axis, keepdims=True) / np.where(counts, counts, np.nan))


def blur(series: Array, width: int) -> Array:
    """Running means with triangular weights, which reach `width` rounds to each side."""
    once = uniform_filter1d(series, width, mode="constant")
    return np.asarray(uniform_filter1d(once, width, mode="constant"))


def correlation(series: Array) -> Array:
    """Correlations between series without gaps. One that never moves has none."""
    centred = series - series.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + TINY
    return np.asarray(centred @ centred.T)


def precision(scatter: Array, ridge: float) -> Array:
    """The inverse of a covariance, with `ridge` added to its correlations' diagonal."""
    deviations = np.sqrt(np.diagonal(scatter).astype(float)) + TINY
    pairs = np.outer(deviations, deviations)
    matrix = scatter / pairs
    np.fill_diagonal(matrix, 1 + ridge)
    return np.asarray(np.linalg.inv(matrix) / pairs)


def contrasts(centred: Array, ridge: float) -> Array:
    """The matrix that turns each series into its residual from a ridge regression on the others."""
    inverse = precision(centred @ centred.T, ridge)
    return np.asarray(inverse / np.diagonal(inverse)[:, None], centred.dtype)


def residuals(centred: Array, ridge: float) -> Array:
    """What a ridge regression on the other series leaves of each."""
    return np.asarray(contrasts(centred, ridge) @ centred)


def changes(series: Array) -> Array:
    """Each round's change from the one before; 0 in the first."""
    return np.diff(series, prepend=series[:, :1])


def ridge_for(series: Array) -> float:
    """A ridge for regressions among these series, which grows as rounds get scarce."""
    return float(len(series) / series.shape[1] + _LEAST_RIDGE)


def first_guess(series: Array) -> Array:
    """A quick filling of series in one unit.

    It is their common level plus each one's interpolated departure, drawn toward a regression on
    the others.
    """
    gaps = np.isnan(series)
    if not gaps.any():
        return series
    level = interpolate(mean_of_readings(series - mean_of_readings(series, 1), 0))
    for _ in range(2):
        level = interpolate(mean_of_readings(series - interpolate(series - level), 0))
    guess = level + interpolate(series - level)
    lone = gaps & (gaps.mean(axis=0) < 0.5)
    for _ in range(_REGRESSIONS):
        centred = guess - guess.mean(axis=1, keepdims=True)
        guess -= _DAMPING * lone * residuals(centred, 0.1 * ridge_for(series))
    return np.asarray(guess)


def alike_groups(quantities: list[Array]) -> list[Group]:
    """Groups of sensors that move alike, so that work grows only in step with the network."""
    count = len(quantities[0])
    if count <= _GROUP + _HALO:
        return [Group(np.arange(count), np.ones(count, bool))]
    profiles = np.hstack([_profiles(series) for series in quantities])
    groups, waiting = [], [(np.arange(count), -(-count // _GROUP))]
    while waiting:
        core, parts = waiting.pop()
        if parts > 1:
            order = core[np.argsort(_leading_scores(profiles[core]), kind="stable")]
            cut = len(core) * (parts // 2) // parts
            waiting += [(order[:cut], parts // 2), (order[cut:], parts - parts // 2)]
            continue
        likeness = (profiles[core] @ profiles.T).max(axis=0)
        likeness[core] = np.inf
        members = np.sort(np.argsort(-likeness, kind="stable")[: len(core) + _HALO])
        groups.append(Group(members, np.isin(members, core)))
    return groups


def _profiles(series: Array) -> Array:
    """Each sensor's moves between sampled rounds, less half the network's, at unit length."""
    sampled = interpolate(series[:, :: series.shape[1] // _SAMPLED_ROUNDS + 1])
    moves = np.diff(sampled, prepend=sampled[:, :1]).astype(np.float32)
    for _ in range(2):
        moves -= np.median(moves, axis=0) / 2
        moves /= np.linalg.norm(moves, axis=1, keepdims=True) + TINY
    return moves


def _leading_scores(profiles: Array) -> Array:
    """Each row's place along the first principal axis, by power iteration."""
    centred = profiles - profiles.mean(axis=0)
    scores = np.linspace(-1, 1, len(centred), dtype=np.float32)
    for _ in range(20):
        scores = centred @ (scores @ centred)
        scores /= np.abs(scores).max() + TINY
    return np.asarray(scores)
