"""News from the rest of a large network, for the patches that had hardly a poll."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.fitting.moments import levels_and_offsets
from motewise.sensing.fusion.gating import ODD
from motewise.sensing.fusion.kalman import with_average
from motewise.sensing.fusion.tracking import Track
from motewise.sensing.series import Group

_STARVED = 4  # a patch with fewer readings hears from the others
_ROUNDS = 500  # the latest, whose changes show the patches' correlation
_USUAL, _PRIOR = 0.6, 3.0  # that correlation beforehand, and its weight in rounds
_LEAST_VARIANCE = 0.5  # the least share of its level's variance that a patch keeps


def patch_correlation(patches: tuple[Group, ...], readings: Floats) -> Floats:
    """(P, P): how alike the changes of the patches' levels are, in `readings` (rounds, n)."""
    count, readings = len(patches), readings[-_ROUNDS:]
    changes = np.zeros((count, max(len(readings) - 1, 0)))
    for row, patch in zip(changes, patches if count > 1 else (), strict=False):
        if np.isfinite(own := readings[:, patch.own]).any():
            row[:] = np.diff(levels_and_offsets(own)[0])
            row /= np.linalg.norm(row) or 1
    share = len(readings) / (len(readings) + _PRIOR)
    correlation = share * changes @ changes.T
    known = np.linalg.norm(changes, axis=1)  # 1, or 0 for a patch that was never heard
    correlation += (1 - share * np.outer(known, known)) * _USUAL
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation)


def coupled(
    patches: tuple[Group, ...], tracks: tuple[Track, ...], correlation: Floats, readings: Floats
) -> tuple[Track, ...]:
    """The tracks, after each starved patch has heard what the others' readings say of its level.

    Each patch's level is off its prediction by u deviations, where u has this `correlation`. The
    mean innovation of a patch's own readings observes its u. What all the others say of one u is
    again one observation with noise, which that patch's filter takes.
    """
    told = np.isfinite(readings)
    starved = [np.count_nonzero(told[patch.sensors]) < _STARVED for patch in patches]
    if not any(starved) or not told.any():
        return tracks
    deviations, precisions, values = np.zeros((3, len(patches)))
    for p, (patch, track) in enumerate(zip(patches, tracks, strict=True)):
        (mean, covariance), own = track.prediction.readings, readings[patch.own]
        deviations[p] = np.sqrt(covariance.mean() * (scale := track.adaptation.variance_scale))
        rows = np.flatnonzero(np.isfinite(own))
        innovations = track.model.to_warped(own[rows]) - mean[rows]
        sound = np.ones(len(rows), bool) if not track.outliers else track.outliers.offset[rows] == 0
        if len(rows := rows[sound]):
            loading = covariance[rows].mean() * scale / deviations[p]
            noise = covariance[rows][:, rows].mean() * scale - loading**2
            precisions[p] = loading**2 / max(noise, 1e-3 * loading**2, 1e-300)
            values[p] = np.median(innovations[sound]) / (loading or 1)
    if not len(heard := np.flatnonzero(precisions)):
        return tracks
    # One wild reading must not move the network: a level far from the others' counts for less.
    middle = np.median(np.append(values[heard], [0] * (len(heard) < 3))) if len(heard) > 1 else 0
    excess = (values[heard] - middle) ** 2 - ODD**2 * (1 + 1 / precisions[heard])
    noise = 1 / precisions[heard] + np.maximum(excess, 0)
    inverse = np.linalg.inv(correlation[np.ix_(heard, heard)] + np.diag(noise))
    weights = correlation[:, heard] @ inverse
    means, variances = weights @ values[heard], 1 - (weights * correlation[:, heard]).sum(axis=1)
    # For a patch that was heard itself, these are the leave-one-out forms.
    means[heard] = values[heard] - inverse @ values[heard] / inverse.diagonal()
    variances[heard] = 1 / inverse.diagonal() - noise
    result = list(tracks)
    for p in np.flatnonzero(starved & (variances < 0.99)).tolist():
        track, variance = tracks[p], max(variances[p], _LEAST_VARIANCE)
        level = track.prediction.readings.covariance.mean()
        innovation = deviations[p] * means[p] / (1 - variance)
        prediction = with_average(track.prediction, innovation, level * variance / (1 - variance))
        result[p] = track._replace(prediction=prediction)
    return tuple(result)
