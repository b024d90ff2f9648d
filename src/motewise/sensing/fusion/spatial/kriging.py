"""Ordinary kriging, and the kernels and warps that one round's readings make likely.

With C the correlation between the sensors and c theirs with a point, the weights w and the
variance at the point follow from

    [C 1; 1' 0] [w; m] = [c; 1],    variance = sill (1 + nugget - w'c - m).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.algebra import whiten
from motewise.sensing.fusion.geometry import distances, matern
from motewise.sensing.fusion.warp import slope, summarise, warp
from motewise.sensing.series import split

_LENGTHS = np.repeat([0.04, 0.08, 0.16, 0.32, 0.64, 1.5], 2)[:, None, None]
_SMOOTH = np.resize([0.0, 1.0], _LENGTHS.shape)
"""The shapes that are tried: each length in network extents, as Matern 1/2 and as Matern 3/2."""

_SHAPE_PRIOR = -(np.log(_LENGTHS / 0.45) ** 2) / 2 - 0.6 * _SMOOTH
"""In nats. It is log-normal in the length, and leans toward the rougher kernel."""

_NUGGETS = np.array([0.001, 0.03, 0.12, 0.5])  # over the sill
_CURVATURES, _CURVATURE_PRIOR = np.array([1e-6, 2, 8]), np.log([0.7, 0.2, 0.1])

_BLOCK, _BLOCKS = 56, 4  # the likelihood is that of a few compact blocks of readings
_LONE_SIZE = 10.0  # with one reading, the deviation is about half of it or of this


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
