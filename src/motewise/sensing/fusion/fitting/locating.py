"""Positions for sensors that have none, from how alike their readings move (Isomap)."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.fitting.moments import levels_and_offsets
from motewise.sensing.fusion.geometry import extent
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.locating
_LANDMARKS, _CHUNK = 256, 1024


def locate(layout: Layout, readings: Floats) -> Layout:
    """`layout`, with a position for each sensor that has enough `readings` (rounds, n)."""
    placed, readings = layout.placed, readings[-_RULES.rounds :]
    heard = np.isfinite(readings).sum(axis=0) >= _RULES.fewest_readings
    if not (heard & ~placed).any() or heard.sum() < 3:
        return layout
    features, anchors = _features(readings[:, heard]), placed[heard]
    if anchors.mean() >= _RULES.placed_share:
        # Each stands among the placed sensors that it is most like.
        likeness = features[~anchors] @ features[anchors].T
        weights = np.exp(_RULES.sharpness * (likeness - likeness.max(axis=1, keepdims=True)))
        positions = layout.positions.copy()
        found = weights @ layout.positions[heard & placed] / weights.sum(axis=1, keepdims=True)
        positions[heard & ~placed] = found
    else:
        found = _isomap(features)
        positions = np.full((len(heard), found.shape[1]), np.nan)
        positions[heard] = found / extent(found)
    return layout._replace(positions=positions)


def _features(readings: Floats) -> Floats:
    """(n, f), of length 1: each sensor's departures from the common level, and their changes."""
    departures = (readings - np.add.outer(*levels_and_offsets(readings))).T
    ticks = np.arange(len(readings))
    for row, seen in zip(departures, np.isfinite(departures), strict=True):
        row[:] = np.interp(ticks, ticks[seen], row[seen])
    parts = []
    for lag, weight in _RULES.lags:
        part = departures[:, lag:] - departures[:, :-lag] if lag else departures
        parts.append(weight**0.5 * part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-300))
    return np.hstack(parts)


def _isomap(features: Floats) -> Floats:
    """Classical scaling of the shortest paths from a few landmarks, through similar sensors."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    count = len(features)
    degree, landmarks = (
        min(_RULES.neighbours + 1, count),
        np.arange(0, count, count // _LANDMARKS + 1),
    )
    nearest, lengths, direct = [], [], []
    for start in range(0, count, _CHUNK):
        gaps = np.sqrt(np.maximum(2 - 2 * features[start : start + _CHUNK] @ features.T, 1e-12))
        nearest.append(np.argpartition(gaps, degree - 1, axis=1)[:, :degree])
        lengths.append(np.take_along_axis(gaps, nearest[-1], axis=1))
        direct.append(gaps[:, landmarks])
    edges = (
        np.ravel(np.vstack(lengths)),
        np.ravel(np.vstack(nearest)),
        degree * np.arange(count + 1),
    )
    paths = dijkstra(csr_array(edges, (count, count)), directed=False, indices=landmarks).T
    # Groups that no path joins lie as far apart as any two sensors in one group.
    paths = np.where(np.isfinite(paths), paths, paths[np.isfinite(paths)].max() + np.vstack(direct))
    centred = paths**2 - np.mean(paths[landmarks] ** 2, axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(-centred[landmarks] / 2)
    values, vectors = values[-_RULES.axes :], vectors[:, -_RULES.axes :]
    return np.asarray(
        -centred / 2 @ vectors / np.sqrt(np.maximum(values, 1e-9 * values[-1] + 1e-300))
    )
