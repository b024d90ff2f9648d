"""What the open round's readings, so far, make of the whole network."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion.faults.stuck import beyond_belief
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.kalman import with_average
from motewise.sensing.fusion.kriging import Kernels, krige_all
from motewise.sensing.fusion.tracking import Track, Update, assimilate


class Outcome(NamedTuple):
    """One entry a sensor, except for `updates`, which has one a patch."""

    stuck: Bools
    wild: Bools
    shift: Floats
    """What a wild sensor is expected to read above the field."""
    field: Floats
    """(4, n): the mean, low, high and variance of a sound sensor's reading."""
    updates: list[Update]

    def pinned(self, readings: Floats) -> "Outcome":
        """With the field set, in place, to the readings of sound sensors."""
        sound = np.isfinite(readings) & ~(self.stuck | self.wild)
        np.copyto(self.field[:3], readings, where=sound)
        self.field[3, sound] = 0
        return self

    def summary(self, readings: Floats) -> Floats:
        """Mean, low and high (3, n). A faulty sensor's interval spans its value and the field's."""
        summary = self.field[:3].copy()
        if (faulty := self.stuck | self.wild).any():
            shifted = summary + self.shift
            mean, low, high = np.where(np.isfinite(readings), readings, shifted)[:, faulty]
            _, lowest, highest = summary[:, faulty]
            summary[:, faulty] = mean, np.minimum(low, lowest), np.maximum(high, highest)
        return summary


def filtered(
    patches: tuple[Patch, ...], tracks: tuple[Track, ...], readings: Floats, stuck: Bools
) -> Outcome:
    """The outcome by each patch's filter."""
    total, readings = len(readings), np.where(stuck, np.nan, readings)
    wild, shift, field = np.zeros(total, bool), np.zeros(total), np.empty((4, total))
    tracks = tracks if len(patches) == 1 else _with_shared_surprise(patches, tracks, readings)
    updates = []
    for patch, track in zip(patches, tracks, strict=True):
        done, local = assimilate(track, readings[patch.sensors])
        updates.append(done)
        field[:, patch.own] = local[:, : patch.core]
        if odd := done.outliers:
            wild[patch.own] = odd.offset[: patch.core] != 0
            shift[patch.own] = (track.model.scale.span * odd.trust * odd.offset)[: patch.core]
    return Outcome(stuck, wild, shift * ~stuck, field, updates).pinned(readings)


def _with_shared_surprise(
    patches: tuple[Patch, ...], tracks: tuple[Track, ...], readings: Floats
) -> tuple[Track, ...]:
    """The tracks, with the whole network's surprise passed to patches that had hardly a poll."""
    told = np.isfinite(readings)
    starved = [np.count_nonzero(told[patch.sensors]) < 2 for patch in patches]
    if not any(starved) or np.count_nonzero(told) < 3:
        return tracks
    surprises = readings.copy()
    for patch, (model, prior, *_) in zip(patches, tracks, strict=True):
        surprises[patch.own] -= model.from_warped(prior.readings.mean)[: patch.core]
    middle = float(np.median(surprises[told]))
    variance = float(2 * np.median(np.abs(surprises[told] - middle))) ** 2

    def nudged(track: Track) -> Track:
        unit = track.model.unit_at(track.prediction.readings.mean).mean()
        noise = variance / unit**2 / track.adaptation.variance_scale
        return track._replace(prediction=with_average(track.prediction, middle / unit, noise))

    return tuple(nudged(t) if needy else t for t, needy in zip(tracks, starved, strict=True))


def kriged(
    positions: Floats, patches: tuple[Patch, ...], latest: Floats, kernels: Kernels | None
) -> Outcome:
    """The outcome from each sensor's `latest` reading alone; all NaN if there is none."""
    total, wild = len(latest), beyond_belief(positions, latest[None])[0]
    known = np.isfinite(latest) & ~wild
    field = np.full((4, total), np.nan)
    if known.any():
        field = krige_all(positions, patches, known, latest[known], kernels)
    return Outcome(np.zeros(total, bool), wild, np.zeros(total), field, []).pinned(latest)
