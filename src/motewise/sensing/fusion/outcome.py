"""What the open round's readings, so far, make of the whole network."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion.faults.extremes import beyond_belief
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.kriging import Kernels
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.snapshot import krige_floors
from motewise.sensing.fusion.tracking import Track, Update, assimilate
from motewise.sensing.fusion.tuning import TUNING


class Outcome(NamedTuple):
    """One entry a sensor, except for `updates`, which has one a patch."""

    readings: Floats
    """The round's, with NaN for an error code."""
    field: Floats
    """(4, n): the mean, low, high and variance of a sound sensor's reading."""
    stuck: Bools
    wild: Bools
    surprising: Bools
    """Read in this round, and worth reading again at once."""
    shift: Floats
    """How far a sensor is confirmed to read above the field."""
    summary: Floats
    """(3, n): the mean, low and high of each sensor's own reading, be it sound or not."""
    updates: list[Update]


def filtered(
    patches: tuple[Patch, ...], tracks: tuple[Track, ...], readings: Floats, last: Floats,
    stuck: Bools, steady: Bools,
) -> Outcome:  # fmt: skip
    """The outcome by each patch's filter. `last` is each sensor's last reading."""
    total, used = len(readings), np.where(stuck | steady, np.nan, readings)
    field, lone, surprising = np.empty((4, total)), np.zeros((3, total)), np.zeros(total, bool)
    updates = []
    for patch, track in zip(patches, tracks, strict=True):
        if 2 * np.count_nonzero(stuck[patch.sensors]) > len(patch.sensors):
            # The filter took stale readings for some time before they were known as such.
            idle = max(track.adaptation.idle, TUNING.faults.cache_steps)
            track = track._replace(adaptation=track.adaptation._replace(idle=idle))
        done, local, odd = assimilate(track, used[patch.sensors])
        updates.append(done)
        if len(patches) > 1 and done.adaptation.idle and np.isfinite(used).any():
            # News from other patches moves this one's level alone, and says nothing of its shape.
            local[1:3] += TUNING.coupling.unheard_margin * (local[1:3] - local[0])
        field[:, patch.own], surprising[patch.own] = local[:, : patch.core], odd[: patch.core]
        if known := done.outliers:
            span = track.model.scale.span
            parts = span * known.offset, known.trust, span * known.margin()
            lone[:, patch.own] = np.array(parts)[:, : patch.core]
    offset, trust, margin = lone
    wild, told, shift = offset != 0, np.isfinite(readings), np.zeros(total)
    summary = _pin(field, readings, told & ~(stuck | steady | wild))
    if len(apart := (wild | stuck | steady).nonzero()[0]):
        # A sensor that jumped and then froze may be right, so it is not hidden.
        held, shared = steady | stuck & wild, summary.copy()
        below, above = np.hypot(shared[1:] - shared[0], margin)
        own = shared[0] + trust * offset + np.array([0 * below, -below, above])
        own = np.where(told, readings, np.where(held, last, own))
        confirmed = held | (trust == 1)
        # While it is in doubt, a sensor's interval spans both its own value and the field's.
        other = np.where(told, readings, np.where(stuck, last, shared[0] + offset))
        doubted = stuck | ~confirmed
        own[1, doubted] = np.minimum(np.minimum(own[1], shared[1]), other)[doubted]
        own[2, doubted] = np.maximum(np.maximum(own[2], shared[2]), other)[doubted]
        summary[:, apart], shift = own[:, apart], (own[0] - shared[0]) * confirmed
    return Outcome(readings, field, stuck, wild, surprising, shift, summary, updates)


def kriged(
    layout: Layout, patches: tuple[Patch, ...], readings: Floats, latest: Floats,
    kernels: Kernels | None,
) -> Outcome:  # fmt: skip
    """The outcome from each sensor's `latest` reading alone; all NaN if there is none."""
    total, wild = len(latest), beyond_belief(layout, latest[None])[0]
    known, field = np.isfinite(latest) & ~wild, np.full((4, total), np.nan)
    if known.any():
        field = krige_floors(layout, patches, np.where(known, latest, np.nan), kernels)
    summary = _pin(field, latest, known)
    _, low, high = summary[:, wild]
    summary[:, wild] = latest[wild], np.minimum(low, latest[wild]), np.maximum(high, latest[wild])
    return Outcome(readings, field, np.zeros(total, bool), wild, wild, np.zeros(total), summary, [])


def _pin(field: Floats, readings: Floats, sound: Bools) -> Floats:
    """Set the field, in place, to the readings of `sound` sensors; return a copy of its summary."""
    np.copyto(field[:3], readings, where=sound)
    field[3, sound] = 0
    return field[:3].copy()
