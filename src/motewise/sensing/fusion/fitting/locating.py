"""Positions for sensors that have none, from how alike their readings move (Isomap)."""

import numpy as np
from scipy.special import softmax

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.fitting.moments import levels_and_offsets
from motewise.sensing.fusion.layout import SensorLayout, extent
from motewise.sensing.series import Group, interpolate, near_groups, similar_groups

_WHOLE, _CORE, _HALO = 256, 64, 24  # the most sensors in one patch; else a patch's own, and others
_ROUNDS = 2000  # the latest, that sensors without a position are compared on
_FEWEST_READINGS = 4  # that a sensor needs for that
_LAGS = (0, 0.2), (1, 0.4), (4, 0.4)  # of the changes that are compared, each with its weight
_AXES = 12  # of the inferred positions
_NEIGHBOURS = 4  # the most similar sensors, that paths lead through
_PLACED_SHARE = 0.4  # of the sensors, from which the given positions are kept
_SHARPNESS = 12.0  # of a placed sensor's pull, in nats over the correlation


def locate(layout: SensorLayout, readings: Floats) -> SensorLayout:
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
        found = _isomap(features)
        positions = np.full((len(heard), found.shape[1]), np.nan)
        positions[heard] = found / extent(found)
    return layout._replace(positions=positions)


def find_patches(layout: SensorLayout, readings: Floats) -> tuple[Group, ...]:
    """The sensors that are filtered together: those that are near, or else that move alike."""
    if layout.placed.mean() < _PLACED_SHARE and len(readings) >= _FEWEST_READINGS:
        return similar_groups([readings.T], _CORE, _HALO, _WHOLE)
    located = locate(layout, readings) if len(layout.floors) > _WHOLE else layout
    return near_groups(located.stacked(), _CORE, _HALO, _WHOLE)


def _features(readings: Floats) -> Floats:
    """(n, f), of length 1: each sensor's departures from the common level, and their changes."""
    departures = interpolate((readings - np.add.outer(*levels_and_offsets(readings))).T)
    parts = []
    for lag, weight in _LAGS:
        part = departures[:, lag:] - departures[:, :-lag] if lag else departures
        parts.append(weight**0.5 * part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-300))
    return np.hstack(parts)


def _isomap(features: Floats) -> Floats:
    """Classical scaling of the shortest paths between the sensors, through similar ones."""
    from scipy.sparse.csgraph import shortest_path

    gaps = np.sqrt(np.maximum(2 - 2 * features @ features.T, 1e-12))
    reach = np.sort(gaps)[:, : _NEIGHBOURS + 1].max(axis=1, keepdims=True)
    paths = shortest_path(gaps * (gaps <= reach), directed=False)
    # Groups that no path joins lie as far apart as any two sensors in one group.
    paths = np.where(np.isfinite(paths), paths, paths[np.isfinite(paths)].max() + gaps)
    centring = np.eye(len(paths)) - 1 / len(paths)
    values, vectors = np.linalg.eigh(centring @ paths**2 @ centring / -2)
    return np.asarray(vectors * np.sqrt(values.clip(0)))[:, -_AXES:]
