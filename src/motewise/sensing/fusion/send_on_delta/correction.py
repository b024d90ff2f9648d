"""From a silent sensor's features to its place in the band, with an interval.

The filter takes the noise as normal and the dynamics as linear, and they are neither. So a small
network learns its errors, on the history as the devices would have reported it.
"""

import numpy as np

from motewise._runtime.arrays import Array, Floats
from motewise.sensing.fusion.perceptron import Weights, outputs, train
from motewise.sensing.fusion.send_on_delta.features import FEATURES, SIGNED

_TAIL = 0.017
"""The share of readings beyond each end of an interval. It leaves room for lost reports."""

_EDGE = 0.97
"""An end that is further out goes to the band's edge, where rounded readings often lie."""

_SIZES, _EPOCHS, _BATCH, _DECAY = (24, 24, 3), 8, 512, 0.6
_LEAST_STEPS = 200
_PLAIN_WIDTH, _PLAIN_LEAST = 2.0, 0.7
"""Uncorrected, an interval reaches this many deviations, and at least this share of the band."""

_ESTIMATE, _LOG_DEVIATION = map(FEATURES.index, ("estimate", "log_deviation"))
_TURN = np.where(np.isin(FEATURES, [*SIGNED, "upright"]), -1, 1).astype(np.float32)
"""The factor on each feature that turns the readings upside down."""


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
