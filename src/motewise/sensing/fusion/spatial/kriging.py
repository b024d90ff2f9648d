"""Ordinary kriging, and the kernels and warps that one round's readings make likely.

With C the correlation between the sensors and c theirs with a point, the weights w and the
variance at the point follow from

    [C 1; 1' 0] [w; m] = [c; 1],    variance = sill (1 + nugget - w'c - m).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.algebra import whiten
from motewise.sensing.fusion.geometry import distances, matern
from motewise.sensing.fusion.warp import slope, summarise, warp
from motewise.sensing.series import split

_LENGTHS, _SMOOTH = np.repeat([0.04, 0.08, 0.16, 0.32, 0.64, 1.5], 2), np.tile([0.0, 1.0], 6)
"""The shapes that are tried: each length in network extents, as Matern 1/2 and as Matern 3/2."""

_SHAPE_PRIOR = -(np.log(_LENGTHS / 0.45) ** 2) / 2 - 0.6 * _SMOOTH
"""In nats. It is log-normal in the length, and leans toward the rougher kernel."""

_NUGGETS = np.array([0.001, 0.03, 0.12, 0.5])  # over the sill
_CURVATURES, _CURVATURE_PRIOR = np.array([1e-6, 2, 8]), np.log([0.7, 0.2, 0.1])

_ELLIPSES = (1, 1), (2, 4), (4, 6)
"""Elongations, each with the number of directions that it is tried in."""

_DIRECTED_READINGS, _SEEDS, _DIRECTION_PENALTY = 16, 3, 3.0
"""Ellipses are tried from so many readings, on so many likely kernels. Where a single kernel is
wanted, an ellipse must win by so many nats."""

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


@cache
def _stretches(axes: int) -> Floats:
    """Frames of equal area: a circle, then ellipses of two elongations in several directions."""
    frames = []
    for ratio, directions in _ELLIPSES:
        for turn in np.exp(1j * np.pi * np.arange(directions) / directions):
            frames.append(frame := np.eye(axes))
            frame[:2, :2] = [turn.real, -turn.imag], [turn.imag, turn.real]
            frame[:, :2] *= ratio**-0.5, ratio**0.5
    return np.array(frames)


def _draw(scores: Floats, count: int) -> tuple[tuple[Ints, ...], Floats]:
    """Indices into log probabilities `scores`, at evenly spaced quantiles, and their weights."""
    chance = np.cumsum(np.exp(scores - scores.max()))
    marks = (np.arange(count) + 0.5) / count * chance[-1]
    repeats = np.bincount(chance.searchsorted(marks))
    picks = repeats.nonzero()[0]
    return np.unravel_index(picks, scores.shape), repeats[picks] / count


def fit_kernels(positions: Floats, values: Floats, most: int) -> Kernels:
    """Up to `most` kernels that stand for the posterior, given at least one reading."""
    base, span, axes = float(values.min()), float(np.ptp(values)), positions.shape[1]
    blocks = split(positions, _BLOCK)
    blocks = blocks[:: -(-len(blocks) // _BLOCKS)]

    def likelihood(frame: Floats, smooth: Floats, nuggets: Floats) -> tuple[Floats, Floats]:
        """The log likelihood, with its prior, and the sill, by shape, nugget and curvature."""
        volume, misfit = np.sum(
            [_evidence(positions[at] @ frame, scaled[at], smooth, nuggets) for at in blocks], axis=0
        )
        sill = misfit.clip(1e-12) / freedom
        return _CURVATURE_PRIOR - volume - freedom * (np.log(sill) / 2 + stretch), sill

    scaled, used = (values - base) / (span or 1.0), np.concatenate(blocks)
    stretch = np.log(slope(scaled[used], _CURVATURES[:, None])).mean(axis=1)
    freedom = max(len(used) - len(blocks), 1)
    frame, smooth = np.eye(axes) / _LENGTHS[:, None, None], _SMOOTH
    nuggets = np.tile(_NUGGETS, (len(frame), 1))
    scores, sill = likelihood(frame, smooth, nuggets)
    scores += _SHAPE_PRIOR[:, None, None]
    if len(values) >= _DIRECTED_READINGS:
        # Try each likely kernel in every direction; the likelihood ratio corrects its weight.
        (shape, nugget), weight = _draw(np.logaddexp.reduce(scores, axis=2), _SEEDS)
        stretches = _stretches(axes)
        frame = (frame[shape, None] @ stretches).reshape(-1, axes, axes)
        smooth = smooth[shape].repeat(len(stretches))
        nuggets = _NUGGETS[nugget, None].repeat(len(stretches), 0)
        scores, sill = likelihood(frame, smooth, nuggets)
        by_seed = scores.reshape(len(shape), len(stretches), -1)
        by_seed += (np.log(weight) - np.logaddexp.reduce(by_seed[:, 0], axis=1))[:, None, None]
        by_seed[:, 1:] -= np.log(len(stretches) - 1)
        # An average over kernels smooths out chance directions, but a single one would show them.
        by_seed[:, 1:] -= _DIRECTION_PENALTY * (most == 1)
    (shape, nugget, curvature), weight = _draw(scores, most)
    sill = sill[shape, nugget, curvature]
    if len(values) == 1:
        # One reading shows no spread, so the interval is wide enough to claim nothing.
        span, sill[:], curvature[:] = max(abs(base), _LONE_SIZE), 0.25, 0
    chosen = frame[shape], smooth[shape], nuggets[shape, nugget], _CURVATURES[curvature]
    return Kernels(weight, *chosen, sill, base, span)


def _evidence(places: Floats, scaled: Floats, smooth: Floats, nuggets: Floats) -> list[Floats]:
    """Half the log determinant and the squared misfit, by shape, nugget and curvature."""
    count = len(scaled)
    # Each table is [correlation + nugget | ones, for the unknown mean | the warped readings].
    table = np.ones((*nuggets.shape, count, count + 1 + len(_CURVATURES)))
    table[..., :count] = matern(distances(places, places), smooth[:, None, None])[:, None]
    table[..., count + 1 :] = warp(scaled[:, None], _CURVATURES)
    table.reshape(*nuggets.shape, -1)[..., :: table.shape[-1] + 1] += nuggets[..., None]
    whiten(table.reshape(nuggets.size, count, -1))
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
    return weight @ summarise(mean, variance, curvature, half_width(len(values) - 1), base, span)
