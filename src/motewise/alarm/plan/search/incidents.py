"""Incidents from an alarm log: grouping, and scenes that keep a plan from overfitting."""

import numpy as np

from motewise._runtime.arrays import Ints
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.scenes import Sample, Scenes, joined
from motewise.streams import generator

_RECURS = 0.85  # the chance that a tag takes part when its incident comes again
_TEMPERING = 0.6  # below 1, since an incident that was frequent need not stay so
_TWO_AT_ONCE, _STRAY_TAG, _ALONE = 0.05, 0.08, 0.03  # weights beside that of the past, 1


@kernel
def first_rows(times: Ints, groups: Ints, window: int) -> Ints:
    """The first row of each row's incident. The rows are sorted by group and time."""
    firsts, first = times.copy(), 0
    for row in range(len(times)):
        if groups[row] != groups[first] or times[row] - times[first] >= window:
            first = row
        firsts[row] = first
    return firsts


def likely_incidents(incidents: Sample, tags: int, seed: int) -> Scenes:
    """What may happen next: past incidents with tags left out, and some that never happened.

    Those are two neighbouring incidents at once, an incident with a stray tag, and each tag alone.
    They spread rare and unseen tags over the channels that have room.
    """
    rng, rows = generator(seed, "likely incidents"), np.arange(max(1000, 4 * tags))
    keys = np.add.reduceat(rng.integers(2**62, size=tags)[incidents.devices], incidents.starts[:-1])
    _, kinds, repeats = np.unique(keys, return_index=True, return_counts=True)
    drawn = rng.integers(incidents.size, size=len(rows))
    one = incidents.take(drawn)
    following = incidents.take((drawn + rng.integers(1, 4, len(rows))) % incidents.size)

    def with_more(alarms: Ints, devices: Ints) -> Sample:
        return Sample.of_pairs(np.append(one.alarms, alarms), np.append(one.devices, devices))

    scenes = joined(
        [
            incidents.take(kinds).as_scenes(1.0, repeats**_TEMPERING),
            with_more(following.alarms, following.devices).as_scenes(_TWO_AT_ONCE),
            with_more(rows, rows % tags).as_scenes(_STRAY_TAG),
            Sample.of_pairs(rows[:tags], rows[:tags]).as_scenes(_ALONE),
        ]
    )
    return scenes.thinned(_RECURS)._replace(weights=scenes.weights / scenes.weights.sum())
