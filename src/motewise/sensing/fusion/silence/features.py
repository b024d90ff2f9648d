"""One round of the filter, and all that hints at where in its band each silent sensor is."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats
from motewise.sensing.fusion.silence.censored import Belief, observe, predict
from motewise.sensing.fusion.silence.dynamics import Dynamics

SIGNED = 20
"""The first features change sign if the readings are turned upside down. The others do not."""

_ACTIVITY_PACES = np.array([0.3, 0.04])[:, None, None]
_USUAL_SHARE, _LARGEST_MOVE = 0.2, 2.5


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
    """(4): sums since the last report, of the four `moves` in `follow`."""
    middle: Floats

    @classmethod
    def blank(cls, groups: int, size: int) -> "Trail":
        since = np.zeros((4, groups, size))
        ages, activity = since[:3] + 1 / _USUAL_SHARE, since[:2] + _USUAL_SHARE
        return cls(Belief.blank(groups, size), since[:3], ages, activity, since, since[0] * np.nan)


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
    one after the signed ones is the log of its standard deviation. The constant factors bring
    the features to about the same size.
    """
    size, sent, habits = heard.half.shape[1], np.isfinite(heard.readings), dynamics.habits
    prior, last = predict(dynamics, trail.belief, waves, rounds), trail.belief.mean[:, :size]
    expected = prior.mean[:, :size].copy()
    known = np.where(sent, heard.readings, heard.middle)
    middle, half = (known - dynamics.level) / dynamics.scale, heard.half / dynamics.scale
    belief, before = observe(prior, middle, np.where(sent, 0 * middle, half + 0 * middle))
    level, quick, slow = belief.mean.reshape(-1, 3, size).transpose(1, 0, 2)
    variance = belief.covariance.diagonal(axis1=1, axis2=2)[:, :size]

    unit, activity = 1 / half, trail.activity + _ACTIVITY_PACES * (sent - trail.activity)
    jump, drift = _or_zero(np.array([heard.readings - heard.middle, heard.middle - trail.middle]))
    jump, drift = jump / heard.half, drift / heard.half
    their_jumps, *their_activity = np.matvec(
        habits.likeness, np.array([_capped(jump), 2.0 * sent, 3 * activity[0]])
    )
    their_move = _capped(np.matvec(habits.by_move, level - last) * unit)
    moves = np.array([their_jumps, their_move, (expected - last) * unit, drift])
    places = np.array([level, before, expected, np.matvec(habits.by_level, level)])
    since, ages = trail.since + moves, trail.ages.copy()
    ages[0] += rounds
    usual_place, rank, commonness = _usual_values(habits.quantiles, middle, unit)
    features = np.array([
        *((places - middle) * unit), quick * unit, slow * unit, *trail.jumps, *moves[:3], 3 * drift,
        *since, np.sign(trail.jumps[0]) / np.maximum(ages[0], 1), 2 * usual_place, rank,
        np.log(np.maximum(variance * unit**2, 1e-4)) / 2, belief.volatility / 2, np.log(half),
        *np.log1p(ages), *(3 * activity), *their_activity, commonness, np.full(half.shape, 0.5),
    ], np.float32)  # fmt: skip
    jumps = np.where(sent, np.concatenate([jump[None], trail.jumps[:2]]), trail.jumps)
    ages = np.where(sent, np.concatenate([0 * ages[:1], ages[:2]]), ages)
    trail = Trail(belief, jumps, ages, activity, since * ~sent, known)
    return trail, _or_zero(features).transpose(1, 2, 0)


def _usual_values(quantiles: Array, middle: Floats, unit: Floats) -> tuple[Array, Array, Array]:
    """The mean of the history's values in each band, the middle's rank, and how many they are.

    They show floors, set points and skew, which a normal law cannot.
    """
    offsets = (quantiles - middle.astype(np.float32)[:, None]) * unit.astype(np.float32)[:, None]
    inside = np.abs(offsets) < 1
    count = inside.sum(axis=1, dtype=np.float32)
    mean = (offsets * inside).sum(axis=1) / (count + 1)
    return mean, np.sign(offsets).mean(axis=1), np.log1p(count) / 2


def _capped(moves: Floats) -> Floats:
    return np.minimum(np.maximum(moves, -_LARGEST_MOVE), _LARGEST_MOVE)


def _or_zero(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
