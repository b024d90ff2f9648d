"""Positions for sensors that have none, from how alike their readings move (Isomap)."""

import numpy as np
from scipy.special import softmax

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.fitting.moments import levels_and_offsets
from motewise.sensing.fusion.geometry import extent
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.series import interpolate

_ROUNDS = 2000  # the latest, that sensors without a position are compared on
_FEWEST_READINGS = 4  # that a sensor needs for that
_LAGS = (0, 0.2), (1, 0.4), (4, 0.4)  # of the changes that are compared, each with its weight
_LANDMARKS, _AXES = 256, 12  # of the inferred positions
_NEIGHBOURS = 4  # the most similar sensors, that paths lead through
_CHUNK = 1024  # sensors that are compared with all the others at once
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


def _features(readings: Floats) -> Floats:
    """(n, f), of length 1: each sensor's departures from the common level, and their changes."""
    departures = interpolate((readings - np.add.outer(*levels_and_offsets(readings))).T)
    parts = []
    for lag, weight in _LAGS:
        part = departures[:, lag:] - departures[:, :-lag] if lag else departures
        parts.append(weight**0.5 * part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-300))
    return np.hstack(parts)


def _isomap(features: Floats) -> Floats:
    """Classical scaling of the shortest paths from a few landmarks, through similar sensors."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    count = len(features)
    degree, landmarks = min(_NEIGHBOURS + 1, count), np.arange(0, count, count // _LANDMARKS + 1)
    nearest, lengths, direct = [], [], []
    for start in range(0, count, _CHUNK):
        gaps = np.sqrt(np.maximum(2 - 2 * features[start : start + _CHUNK] @ features.T, 1e-12))
        nearest.append(np.argpartition(gaps, degree - 1, axis=1)[:, :degree])
        lengths.append(np.take_along_axis(gaps, nearest[-1], axis=1))
        direct.append(gaps[:, landmarks])
    edges = np.vstack(lengths).ravel(), np.vstack(nearest).ravel(), degree * np.arange(count + 1)
    paths = dijkstra(csr_array(edges, (count, count)), directed=False, indices=landmarks).T
    # Groups that no path joins lie as far apart as any two sensors in one group.
    paths = np.where(np.isfinite(paths), paths, paths[np.isfinite(paths)].max() + np.vstack(direct))
    centred = paths**2 - np.mean(paths[landmarks] ** 2, axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(-centred[landmarks] / 2)
    values, vectors = values[-_AXES:], vectors[:, -_AXES:]
    return np.asarray(
        -centred / 2 @ vectors / np.sqrt(np.maximum(values, 1e-9 * values[-1] + 1e-300))
    )
