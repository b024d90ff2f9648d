"""How a group of sensors moves from one round to the next, fitted by ridge regression.

A sensor's state is its level and two fading sums of its steps: a quick trend and a slow one. The
group's next steps are

    step = gains @ state + cycle @ waves(time) + noise

so that a sensor may follow its own trend, another's, the time of day, or return to its mean.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.geometry import split
from motewise.sensing.fusion.silence.habits import Habits, find_habits

KEEP = np.array([1.0, 0.4, 0.85])
"""The share of the level, the quick trend and the slow trend that lasts a round."""

_LARGEST_STEP = 1.7
"""Steps are cut at this many of the sensor's usual ones: larger ones get reported anyway."""

_WHOLE, _GROUP = 64, 32
"""The most sensors that are one group, and the size of a larger network's groups."""

_PENALTIES = np.array([30, 100, 300, 1e3, 3e3, 1e4, 1e5])
_OWN_PENALTY = 0.1
"""The share of the penalty that falls on a sensor's own state."""

_SHARED_PENALTIES = 1e-6, 5.0, 10.0
"""In rounds: on what all sensors take from their own state, the group's mean and the cycles."""

_FALSE_PULL, _LEVEL_DOUBT = np.array([4.0, 9.0]), 100.0
"""Levels that wander far in few rounds fit anything, so their part of the fit is held back."""

_CUT_STEPS_GAIN, _LEAST_SCALE = 1.1, 0.05
"""What makes up for cutting normal steps, and the least usual step as a share of that guessed."""

_FOLDS, _LIKENESS_ROUNDS, _AXES = 3, 500, 8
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
    habits: Habits


def stacked(groups: list[Dynamics]) -> Dynamics:
    """Single groups' dynamics as one."""
    *arrays, habits = zip(*groups, strict=True)
    return Dynamics._make(
        [*map(np.array, arrays), Habits(*map(np.array, zip(*habits, strict=True)))]
    )


def find_groups(history: Floats) -> Ints:
    """(groups, m): sensors that move alike. A group that is short borrows another's sensors."""
    count = history.shape[1]
    if count <= _WHOLE:
        return np.arange(count)[None]
    recent = history[-_LIKENESS_ROUNDS:]
    moves = np.vstack([np.zeros(count), np.sign(np.nan_to_num(recent[2:] - recent[:-2]))])
    moves /= np.linalg.norm(moves, axis=0) + 1e-9
    axes = np.linalg.eigh(moves @ moves.T)[1][:, -_AXES:]
    parts = split(moves.T @ axes, _GROUP)
    size, order = max(map(len, parts)), np.tile(np.concatenate(parts), 2)
    starts = np.cumsum([0, *map(len, parts[:-1])])
    return np.asarray(order[starts[:, None] + np.arange(size)])


def guess_dynamics(scale: Floats, waves: int) -> Dynamics:
    """One group's dynamics before any history: a mild trend, and steps that are a little alike."""
    count = len(scale)
    gains = _PRIOR_TREND * np.eye(count, 3 * count, count)
    noise = _PRIOR_CORRELATION + (1 - _PRIOR_CORRELATION) * np.eye(count)
    reach, cycle = np.full(3 * count, _REACH), np.zeros((count, waves))
    habits = find_habits(np.zeros((1, count)), np.ones(1, bool), noise)
    return Dynamics(scale, np.zeros(count), reach, gains, cycle, noise, habits)


def fit_dynamics(history: Floats, waves: Floats, rows: Bools, usual: Floats) -> Dynamics:
    """One group's dynamics from some `rows` of its `history` (rounds, m), which may have gaps.

    `usual` (m) is the size of a step for a sensor that shows none.
    """
    from scipy.signal import lfilter

    count, changes = history.shape[1], np.diff(history, axis=0)
    known = np.isfinite(changes)
    changes, seen = np.where(known, changes, 0), np.maximum(known.sum(axis=0), 1)
    scale = np.abs(changes).sum(axis=0) / seen
    for _ in range(3):
        cut = np.minimum(np.abs(changes), _LARGEST_STEP * scale)
        scale = _CUT_STEPS_GAIN * np.sqrt((cut**2).sum(axis=0) / seen)
    scale = np.where(known.any(axis=0), np.maximum(scale, _LEAST_SCALE * usual), usual)
    filled = pd.DataFrame(history).interpolate(limit_direction="both").fillna(0).to_numpy()
    level = filled[rows].mean(axis=0)
    levels = (filled - level) / scale
    steps = np.diff(levels, axis=0, prepend=levels[:1]).clip(-_LARGEST_STEP, _LARGEST_STEP)
    trends = [lfilter([keep], [1, -keep], steps, axis=0) for keep in KEEP[1:]]
    used = rows[1:]
    states, known = np.hstack([levels, *trends])[:-1][used], known[used]
    inputs, steps = np.hstack([states, waves[1:][used]]), steps[1:][used]
    # The penalty is chosen, and the noise measured, on rounds that the fit has not seen.
    folds = np.arange(len(steps)) * 2 * _FOLDS // len(steps) % _FOLDS
    misses = np.empty((len(_PENALTIES), *steps.shape))
    for out in (folds == fold for fold in range(_FOLDS)):
        fits = _ridge(inputs[~out], steps[~out], known[~out], _PENALTIES)
        misses[:, out] = (steps[out] - inputs[out] @ fits.mT) * known[out]
    best = int((misses**2).sum(axis=(1, 2)).argmin())
    (fit,) = _ridge(inputs, steps, known, _PENALTIES[best : best + 1])
    noise, reach = _noise(misses[best], known), _REACH * np.sqrt((states**2).mean(axis=0))
    gains, cycle = np.hsplit(fit, [3 * count])
    return Dynamics(scale, level, reach, gains, cycle, noise, find_habits(levels, rows, noise))


def _ridge(inputs: Floats, steps: Floats, known: Bools, penalties: Floats) -> Floats:
    """(penalties, m, inputs): a rule that all sensors share, plus each one's shrunk departure."""
    rounds, count = steps.shape
    states, waves = inputs[:, : 3 * count].reshape(rounds, 3, count), inputs[:, 3 * count :]
    common, sensors = np.hstack([states.mean(axis=2), waves]), known.sum(axis=1)
    own = (states * known[:, None]).transpose(1, 0, 2).reshape(3, -1)
    cross = own.reshape(3, rounds, count).sum(axis=2) @ common
    gram = np.block([[own @ own.T, cross], [cross.T, common.T * sensors @ common]])
    moments = np.append(own @ steps.ravel(), (steps * known).sum(axis=1) @ common)
    *by_state, by_wave = _SHARED_PENALTIES
    shrink = np.repeat([*by_state, by_wave * count], [3, 3, waves.shape[1]]) / rounds
    rule = np.linalg.solve(gram + np.diag(shrink * gram.diagonal() + 1e-6), moments)
    # A random walk seems to return to its own mean, by about this much (Dickey and Fuller).
    pulls = np.minimum([rule[0], rule[0] + rule[3]] + _FALSE_PULL / rounds, 0)
    rule[0], rule[3] = pulls[0], pulls[1] - pulls[0]
    mixed = np.kron(rule[:3], np.eye(count)) + rule[3:6].repeat(count) / count
    shared = np.hstack([mixed, np.tile(rule[6:], (count, 1))])

    sizes = np.maximum(np.sqrt((inputs**2).mean(axis=0)), 0.05)
    sizes[:count], sizes[3 * count :] = np.maximum(sizes[:count], 1), 0.35
    sizes[:count] *= np.sqrt(1 + _LEVEL_DOUBT * sizes[:count] ** 2 / rounds)
    scaled = inputs / sizes
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    moments = ((steps - inputs @ shared.T) * known).T @ scaled
    mine, fits = np.arange(3 * count).reshape(3, count).T, []
    for penalty in penalties:
        inverse = vectors / (values + penalty) @ vectors.T
        fit = moments @ inverse
        # Woodbury's identity eases the penalty on three inputs a sensor.
        corner = (
            np.eye(3) / (penalty * (1 - _OWN_PENALTY)) - inverse[mine[..., None], mine[:, None]]
        )
        eased = np.linalg.solve(corner, np.take_along_axis(fit, mine, axis=1)[..., None])
        fits.append(shared + (fit + (eased * inverse[mine]).sum(axis=1)) / sizes)
    return np.array(fits)


def _noise(misses: Floats, known: Bools) -> Floats:
    """The misses' covariance, with its correlations shrunk toward their mean."""
    rounds, count = misses.shape
    products = misses.T @ misses + np.eye(count)
    lengths = np.sqrt(products.diagonal())
    correlation = products / np.outer(lengths, lengths)
    mean = max((correlation.sum() - count) / max(count**2 - count, 1), 0)
    correlation += count / (count + rounds) * (mean + (1 - mean) * np.eye(count) - correlation)
    deviations = lengths / np.sqrt(known.sum(axis=0) + 1)
    return np.asarray(correlation * np.outer(deviations, deviations))
