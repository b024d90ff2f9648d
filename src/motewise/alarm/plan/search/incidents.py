"""Incidents from an alarm log: grouping, and scenes that keep a plan from overfitting."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.drawing import Sample
from motewise.alarm.plan.search.scenes import Scenes, joined, starts_of, thinned
from motewise.streams import generator

_RECURS = 0.85  # the chance that a tag takes part when its incident comes again
_TEMPERING = 0.6  # below 1, since an incident that was frequent need not stay so


def group_incidents(times: Ints, groups: Ints, tags: Ints, window: int) -> Scenes:
    """Incidents, as scenes whose tags are sure to wake, from rows sorted by group and time."""
    opens = np.zeros(len(times), np.bool_)
    _mark_first_rows(times, groups, window, opens)
    return _scenes(np.cumsum(opens) - 1, tags, np.ones(opens.sum()))


@kernel(allocates=False)
def _mark_first_rows(times: Ints, groups: Ints, window: int, opens: Bools) -> None:
    first = 0
    for row in range(len(times)):
        if row == 0 or groups[row] != groups[first] or times[row] - times[first] >= window:
            opens[row] = True
            first = row


def _scenes(rows: Ints, tags: Ints, weights: Floats) -> Scenes:
    """Scenes from (row, tag) pairs. A tag that repeats within a row counts once."""
    width = int(tags.max()) + 1
    pairs = np.sort(rows * width + tags)
    rows, tags = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)
    starts = starts_of(np.bincount(rows, minlength=len(weights)))
    return Scenes(starts, tags.astype(np.int32), np.ones(len(tags)), weights / weights.sum())


def _members(incidents: Scenes, chosen: Ints) -> tuple[Ints, Ints]:
    """(row, tag) pairs of the chosen incidents, whose rows count from 0."""
    members = as_sample(incidents).take(chosen)
    return members.alarms, members.devices


def as_sample(incidents: Scenes) -> Sample:
    """The incidents as they happened."""
    numbers = np.arange(len(incidents.weights))
    return Sample(incidents.starts, incidents.devices.astype(np.int64), numbers)


def select(incidents: Scenes, chosen: Ints) -> Scenes:
    """Some of the incidents, weighted alike."""
    return _scenes(*_members(incidents, chosen), np.ones(len(chosen)))


def likely_incidents(incidents: Scenes, tags: int, seed: int) -> Scenes:
    """What may happen next: past incidents with tags left out, and some that never happened.

    Those are two neighbouring incidents at once, an incident with a stray tag, a crowd of rare
    tags, and each tag alone. They spread rare and unseen tags over the channels that have room.
    """
    rng = generator(seed, "likely incidents")
    count = len(incidents.weights)
    keys = np.add.reduceat(rng.integers(2**62, size=tags)[incidents.devices], incidents.starts[:-1])
    _, kinds, repeats = np.unique(keys, return_index=True, return_counts=True)
    past = _scenes(*_members(incidents, kinds), np.power(repeats, _TEMPERING))

    made = max(1000, 4 * tags)
    rows, everyone = np.arange(made), np.arange(tags)
    drawn = rng.integers(count, size=made)
    first_rows, first_tags = _members(incidents, drawn)
    next_rows, next_tags = _members(incidents, (drawn + rng.integers(1, 4, made)) % count)
    rarity = 1 / (1 + np.bincount(incidents.devices, minlength=tags))
    crowd = np.repeat(rows, np.maximum(2, np.diff(incidents.starts)[drawn]))
    alike = np.ones(made)
    parts = [
        (1.0, past),
        (0.05, _scenes(np.r_[first_rows, next_rows], np.r_[first_tags, next_tags], alike)),
        (0.08, _scenes(np.r_[first_rows, rows], np.r_[first_tags, rows % tags], alike)),
        (0.01, _scenes(crowd, rng.choice(tags, len(crowd), p=rarity / rarity.sum()), alike)),
        (0.03, _scenes(everyone, everyone, np.ones(tags))),
    ]
    scenes = joined([part._replace(weights=share * part.weights) for share, part in parts])
    return thinned(scenes, _RECURS)._replace(weights=scenes.weights / scenes.weights.sum())
