"""Counters and totals, such as meters and rain gauges, are judged by their increments.

A counter never goes down. If it does and soon is back where it was, the low readings are a
*dropout*. If it only falls back from a jump, that jump is a *spike*. Otherwise it was *reset*,
which is no fault if it keeps to a timetable, as a counter of today's rain does. A gain that dwarfs
all its others, and stays, is a *step*.

A counter was *stuck* if it stood still, and then gained several times its largest gains at once.
It went on counting, so the fault lies on the way from it, as in a gateway's cache.

A gauge or meter is *blocked* if it counts nothing while the typical one counts far more than it
does in other sensors' idle spells. That is doubtful if it has often been idle alone, and does not
otherwise follow them.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.quality.fault import LEAST_RUN, Fault, nth_worst, quantile, recur, runs
from motewise.sensing.quality.peers import find_peers
from motewise.sensing.series import similar_groups

AT_ONCE = 0.9
"""After a dropout, a counter regains this share of its fall in one reading."""

ONLY_SPELL = 1.05
"""A sensor was idle only once if all that it ever missed is within this factor of that spell's."""

IDLE_FACTOR, LEAST_SHARE = 4.0, 0.1
"""What a blocked sensor missed is so many times what the typical one missed in its third longest
idle spell, and this share of all that the typical one counted."""

DWARFING = 20
"""A step is so many times a counter's third largest gain."""


def find_resets(values: Floats, times: Floats) -> Iterator[Fault]:
    """Every fault in which a counter goes down. `times` are in seconds."""
    for sensor, row in enumerate(values):
        readings, resets = row[at := np.flatnonzero(np.isfinite(row))], []
        moves = np.diff(readings)
        # A fall of a few usual increments is rounding, or a message that came late.
        usual = np.median(moves[moves > 0]) if (moves > 0).any() else 0
        for last in np.flatnonzero(moves < -LEAST_RUN * usual).tolist():
            after, first = readings[last + 1 :], at[last + 1]
            back = int(np.argmax(after >= readings[last]))
            if last and 0 <= after[0] - readings[last - 1] < -moves[last] / 2:
                yield Fault(sensor, "spike", at[last], at[last] + 1, moves[last - 1])
            elif back and moves[last + back] > -moves[last] * AT_ONCE:
                yield Fault(sensor, "dropout", first, at[last + back] + 1, after[0])
            else:
                resets.append(Fault(sensor, "reset", first, first + 1, moves[last]))
        if not recur(times[[fault.start for fault in resets]]):
            yield from resets


def find_held(values: Floats) -> Iterator[Fault]:
    """Every fault in which a counter gains too much at once."""
    for sensor, row in enumerate(values):
        gains = np.diff(row[at := np.flatnonzero(np.isfinite(row))]) / np.diff(at)
        worst = nth_worst(gains)
        for first, last in runs(gains[:-1] == 0):
            if last - first >= LEAST_RUN and gains[last] > LEAST_RUN / 2 * worst > 0:
                yield Fault(sensor, "stuck", at[first] + 1, at[last] + 1, row[at[first]])
                gains[last] = 0
        for last in np.flatnonzero(gains > (DWARFING * worst or np.inf)):
            yield Fault(sensor, "step", at[last + 1], len(row), gains[last])


def find_blocked(increments: Floats) -> Iterator[Fault]:
    for members, core in similar_groups([increments]):
        series = increments[members]
        counting = np.nansum(series, axis=1) > 0
        if len(series) < 3 or 2 * counting.sum() <= len(series):
            continue
        typical, idle = np.nan_to_num(quantile(series[counting].T)), []
        for row in series:
            at = np.flatnonzero(np.isfinite(row))
            spans, total = runs(row[at] == 0), np.append(0, typical[at].cumsum())
            idle.append((at, spans, np.diff(total[spans])[:, 0]))
        usual = np.median([nth_worst(missed) for *_, missed in idle])
        for row, (at, spans, missed) in enumerate(idle[:core]):
            far = missed > max(IDLE_FACTOR * usual, LEAST_SHARE * typical.sum())
            for (first, last), size in zip(spans[far], missed[far], strict=True):
                start, stop = at[first], at[last - 1] + 1
                if np.count_nonzero(typical[start:stop]) >= LEAST_RUN:
                    working = series.copy()
                    working[row, start:stop] = np.nan
                    doubtful = (
                        missed.sum() > ONLY_SPELL * size and not find_peers(working)[row].any()
                    )
                    yield Fault(members[row], "blocked", start, stop, size, doubtful)
