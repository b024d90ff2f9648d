"""How a group of sensors moves from one round to the next, fitted by ridge regression.

A sensor's state is its level and two fading sums of its steps: a quick trend and a slow one. The
group's next steps are

    step = gains @ state + cycle @ waves(time) + noise

so that a sensor may follow its own trend, another's, the time of day, or return to its mean.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise.sensing.series import contrasts, interpolate, similar_groups

KEEP = np.array([1.0, 0.4, 0.85])
"""The share of the level, the quick trend and the slow trend that lasts a round."""

_LARGEST_STEP = 1.7
"""Steps are cut at this many of the sensor's usual ones: larger ones get reported anyway."""

_WHOLE, _GROUP = 64, 32
"""The most sensors that are one group, and the size of a larger network's groups."""

_PENALTIES = 1000.0, 3.0
"""The ridge's penalty in rounds, on inputs of unit size: as a rule, and for a clear pattern."""

_CLEARLY_LESS = 0.8
"""A pattern is clear if the lighter penalty leaves at most this share of the squared misses."""

_SHARED_PENALTY = 5.0
"""In rounds, on the rule that all sensors share."""

_FALSE_PULL, _LEVEL_DOUBT = np.array([4.0, 9.0]), 100.0
"""Levels that wander far in few rounds fit anything, so their part of the fit is held back."""

_CUT_STEPS_GAIN, _LEAST_SCALE = 1.1, 0.05
"""What makes up for cutting normal steps, and the least usual step as a share of that guessed."""

_QUANTILES = (np.arange(64) + 0.5) / 64
_USUAL_SILENCE, _LARGEST_MOVE = 5, 8.0
"""Sensors' moves are compared over so many rounds, and cut at so many usual steps."""

_LEAST_RIDGE, _RIDGE_A_SENSOR = 0.03, 3.0
_SHARPNESS = 3
"""Others count as similar by this power of their correlation."""

_GROUPING_ROUNDS, _WAVE_UNIT = 500, 0.35
_PRIOR_TREND, _PRIOR_CORRELATION, _REACH = 0.2, 0.3, 4.0


class Dynamics(NamedTuple):
    """Groups of m sensors. Every array starts with (groups); a state is in units of `scale`."""

    scale: Floats
    """(m): each sensor's usual step."""
    level: Floats
    reach: Floats
    """(3m): how far the history's states went. Past that, the gains are not extrapolated."""
    gains: Floats
    """(m, 3m)."""
    cycle: Floats
    """(m, waves)."""
    noise: Floats
    """(m, m): a covariance."""
    quantiles: Array
    """(64, m): the values that each sensor takes."""
    similarity: Floats
    """(m, m): each row weighs a sensor's most similar others, and sums to one."""
    by_level: Floats
    by_move: Floats
    """(m, m): each row predicts a sensor's level from the others' levels, or move from moves."""


def find_groups(history: Floats) -> Ints:
    """(groups, m): sensors that move alike. A group that is short borrows its neighbours."""
    groups = similar_groups([history[-_GROUPING_ROUNDS:].T], _GROUP, 2, _WHOLE)
    size = max(group.core for group in groups)
    return np.array([group.sensors[:size] for group in groups])


def guess_dynamics(scale: Floats) -> Dynamics:
    """One group's dynamics before any history: a mild trend, and steps that are a little alike."""
    count = len(scale)
    gains = _PRIOR_TREND * np.eye(count, 3 * count, count)
    noise = _PRIOR_CORRELATION + (1 - _PRIOR_CORRELATION) * np.eye(count)
    reach, peers = np.full(3 * count, _REACH), _peers(np.zeros((1, count)), np.ones(1, bool), noise)
    return Dynamics(scale, 0 * scale, reach, gains, gains[:, :0], noise, *peers)


def fit_dynamics(history: Floats, waves: Floats, rows: Bools, usual: Floats) -> Dynamics:
    """One group's dynamics from some `rows` of its `history` (rounds, m), which may have gaps.

    `usual` (m) is the size of a step for a sensor that shows none.
    """
    from scipy.signal import lfilter

    count, sizes = history.shape[1], np.abs(np.diff(history, axis=0))
    known = np.isfinite(sizes)
    sizes, seen = np.nan_to_num(sizes), np.maximum(known.sum(axis=0), 1)
    scale = sizes.sum(axis=0) / seen
    for _ in range(3):
        cut = np.minimum(sizes, _LARGEST_STEP * scale)
        scale = _CUT_STEPS_GAIN * np.sqrt((cut**2).sum(axis=0) / seen)
    scale = np.where(known.any(axis=0), np.maximum(scale, _LEAST_SCALE * usual), usual)
    filled = interpolate(history.T).T
    levels = (filled - (level := filled[rows].mean(axis=0))) / scale
    steps = np.diff(levels, axis=0, prepend=levels[:1]).clip(-_LARGEST_STEP, _LARGEST_STEP)
    trends = [lfilter([keep], [1, -keep], steps, axis=0) for keep in KEEP[1:]]
    inputs = np.hstack([np.hstack([levels, *trends])[:-1], waves[1:]])[used := rows[1:]]
    steps, known = steps[1:][used], known[used]
    rms = np.sqrt((inputs**2).mean(axis=0))
    units = np.maximum(rms, np.repeat([1, 0.05], [count, len(rms) - count]))
    units[:count] *= np.sqrt(1 + _LEVEL_DOUBT * units[:count] ** 2 / len(inputs))
    units[3 * count :] = _WAVE_UNIT
    # The gains are shrunk toward one rule for all sensors. It has a coefficient for each part of
    # the sensor's own state, for each part of the group's mean state, and for each wave.
    own = np.eye(3 * count, len(rms)).reshape(3, count, -1)
    common = np.vstack([own.mean(axis=1), np.eye(len(rms))[3 * count :]])
    basis = np.hstack([own.swapaxes(0, 1), np.tile(common, (count, 1, 1))])
    gram = (basis @ (inputs.T @ inputs) @ basis.mT).sum(axis=0)
    gram += np.diag(_SHARED_PENALTY * gram.diagonal() / len(steps) + 1e-6)
    rule = np.linalg.solve(gram, np.matvec(basis, steps.T @ inputs).sum(axis=0))
    # A random walk seems to return to its own mean, by about this much (Dickey and Fuller).
    pulls = np.minimum(rule[[0, 3]].cumsum() + _FALSE_PULL / len(steps), 0)
    rule[0], rule[3] = pulls[0], pulls[1] - pulls[0]
    shared = rule @ basis
    inputs, rest = inputs / units, (steps - inputs @ shared.T) * known
    solutions = np.linalg.solve(
        inputs.T @ inputs + np.multiply.outer(_PENALTIES, np.eye(len(rms))), inputs.T
    )
    fits = solutions @ rest
    # Each round's miss is that of a fit which has not seen it.
    misses = (rest - inputs @ fits) * known / (1 - np.vecdot(inputs, solutions.mT))[..., None]
    best = ((misses**2).sum(axis=(1, 2)) * [_CLEARLY_LESS, 1]).argmin()
    fit, misses = fits[best], misses[best]
    roots = np.sqrt(known.sum(axis=0) + 1)
    noise = (misses.T @ misses + np.eye(count)) / np.outer(roots, roots)
    gains, cycle = np.hsplit(fit.T / units + shared, [3 * count])
    reach = _REACH * rms[: 3 * count]
    return Dynamics(scale, level, reach, gains, cycle, noise, *_peers(levels, rows, noise))


def _peers(levels: Floats, rows: Bools, noise: Floats) -> tuple[Array, Floats, Floats, Floats]:
    """The last four fields of `Dynamics`, from some `rows` of a group's `levels` (rounds, m)."""
    count, deviations = len(noise), np.sqrt(noise.diagonal())
    alike = (
        np.maximum(noise / np.outer(deviations, deviations) - np.eye(count), 0) ** _SHARPNESS + 1e-9
    )
    moves = (levels[_USUAL_SILENCE:] - levels[:-_USUAL_SILENCE]).clip(-_LARGEST_MOVE, _LARGEST_MOVE)
    levels, moves = levels[rows], moves[rows[_USUAL_SILENCE:]]
    ridge = _LEAST_RIDGE + _RIDGE_A_SENSOR * count / len(levels)
    by_level, by_move = (np.eye(count) - contrasts(one.T, ridge) for one in (levels, moves))
    quantiles = np.quantile(levels, _QUANTILES, axis=0).astype(np.float32)
    return quantiles, alike / alike.sum(axis=1, keepdims=True), by_level, by_move
