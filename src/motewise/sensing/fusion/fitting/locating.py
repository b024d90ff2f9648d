"""Positions for sensors that have none, from how alike their readings move."""

import numpy as np
from scipy.special import softmax

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.fitting.moments import levels_and_offsets
from motewise.sensing.fusion.geometry import extent
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.series import interpolate

_ROUNDS = 2000  # the latest, that sensors without a position are compared on
_FEWEST_READINGS = 4  # that a sensor needs for that
_LAGS = (0, 0.2), (1, 0.4), (4, 0.4)  # of the changes that are compared, each with its weight
_LANDMARKS, _AXES = 256, 12  # of the inferred positions
_PLACED_SHARE = 0.4  # of the sensors, from which the given positions are kept
_SHARPNESS = 12.0  # of a placed sensor's pull, in nats over the correlation


def locate(layout: Layout, readings: Floats) -> Layout:
    """`layout`, with a position for each sensor that has enough `readings` (rounds, n)."""
    placed, readings = layout.placed, readings[-_ROUNDS:]
    heard = np.isfinite(readings).sum(axis=0) >= _FEWEST_READINGS
    if not (heard & ~placed).any() or heard.sum() < 3:
        return layout
    features, anchors = _features(readings[:, heard]), placed[heard]
    if anchors.mean() >= _PLACED_SHARE:
        # Each stands among the placed sensors that it is most like.
        likeness = features[~anchors] @ features[anchors].T
        positions = layout.positions.copy()
        weights = softmax(_SHARPNESS * likeness, axis=1)
        positions[heard & ~placed] = weights @ positions[heard & placed]
    else:
        # Classical scaling: the principal axes of the features, as a few landmarks show them.
        features -= features.mean(axis=0)
        landmarks = features[:: len(features) // _LANDMARKS + 1]
        found = features @ np.linalg.svd(landmarks, full_matrices=False).Vh[:_AXES].T
        positions = np.full((len(heard), found.shape[1]), np.nan)
        positions[heard] = found / extent(found)
    return layout._replace(positions=positions)


def _features(readings: Floats) -> Floats:
    """(n, f), of length 1: each sensor's departures from the common level, and their changes."""
    departures = interpolate((readings - np.add.outer(*levels_and_offsets(readings))).T)
    parts = []
    for lag, weight in _LAGS:
        part = departures[:, lag:] - departures[:, :-lag] if lag else departures
        parts.append(weight**0.5 * part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-300))
    return np.hstack(parts)
