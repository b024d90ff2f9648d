"""Several guesses at one quantity's gaps, each right about a different kind of series.

The smoother takes every series for Gaussian and equally lively at all times. Real ones jump, rest
at a floor, and have calm nights. So it is also run on versions of the series without those traits.
"""

import numpy as np
from scipy.linalg import inv

from motewise._runtime.arrays import Array, Bools
from motewise.sensing.fill.spectra import View, smooth
from motewise.sensing.series import TINY, blur, changes, first_guess, interpolate, residuals

MIDDLE_VIEW = View(0.5, 0.5)

_RIDGE = 0.3
_RESTLESS, _RESTLESS_ROUNDS, _JUMP = 2.0, 5, 3.0
"""A series is restless if its own changes are so many times as large as usual, over so many rounds
to each side. One change counts as that if it is larger again by the last factor."""

_VOLATILITY_ROUNDS, _USUAL_WEIGHT = 9, 0.02
"""Volatility is a mean over so many rounds to each side, with a little of the usual mixed in."""

_FLOOR = 0.02
"""The quantile of a series that is taken for its resting level."""

_WINDOW, _STRIDE = 384, 256
_MEMORY, _SLOPE_MEMORY, _SLOPE_WEIGHT, _STATE_WEIGHT = 50, 100, 10, 10
_NUGGET, _OFFSET, _EXPLAINED = 0.003, 3, 0.8
"""Of `from_like_rounds`: rounds, variances, and the share of the regression that is taken out."""


def guess_gaps(series: Array, random: np.random.Generator) -> dict[str, Array]:
    """`series` (n, rounds), each with some readings, with its gaps filled in several ways."""
    gaps, start = np.isnan(series), first_guess(series)
    # What one restless sensor does alone is only interpolated, so that it misleads no other.
    alone = _lone_jumps(start, gaps)
    calm = smooth(start - alone, gaps, View(0.5, 1), random) + alone
    levels = smooth(calm, gaps, View(0, 0.5), random)
    # A series may rise from a resting level and decay to it, as CO2 does in a room.
    floor = np.quantile(levels, _FLOOR, axis=1, keepdims=True)
    unit = levels.std(axis=1, keepdims=True) / 2 + TINY
    logs = np.arcsinh((levels - floor) / unit)
    logs = smooth(logs, gaps, MIDDLE_VIEW, random).clip(logs.min() - 1, logs.max() + 1)
    # A sensor follows the others further while it is lively than while it is calm.
    moves = changes(levels - _lone_jumps(levels, gaps))
    size = 1 + _volatility(moves, gaps, _VOLATILITY_ROUNDS)
    even = np.cumsum(moves / size, axis=1)
    return {
        "without jumps": calm,
        "on levels": levels,
        "on changes": smooth(calm, gaps, View(1, 0.5), random),
        "on logarithms": floor + unit * np.sinh(logs),
        "at even volatility": levels + size * (smooth(even, gaps, MIDDLE_VIEW, random) - even),
    }


def _volatility(moves: Array, gaps: Bools, rounds: int) -> Array:
    """The size of the `moves` between readings near each round, over the series' usual size."""
    known = (~gaps & ~np.roll(gaps, 1, axis=1)).astype(np.float32)
    sizes = np.abs(moves) * known
    sizes *= known.sum(axis=1, keepdims=True) / (sizes.sum(axis=1, keepdims=True) + TINY)
    return np.asarray((blur(sizes, rounds) + _USUAL_WEIGHT) / (blur(known, rounds) + _USUAL_WEIGHT))


def _lone_jumps(guess: Array, gaps: Bools) -> Array:
    """The sum of the moves that each series made alone while it was restless."""
    moves = changes(guess)
    own = residuals(moves, _RIDGE)
    jumps = np.abs(own) / (_JUMP * np.abs(own).mean(axis=1, keepdims=True) + TINY)
    excess = np.maximum(_volatility(own, gaps, _RESTLESS_ROUNDS), jumps)
    excess /= _RESTLESS * np.maximum(np.median(excess, axis=0), 1)
    own = np.clip(own, np.minimum(moves, 0), np.maximum(moves, 0))
    alone = np.cumsum(own * (1 - np.maximum(excess, 1) ** -2), axis=1)
    return interpolate(np.where(gaps, np.nan, alone))


def from_like_rounds(guess: Array, gaps: Bools) -> Array:
    """A better guess, from how each sensor stood to the others in near rounds and in like ones.

    What a regression on the others leaves is taken for a Gaussian process. With z the network's
    standardized readings in a round, d = sqrt(3) |z - z'| and t the rounds between two, its kernel
    adds exp(-t / memory), z . z' exp(-t / memory) for slopes that vary, and (1 + d) exp(-d).
    All the sensors share the kernel, so one inverse serves a window of rounds.
    """
    rounds, centred = guess.shape[1], guess - guess.mean(axis=1, keepdims=True)
    left = centred + _EXPLAINED * (residuals(centred, _RIDGE) - centred)
    state = centred / (centred.std(axis=1, keepdims=True) + TINY)
    width = min(_WINDOW, rounds)
    apart = np.abs(np.subtract.outer(*[np.arange(width, dtype=np.float32)] * 2))
    in_time = np.exp(-apart / _MEMORY) + _OFFSET + _NUGGET * (apart == 0)
    slopes, taper = _SLOPE_WEIGHT * np.exp(-apart / _SLOPE_MEMORY), np.hanning(width + 2)[1:-1]
    change, weight = np.zeros_like(guess), np.zeros(rounds, np.float32)
    for start in np.unique(np.arange(0, rounds, _STRIDE).clip(max=rounds - width)):
        window = slice(start, start + width)
        near = state[:, window] - state[:, window].mean(axis=1, keepdims=True)
        products = near.T @ near / ((near**2).sum() / width + TINY)
        squares = np.diagonal(products)
        distance = np.sqrt(3 * np.maximum(squares + squares[:, None] - 2 * products, 0))
        kernel = in_time + slopes * products + _STATE_WEIGHT * (1 + distance) * np.exp(-distance)
        precision = inv(kernel, assume_a="pos")
        for row, pull in enumerate(left[:, window] @ precision):
            at = np.flatnonzero(gaps[row, window])
            change[row, start + at] -= taper[at] * np.linalg.solve(precision[at][:, at], pull[at])
        weight[window] += taper
    return np.asarray(guess + change / weight)
