"""Every sensor's value from one round's readings alone, by ordinary kriging.

The kernels and warps are those that the readings make likely. With C the correlation between the
sensors and c theirs with a point, the weights w and the variance at the point follow from

    [C 1; 1' 0] [w; m] = [c; 1],    variance = sill (1 + nugget - w'c - m).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.kalman import whiten
from motewise.sensing.fusion.layout import SensorLayout, distances, matern
from motewise.sensing.fusion.warp import TYPICAL, slope, summarise, warp
from motewise.sensing.series import Group, nearest, split

_LENGTHS = np.repeat([0.04, 0.08, 0.16, 0.32, 0.64, 1.5], 2)[:, None, None]
_SMOOTH = np.resize([0.0, 1.0], _LENGTHS.shape)
"""The shapes that are tried: each length in network extents, as Matern 1/2 and as Matern 3/2."""

_SHAPE_PRIOR = -(np.log(_LENGTHS / 0.45) ** 2) / 2 - 0.6 * _SMOOTH
"""In nats. It is log-normal in the length, and leans toward the rougher kernel."""

_NUGGETS = np.array([0.001, 0.03, 0.12, 0.5])  # over the sill
_CURVATURES, _CURVATURE_PRIOR = np.array([1e-6, 2, 8]), np.log([0.7, 0.2, 0.1])

_BLOCK, _BLOCKS = 56, 4  # the likelihood is that of a few compact blocks of readings
_LONE_SIZE = 10.0  # with one reading, the deviation is about half of it or of this

_MOST_KERNELS, _FEWER_KERNELS, _FEW_READINGS = 8, 4, 64
_LEAST_NEIGHBOURS = 48
_LEVEL_VARIANCE = 2.0  # sills: the prior of an unknown level, when polls are planned
_LEAST_FREEDOM = 3  # readings beyond one a floor, to say how much a floor varies

_PLAN_LENGTH, _PLAN_NUGGET = 0.3, 0.15
"""The kernel that the very first polls are planned on."""

_PLAN_PRIOR = 12.0
"""Over the number of readings, the share that is added to a planned variance."""


class Kernels(NamedTuple):
    """Likely explanations of the readings, one a row, for positions of unit extent."""

    weight: Floats
    frame: Floats
    """(kernels, d, d): takes positions to units of the length scale."""
    smooth: Floats
    nugget: Floats
    curvature: Floats
    sill: Floats
    """The variance of the warped readings."""
    base: float
    span: float

    def correlation(self, left: Floats, right: Floats) -> Floats:
        """(kernels, left, right), without the nugget."""
        ranges = distances(left @ self.frame, right @ self.frame)
        return matern(ranges, self.smooth[:, None, None])


def fit_kernels(positions: Floats, values: Floats, most: int) -> Kernels:
    """Up to `most` kernels that stand for the posterior, given at least one reading."""
    base, span, blocks = float(values.min()), float(np.ptp(values)), split(positions, _BLOCK)
    blocks = blocks[:: -(-len(blocks) // _BLOCKS)]
    scaled, used = (values - base) / (span or 1.0), np.concatenate(blocks)
    stretch = np.log(slope(scaled[used], _CURVATURES[:, None])).mean(axis=1)
    freedom = max(len(used) - len(blocks), 1)
    volume, misfit = np.sum([_evidence(positions[at], scaled[at]) for at in blocks], axis=0)
    sill = misfit.clip(1e-12) / freedom
    scores = _SHAPE_PRIOR + _CURVATURE_PRIOR - volume - freedom * (np.log(sill) / 2 + stretch)
    # The kernels are drawn at evenly spaced quantiles of the posterior.
    drawn = softmax(scores).cumsum().searchsorted((np.arange(most) + 0.5) / most)
    drawn, repeats = np.unique(drawn, return_counts=True)
    (shape, nugget, curvature), sill = np.unravel_index(drawn, sill.shape), sill.take(drawn)
    if len(values) == 1:
        # One reading shows no spread, so the interval is wide enough to claim nothing.
        span, sill[:], curvature[:] = max(abs(base), _LONE_SIZE), 0.25, 0
    frame = np.eye(positions.shape[1]) / _LENGTHS[shape]
    chosen = _SMOOTH.take(shape), _NUGGETS[nugget], _CURVATURES[curvature]
    return Kernels(repeats / most, frame, *chosen, sill, base, span)


def _evidence(places: Floats, scaled: Floats) -> list[Floats]:
    """Half the log determinant and the squared misfit, by shape, nugget and curvature."""
    count = len(scaled)
    # Each table is [correlation + nugget | ones, for the unknown mean | the warped readings].
    table = np.ones((len(_LENGTHS), len(_NUGGETS), count, count + 1 + len(_CURVATURES)))
    nuggets = np.multiply.outer(_NUGGETS, np.eye(count))
    table[..., :count] = matern(distances(places, places) / _LENGTHS, _SMOOTH)[:, None] + nuggets
    table[..., count + 1 :] = warp(scaled[:, None], _CURVATURES)
    whiten(table.reshape(-1, *table.shape[2:]))
    products = table[..., count:].mT @ table[..., count:]
    total = products[..., 0, :1]
    misfit = products.diagonal(0, -2, -1)[..., 1:] - products[..., 0, 1:] ** 2 / total
    volume = np.log(table.diagonal(0, -2, -1)).sum(axis=-1, keepdims=True) + np.log(total) / 2
    return [volume + 0 * misfit, misfit]


def half_width(freedom: int) -> float:
    """Standard deviations in half a 95% interval, with so many degrees of freedom.

    It is wider than Student's t: the kernel too is estimated, and real fields have heavy tails.
    """
    return 2 + 5 / max(freedom, 1) + 10 / max(freedom, 1) ** 2


def right_side(correlation: Floats) -> Floats:
    """[c; 1], for the correlation (..., sensors, points)."""
    return np.concatenate([correlation, np.ones_like(correlation[..., :1, :])], axis=-2)


def system_inverse(correlation: Floats) -> Floats:
    """The inverse of [C 1; 1' 0], for the correlation (..., sensors, sensors) with its nugget."""
    matrix = right_side(right_side(correlation).mT)
    matrix[..., -1, -1] = 0
    return np.asarray(np.linalg.inv(matrix), float)


def krige(kernels: Kernels, positions: Floats, values: Floats, targets: Floats) -> Floats:
    """Mean, low and high (3, targets) of a reading at each target, averaged over the kernels."""
    weight, _, _, nugget, curvature, sill, base, span = kernels
    among = kernels.correlation(positions, positions) + nugget[:, None, None] * np.eye(len(values))
    side = right_side(kernels.correlation(positions, targets))
    solution = system_inverse(among) @ side
    mean = np.vecmat(warp((values - base) / (span or 1.0), curvature[:, None]), solution[:, :-1])
    variance = sill[:, None] * (1 + nugget[:, None] - (solution * side).sum(axis=1))
    summary = summarise(mean, variance, curvature[:, None], half_width(len(values) - 1))
    return base + span * (weight @ summary)


def krige_floors(layout: SensorLayout, patches: tuple[Group, ...], readings: Floats) -> Floats:
    """Mean, low and high (3, n). A floor that has a reading keeps its own level."""
    places, known = layout.stacked(), np.isfinite(readings)

    def kriged(values: Floats) -> Floats:
        whole, read, values = len(patches) == 1, places[known], values[known]
        most = _MOST_KERNELS if whole and len(values) <= _FEW_READINGS else _FEWER_KERNELS
        fitted, result = fit_kernels(read, values, most), np.empty((3, len(places)))
        for own in (patch.own for patch in patches):
            near = nearest(read, places[own], max(_LEAST_NEIGHBOURS, 2 * known[own].sum()))
            result[:, own] = krige(fitted, read[near], values[near], places[own])
        return result

    field, count = kriged(readings), known.sum()
    levels, freedom = _levels(layout.floors, readings)
    if count - freedom == 1:
        return field
    within, margins = kriged(readings - levels), field - field[0]
    if freedom >= _LEAST_FREEDOM:
        margins = (within - within[0]) * count / freedom  # the levels have used up some readings
    return np.where(np.isfinite(levels), within[0] + levels + margins, field)


def planning_kernels(layout: SensorLayout, readings: Floats) -> Kernels:
    """A few kernels for how the readings vary within floors."""
    known, (levels, freedom) = np.isfinite(readings), _levels(layout.floors, readings)
    values = readings - levels if layout.floors.any() and freedom >= _LEAST_FREEDOM else readings
    return fit_kernels(layout.apart()[known], values[known], _FEWER_KERNELS)


def prior_covariance(kernels: Kernels | None, readings: int, layout: SensorLayout) -> Floats:
    """The covariance that polls are planned on; in no particular unit without `kernels`.

    `readings` is how many they were fitted to.
    """
    places, identity = layout.apart(), np.eye(len(layout.floors))
    levels = _LEVEL_VARIANCE * layout.together()
    if kernels is None:
        ranges = distances(places, places) / _PLAN_LENGTH
        return levels + matern(ranges, 0.0) + _PLAN_NUGGET * identity
    units = slope(TYPICAL, kernels.curvature) * (kernels.span or 1.0)
    # Few readings understate the spread more often than not, as Student's t allows for.
    scale = kernels.weight * kernels.sill * units**2 * (1 + _PLAN_PRIOR / max(readings, 1))
    covariance = np.einsum("k,kij->ij", scale, kernels.correlation(places, places))
    return np.asarray(covariance + levels * scale.sum() + scale @ kernels.nugget * identity)


def _levels(floors: Ints, readings: Floats) -> tuple[Floats, int]:
    """The mean reading on each sensor's floor, and the degrees of freedom that these leave."""
    known = np.isfinite(readings)
    counts = np.bincount(floors, known)
    levels = np.bincount(floors, np.where(known, readings, 0)) / np.where(counts, counts, np.nan)
    return levels[floors], int(known.sum() - np.count_nonzero(counts))
