"""One round of the filter, and all that hints at where in its band each silent sensor is."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats
from motewise.sensing.fusion.silence.censored import Belief, observe, predict
from motewise.sensing.fusion.silence.dynamics import Dynamics

SIGNED = 15
"""The first features change sign if the readings are turned upside down. The others do not."""

_ACTIVITY_PACES = np.array([0.3, 0.04])[:, None, None]
_USUAL_SHARE = 0.2


class Trail(NamedTuple):
    """The filter's belief and the latest reports. The arrays end with (groups, m)."""

    belief: Belief
    jumps: Floats
    """(3): how far the last three reports were from the middle of their bands, in half-widths."""
    ages: Floats
    """(3): the rounds since the last report, and between those before it."""
    activity: Floats
    """(2): the share of rounds with a report, lately and for longer."""
    since: Floats
    """(3): summed since the last report: similar sensors' jumps, the filter's and band's steps."""
    middle: Floats

    @classmethod
    def blank(cls, groups: int, size: int) -> "Trail":
        jumps, since, middle = np.zeros((3, 3, groups, size))
        ages, activity = jumps + 1 / _USUAL_SHARE, jumps[:2] + _USUAL_SHARE
        return cls(Belief.blank(groups, size), jumps, ages, activity, since, middle[0] * np.nan)


class Heard(NamedTuple):
    """A round as the center knows it, in the readings' unit. Each array is (groups, m)."""

    readings: Floats
    """NaN where there is no report."""
    middle: Floats
    half: Floats
    """A silent sensor is within `half` of `middle`. The middle is NaN if nothing is known."""


def follow(
    dynamics: Dynamics, trail: Trail, heard: Heard, waves: Floats, rounds: float
) -> tuple[Trail, Array]:
    """The trail after a round, and its features (groups, m, features).

    The first feature is the filter's own answer: the offset from the middle, in half-widths. The
    one after the signed ones is the log of its standard deviation.
    """
    size, sent = heard.half.shape[1], np.isfinite(heard.readings)
    prior = predict(dynamics, trail.belief, waves, rounds)
    expected = prior.mean[:, :size].copy()
    step = expected - trail.belief.mean[:, :size]
    known = np.where(sent, heard.readings, heard.middle)
    middle, half = (known - dynamics.level) / dynamics.scale, heard.half / dynamics.scale
    belief, before = observe(prior, middle, np.where(sent, 0 * middle, half + 0 * middle))

    unit = 1 / half
    jump, drift = _or_zero(np.array([heard.readings - heard.middle, heard.middle - trail.middle]))
    jump, drift = jump / heard.half, drift / heard.half
    activity = trail.activity + _ACTIVITY_PACES * (sent - trail.activity)
    around = np.array([np.minimum(np.maximum(jump, -2), 2), 2.0 * sent, 3 * activity[0]])
    around = np.matvec(dynamics.likeness, around)
    since, ages = trail.since + np.array([around[0], step * unit, drift]), trail.ages.copy()
    ages[0] += rounds
    level, quick, slow = belief.mean.reshape(-1, 3, size).transpose(1, 0, 2)
    variance = belief.covariance.diagonal(axis1=1, axis2=2)[:, :size]
    direction = np.sign(trail.jumps[0])
    features = np.array([
        (level - middle) * unit, (before - middle) * unit, (expected - middle) * unit,
        step * unit, quick * unit, slow * unit, *trail.jumps, around[0], *since, 3 * drift,
        direction / np.maximum(ages[0], 1),
        np.log(np.maximum(variance * unit**2, 1e-4)) / 2, belief.volatility / 2, *np.log1p(ages),
        *(3 * activity), *around[1:], np.full(half.shape, 0.5),
    ], np.float32)  # fmt: skip
    jumps = np.where(sent, np.concatenate([jump[None], trail.jumps[:2]]), trail.jumps)
    ages = np.where(sent, np.concatenate([0 * ages[:1], ages[:2]]), ages)
    trail = Trail(belief, jumps, ages, activity, since * ~sent, known)
    return trail, _or_zero(features).transpose(1, 2, 0)


def _or_zero(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
