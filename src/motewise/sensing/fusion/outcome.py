"""What the open round's readings, so far, make of the whole network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.spatial.kriging import krige_floors
from motewise.sensing.fusion.tracking import Track, Update, assimilate
from motewise.sensing.quality.spike import outliers
from motewise.sensing.series import Group

_CACHE_STEPS = 15.0  # that a patch has heard nothing new, once most of it is stuck
_UNHEARD_MARGIN = 0.35  # the share added to the intervals of a patch with no reading


class Outcome(NamedTuple):
    """One entry a sensor, except for `updates`, which has one a patch."""

    field: Floats
    """(3, n): the mean, low and high of a sound sensor's reading."""
    summary: Floats
    """(3, n): the same for each sensor's own reading, be it sound or not."""
    stuck: Bools
    wild: Bools
    surprising: Bools
    """Read in this round, and worth reading again at once."""
    confirmed: Bools
    """Known to read apart from the field."""
    updates: list[Update]


def filtered(
    patches: Sequence[Group], tracks: Sequence[Track], readings: Floats, last: Floats,
    stuck: Bools, steady: Bools,
) -> Outcome:  # fmt: skip
    """The outcome by each patch's filter. `last` is each sensor's last reading."""
    total, frozen, updates = len(readings), stuck | steady, []
    used, any_frozen = np.where(frozen, np.nan, readings), np.count_nonzero(frozen)
    field, lone, surprising = np.empty((3, total)), np.zeros((3, total)), np.empty(total, bool)
    for (sensors, core), track in zip(patches, tracks, strict=True):
        if any_frozen and 2 * np.count_nonzero(stuck[sensors]) > len(sensors):
            # The filter took stale readings for some time before they were known as such.
            track = track._replace(idle=max(track.idle, _CACHE_STEPS))
        done, local, odd = assimilate(track, used[sensors])
        updates.append(done)
        if done.idle and len(patches) > 1 and np.isfinite(used).any():
            # News from other patches moves this one's level alone, and says nothing of its shape.
            local[1:] += _UNHEARD_MARGIN * (local[1:] - local[0])
        field[:, sensors[:core]], surprising[sensors[:core]] = local[:, :core], odd[:core]
        if known := done.outliers:
            span = track.model.scale.span
            parts = span * known.offset, known.trust, span * known.margin()
            lone[:, sensors[:core]] = np.array(parts)[:, :core]
    wild = lone[0] != 0
    np.copyto(field, used, where=np.isfinite(used) & ~wild)
    if not (any_frozen or np.count_nonzero(wild)):
        return Outcome(field, field, stuck, wild, surprising, wild, updates)
    # A sensor that jumped and then froze may be right, so it is not hidden.
    held, apart = steady | stuck & wild, wild | frozen
    confirmed = apart & (held | (lone[1] == 1))
    shown = np.where(np.isnan(readings) & held, last, readings)
    other = np.where(np.isfinite(readings) | stuck, last, field[0] + lone[0])
    own = _apart(field, lone, shown, other, doubted=stuck | ~confirmed)
    return Outcome(field, np.where(apart, own, field), stuck, wild, surprising, confirmed, updates)


def _apart(field: Floats, lone: Floats, shown: Floats, other: Floats, doubted: Bools) -> Floats:
    """The summary of sensors apart from the field: what is `shown`, or else field plus offset.

    While one is `doubted`, its interval spans both the field's and its `other` possible value.
    """
    offset, trust, margin = lone
    below, above = np.hypot(field[1:] - field[0], margin)
    own = field[0] + trust * offset + np.array([0 * below, -below, above])
    own = np.where(np.isfinite(shown), shown, own)
    own[1, doubted] = np.minimum(np.minimum(own[1], field[1]), other)[doubted]
    own[2, doubted] = np.maximum(np.maximum(own[2], field[2]), other)[doubted]
    return own


def kriged(layout: SensorLayout, patches: tuple[Group, ...], latest: Floats) -> Outcome:
    """The outcome from each sensor's `latest` reading alone; all NaN if there is none."""
    nobody, wild = np.zeros(len(latest), bool), outliers(layout, latest[None])[0]
    sound, field = np.where(wild, np.nan, latest), np.full((3, len(latest)), np.nan)
    if np.count_nonzero(known := np.isfinite(sound)):
        field = np.where(known, latest, krige_floors(layout, patches, sound))
    summary = field
    if np.count_nonzero(wild):
        own = latest, np.minimum(field[1], latest), np.maximum(field[2], latest)
        summary = np.where(wild, own, field)
    return Outcome(field, summary, nobody, wild, wild, nobody, [])
