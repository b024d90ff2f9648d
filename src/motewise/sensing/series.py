"""Whole series, shaped (series, rounds): their gaps, regression on neighbours, and groups."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.distance import cdist

from motewise._runtime.arrays import Array, Bools, Floats, Ints

TINY = 1e-9
_LEAST_RIDGE = 1e-3
_REGRESSIONS, _DAMPING = 3, 0.6

_SAMPLED_ROUNDS, _AXES = 500, 12
"""Sensors are compared in at most so many rounds, along so many principal axes."""


class Group(NamedTuple):
    """Sensors modelled together. It answers for the first `core`; the rest are their neighbours."""

    sensors: Ints
    core: int

    @property
    def own(self) -> Ints:
        return self.sensors[: self.core]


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


def in_blocks(series: Array, width: int) -> Floats:
    """(series, blocks, width), with gaps after the end."""
    padded = np.pad(series, ((0, 0), (0, -series.shape[1] % width)), constant_values=np.nan)
    return padded.reshape(len(series), -1, width)


def block_means(series: Array, width: int) -> Floats:
    """(series, blocks): the mean reading in each block of `width` rounds."""
    return mean_of_readings(in_blocks(series, width), 2)[..., 0]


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
    """The matrix that turns each series into its residual from a ridge regression on the others.

    With W the precision, series i departs from what the others imply by (W x)_i / W_ii. So one
    inverse gives all the regressions, and their coefficients are the identity less this matrix.
    """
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


def split(points: Floats, most: int) -> list[Ints]:
    """Compact parts of at most `most` of the `points` (n, d), of nearly equal sizes."""
    parts, waiting = [], [np.arange(len(points))]
    while waiting:
        part = waiting.pop()
        count = -(-len(part) // most)
        if count <= 1:
            parts.append(part)
            continue
        order = part[np.argsort(points[part, np.ptp(points[part], axis=0).argmax()], kind="stable")]
        cut = len(part) * (count // 2) // count
        waiting += [order[cut:], order[:cut]]
    return parts


def nearest(points: Floats, targets: Floats, count: int) -> Ints:
    """The `count` of the `points` that lie closest to any of the `targets`."""
    if len(points) <= count:
        return np.arange(len(points))
    outside = points - points.clip(targets.min(axis=0), targets.max(axis=0))
    close = np.argsort((outside**2).sum(axis=1), kind="stable")[: 3 * count]
    return close[np.argsort(cdist(points[close], targets).min(axis=1), kind="stable")[:count]]


def near_groups(points: Floats, size: int, halo: int, whole: int) -> tuple[Group, ...]:
    """Overlapping groups whose cores hold each point once, so that work grows linearly.

    A core has at most `size` points, and `halo` neighbours. Up to `whole` points are one group.
    """
    if len(points) <= whole:
        return (Group(np.arange(len(points)), len(points)),)
    groups = []
    for core in split(points, size):
        around = nearest(points, points[core], len(core) + halo)
        groups.append(Group(np.append(core, around[~np.isin(around, core)][:halo]), len(core)))
    return tuple(groups)


def similar_groups(
    quantities: list[Array], size: int = 48, halo: int = 16, whole: int = 64
) -> tuple[Group, ...]:
    """`near_groups` of sensors that move alike, in each quantity's series (sensors, rounds).

    A sensor's place is given by its moves between sampled rounds, less half the network's.
    """
    profiles = []
    for series in quantities:
        moves = changes(interpolate(series[:, :: series.shape[1] // _SAMPLED_ROUNDS + 1]))
        for _ in range(2):
            moves -= np.median(moves, axis=0) / 2
            moves /= np.linalg.norm(moves, axis=1, keepdims=True) + TINY
        profiles.append(moves)
    points = np.hstack(profiles, dtype=float)
    if len(points) > whole:
        points -= points.mean(axis=0)
        points = points @ np.linalg.eigh(points.T @ points)[1][:, -_AXES:]
    return near_groups(points, size, halo, whole)
