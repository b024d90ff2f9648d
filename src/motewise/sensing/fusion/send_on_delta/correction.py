"""From all that hints at where a silent sensor is in its band to an estimate, with an interval.

The filter takes the noise as normal and the dynamics as linear, and they are neither. So a small
network learns its errors from features of the round, on the history as the devices would have
reported it.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats
from motewise.sensing.fusion.perceptron import Weights, outputs, train
from motewise.sensing.fusion.send_on_delta.dynamics import Dynamics
from motewise.sensing.fusion.send_on_delta.filter import Belief, observe, predict

_TAIL = 0.017
"""The share of readings beyond each end of an interval. It leaves room for lost reports."""

_EDGE = 0.97
"""An end that is further out goes to the band's edge, where rounded readings often lie."""

_SIZES, _EPOCHS, _BATCH, _DECAY = (24, 24, 3), 8, 512, 0.6
_LEAST_STEPS = 200
_PLAIN_WIDTH, _PLAIN_LEAST = 2.0, 0.7
"""Uncorrected, an interval reaches this many deviations, and at least this share of the band."""

SIGNED = (
    "estimate", "before_own_band", "predicted", "by_peers", "quick_trend", "slow_trend",
    "jump_1", "jump_2", "jump_3", "peers_jump", "peers_move", "predicted_move", "band_move",
    "summed_peers_jump", "summed_peers_move", "summed_predicted_move", "summed_band_move",
    "fading_jump", "usual_place", "rank",
)  # fmt: skip
"""The features that change sign if the readings are turned upside down."""

FEATURES = (
    *SIGNED, "log_deviation", "volatility", "log_width", "age_1", "age_2", "age_3",
    "recent_activity", "usual_activity", "peers_sent", "peers_activity", "commonness", "upright",
)  # fmt: skip
"""The inputs of the correcting network, in the order that its saved weights expect."""

_ESTIMATE, _LOG_DEVIATION = map(FEATURES.index, ("estimate", "log_deviation"))
_TURN = np.where(np.isin(FEATURES, [*SIGNED, "upright"]), -1, 1).astype(np.float32)
"""The factor on each feature that turns the readings upside down."""

_ACTIVITY_PACES = np.array([0.3, 0.04])[:, None, None]
_USUAL_SHARE, _LARGEST_MOVE = 0.2, 2.5


class Recent(NamedTuple):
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
    def blank(cls, groups: int, size: int) -> "Recent":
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


@np.errstate(invalid="ignore")
def follow(
    dynamics: Dynamics, recent: Recent, heard: Heard, waves: Floats, rounds: float
) -> tuple[Recent, Array]:
    """The state after a round, and its `FEATURES` (groups, m, features).

    Places and moves are in half-widths of the band, and places count from its middle. The constant
    factors bring the features to about the same size.
    """
    size, sent = heard.half.shape[1], np.isfinite(heard.readings)
    prior, last = predict(dynamics, recent.belief, waves, rounds), recent.belief.mean[:, :size]
    expected = prior.mean[:, :size].copy()
    known = np.where(sent, heard.readings, heard.middle)
    middle, half = (known - dynamics.level) / dynamics.scale, heard.half / dynamics.scale
    belief, before = observe(prior, middle, np.where(sent, 0 * middle, half + 0 * middle))
    level, quick, slow = belief.mean.reshape(-1, 3, size).transpose(1, 0, 2)
    variance = belief.covariance.diagonal(axis1=1, axis2=2)[:, :size]

    unit, activity = 1 / half, recent.activity + _ACTIVITY_PACES * (sent - recent.activity)
    shifts = np.array([heard.readings - heard.middle, heard.middle - recent.middle])
    jump, drift = _or_zero(shifts) / heard.half
    theirs = np.matvec(
        dynamics.similarity, [jump.clip(-_LARGEST_MOVE, _LARGEST_MOVE), sent, activity[0]]
    )
    their_move = (np.matvec(dynamics.by_move, level - last) * unit).clip(
        -_LARGEST_MOVE, _LARGEST_MOVE
    )
    moves = np.array([theirs[0], their_move, (expected - last) * unit, drift])
    places = (
        np.array([level, before, expected, np.matvec(dynamics.by_level, level)]) - middle
    ) * unit
    since, ages = recent.since + moves, recent.ages.copy()
    ages[0] += rounds
    # The history's values in a band show floors, set points and skew, which a normal law cannot.
    offsets = (dynamics.quantiles - np.float32(middle[:, None])) * np.float32(unit[:, None])
    inside = np.abs(offsets) < 1
    count = inside.sum(axis=1, dtype=np.float32)
    features = np.array([
        *places,  # estimate, before_own_band, predicted, by_peers
        quick * unit,  # quick_trend
        slow * unit,  # slow_trend
        *recent.jumps,  # jump_1 to jump_3
        *moves[:3],  # peers_jump, peers_move, predicted_move
        3 * drift,  # band_move
        *since,  # those four, summed since the last report
        np.sign(recent.jumps[0]) / np.maximum(ages[0], 1),  # fading_jump
        2 * (offsets * inside).sum(axis=1) / (count + 1),  # usual_place
        np.sign(offsets).mean(axis=1),  # rank
        np.log(np.maximum(variance * unit**2, 1e-4)) / 2,  # log_deviation
        belief.volatility / 2,  # volatility
        np.log(half),  # log_width
        *np.log1p(ages),  # age_1 to age_3
        *(3 * activity),  # recent_activity, usual_activity
        2 * theirs[1],  # peers_sent
        3 * theirs[2],  # peers_activity
        np.log1p(count) / 2,  # commonness
        np.full(half.shape, 0.5),  # upright
    ], np.float32)  # fmt: skip
    jumps = np.where(sent, np.concatenate([jump[None], recent.jumps[:2]]), recent.jumps)
    ages = np.where(sent, np.concatenate([0 * ages[:1], ages[:2]]), ages)
    return Recent(belief, jumps, ages, activity, since * ~sent, known), _or_zero(
        features
    ).transpose(1, 2, 0)


def _or_zero(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def place_in_band(weights: Weights, features: Array, is_lossy: bool) -> Floats:
    """The mean, low and high (3, ...) as offsets from the middle, in half-widths.

    They lie within the band, unless a report may have been lost.
    """
    places = _uncorrected(features)
    if weights:
        inputs = np.arcsinh(features)
        upright, turned = outputs(weights, np.array([inputs, inputs * _TURN]))
        places += (upright - turned[..., [0, 2, 1]]) / 2
    mean, low, high = np.moveaxis(places, -1, 0)
    if not is_lossy:
        mean = mean.clip(-_EDGE, _EDGE)
        low, high = np.where(low < -_EDGE, -1, low), np.where(high > _EDGE, 1, high)
    return np.array([mean, np.minimum(low, mean), np.maximum(high, mean)], float)


def learn_correction(features: Array, offsets: Floats) -> Weights:
    """Fit the mean by least squares, and the ends by the pinball loss.

    Half of the samples are turned upside down, and the feature `upright` says which. What holds
    both ways is thus learnt from twice the samples.
    """
    order = np.random.default_rng(0).permutation(len(features))
    features, offsets = features[order], offsets[order].astype(np.float32)
    features[::2], offsets[::2] = features[::2] * _TURN, -offsets[::2]
    targets = offsets[:, None] - _uncorrected(features)
    levels = np.array([0, _TAIL, 1 - _TAIL], np.float32)

    def slope(found: Array, rows: slice) -> Array:
        misses = found - targets[rows]
        slopes: Array = (misses > 0) - levels
        slopes[:, 0] = misses[:, 0]
        return slopes

    steps = max(_EPOCHS * len(features) // _BATCH, _LEAST_STEPS)
    return train(np.arcsinh(features), _SIZES, slope, steps, _BATCH, _DECAY)


def _uncorrected(features: Array) -> Array:
    mean = features[..., _ESTIMATE].clip(-1, 1)
    reach = np.maximum(_PLAIN_WIDTH * np.exp(features[..., _LOG_DEVIATION]), _PLAIN_LEAST)
    return np.stack([mean, np.maximum(mean - reach, -1), np.minimum(mean + reach, 1)], axis=-1)
