"""A field from one round's readings alone: kriging, averaged over kernels and warps."""

from functools import cache
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.algebra import whiten
from motewise.sensing.fusion.geometry import distances, matern, split
from motewise.sensing.fusion.tuning import TUNING
from motewise.sensing.fusion.warp import slope, summarise, warp

_RULES = TUNING.kriging
_LENGTHS = np.repeat(_RULES.lengths, 2)
_SMOOTH = np.tile([0.0, 1.0], len(_RULES.lengths))
_SHAPE_PRIOR = (
    -(np.log(_LENGTHS / _RULES.likeliest_length) ** 2) / 2 - _RULES.smooth_penalty * _SMOOTH
)
_NUGGETS, _CURVATURES = np.array(_RULES.nuggets), np.array(_RULES.curvatures)
_SEEDS = 3  # likely kernels that are tried in every direction
_BLOCK, _BLOCKS = 56, 4  # the likelihood is that of a few compact blocks of readings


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
    frames = [np.eye(axes)]
    for ratio, directions in _RULES.ellipses:
        for angle in np.arange(directions) * np.pi / directions:
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            frames.append(np.eye(axes))
            frames[-1][:2, :2] = turn * [ratio**-0.5, ratio**0.5]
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
    base = float(values.min())
    span = float(values.max()) - base
    blocks = split(positions, _BLOCK)
    blocks = blocks[:: -(-len(blocks) // _BLOCKS)]
    data = [(positions[block], (values[block] - base) / (span or 1.0)) for block in blocks]
    frame = np.eye(axes := positions.shape[1]) / _LENGTHS[:, None, None]
    smooth, nuggets = _SMOOTH, _NUGGETS[None].repeat(len(frame), axis=0)
    scores, sill = _likelihood(data, frame, smooth, nuggets)
    scores += _SHAPE_PRIOR[:, None, None]
    if len(values) >= _RULES.directed_readings:
        # Try each likely kernel in every direction; the likelihood ratio corrects its weight.
        (shape, nugget), weight = _draw(np.logaddexp.reduce(scores, axis=2), _SEEDS)
        stretches = _stretches(axes)
        frame = (frame[shape, None] @ stretches).reshape(-1, axes, axes)
        smooth = np.repeat(smooth[shape], len(stretches))
        nuggets = np.repeat(_NUGGETS[nugget], len(stretches))[:, None]
        scores, sill = _likelihood(data, frame, smooth, nuggets)
        by_seed = scores.reshape(len(shape), len(stretches), -1)
        by_seed += (np.log(weight) - np.logaddexp.reduce(by_seed[:, 0], axis=1))[:, None, None]
        by_seed[:, 1:] -= np.log(len(stretches) - 1)
        # An average over kernels smooths out chance directions, but a single one would show them.
        by_seed[:, 1:] -= _RULES.direction_penalty * (most == 1)
    picks, weight = _draw(scores, most)
    shape, nugget, curvature = picks
    chosen = frame[shape], smooth[shape], nuggets[shape, nugget]
    if len(values) == 1:
        # One reading shows no spread, so the interval is wide enough to claim nothing.
        span, sill, curvature = (
            max(abs(base), _RULES.lone_size),
            np.full(sill.shape, 0.25),
            0 * curvature,
        )
    return Kernels(weight, *chosen, _CURVATURES[curvature], sill[picks], base, span)


def _likelihood(
    data: list[tuple[Floats, Floats]], frame: Floats, smooth: Floats, nuggets: Floats
) -> tuple[Floats, Floats]:
    """The log likelihood, with its prior, and the sill, by shape, nugget and curvature."""
    parts = [_evidence(places, scaled, frame, smooth, nuggets) for places, scaled in data]
    used = np.concatenate([scaled for _, scaled in data])
    freedom = max(len(used) - len(data), 1)
    sill = np.maximum(sum(misfit for _, misfit in parts), 1e-12) / freedom
    stretch = np.log(slope(used, _CURVATURES[:, None])).mean(axis=1)
    volume = sum(volume for volume, _ in parts)
    prior = np.log(_RULES.curvature_chances)
    return prior - volume - freedom * (np.log(sill) / 2 + stretch), sill


def _evidence(
    positions: Floats, scaled: Floats, frame: Floats, smooth: Floats, nuggets: Floats
) -> tuple[Floats, Floats]:
    """Half the log determinant and the squared misfit, by shape, nugget and curvature."""
    places = positions @ frame
    correlation = matern(distances(places, places), smooth[:, None, None])
    table = _whitened(correlation[:, None], nuggets, warp(scaled[:, None], _CURVATURES))
    sides = table[..., len(scaled) :]
    products = sides.mT @ sides
    total = products[..., 0, :1]
    misfit = products.diagonal(0, -2, -1)[..., 1:] - products[..., 0, 1:] ** 2 / total
    return np.log(table.diagonal(0, -2, -1)).sum(axis=-1)[..., None] + np.log(total) / 2, misfit


def _whitened(correlation: Floats, nuggets: Floats, sides: Floats) -> Floats:
    """`whiten` on [correlation + nugget | ones, for the unknown mean | sides], for each nugget."""
    count = correlation.shape[-1]
    table = np.empty((*nuggets.shape, count, count + 1 + sides.shape[-1]))
    table[..., :count], table[..., count], table[..., count + 1 :] = correlation, 1, sides
    table.reshape(*nuggets.shape, -1)[..., :: table.shape[-1] + 1] += nuggets[..., None]
    whiten(table.reshape(-1, *table.shape[-2:]))
    return table


def half_width(freedom: int) -> float:
    """Standard deviations in half a 95% interval, with so many degrees of freedom.

    It is wider than Student's t: the kernel too is estimated, and real fields have heavy tails.
    """
    return sum(term / max(freedom, 1) ** power for power, term in enumerate(_RULES.widths))


def krige(kernels: Kernels, positions: Floats, values: Floats, targets: Floats) -> Floats:
    """Mean, low and high (3, targets) of a reading at each target.

    With K the readings' correlation, k theirs with a target, and u = 1 - 1' inverse(K) k:

        mean = k' inverse(K) z + u (1' inverse(K) z) / (1' inverse(K) 1)
        variance = sill (1 + nugget - k' inverse(K) k + u^2 / (1' inverse(K) 1))
    """
    count, curvature = len(values), kernels.curvature[:, None]
    warped = warp((values - kernels.base) / (kernels.span or 1.0), curvature)
    correlation = kernels.correlation(positions, np.concatenate([positions, targets]))
    sides = np.concatenate([warped[..., None], correlation[..., count:]], axis=2)
    sides = _whitened(correlation[..., :count], kernels.nugget, sides)[..., count:]
    ones, readings = (sides[..., :2].mT @ sides).transpose(1, 0, 2)
    unexplained = 1 - ones[:, 2:]
    mean = readings[:, 2:] + unexplained * (ones[:, 1:2] / ones[:, :1])
    variance = 1 + kernels.nugget[:, None] + unexplained**2 / ones[:, :1]
    variance -= np.einsum("kij,kij->kj", sides, sides)[:, 2:]
    width = half_width(count - 1)
    variance *= kernels.sill[:, None]
    each = summarise(mean, variance, kernels.curvature, width, kernels.base, kernels.span)
    return kernels.weight @ each
