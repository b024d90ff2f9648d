"""Histories that were logged on change, where an empty or repeated cell means "about as before"."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints

LONGEST_SKIP = 12
"""In rounds. A longer break is cut to this, where rounds are spaced evenly."""

_FEWEST_CHANGES = 5
_MOST_NEWS, _MOST_SMALL, _LEAST_JUST_OVER = 0.7, 0.1, 0.2
"""A log shows its deadband: few rounds bring news, few changes are smaller, many just larger."""

_WANDER = 0.4
"""The deviation about a straight line of a random walk that stays in its band, in half-widths."""

_LATE = 1.5
"""A wait of this many heartbeats is an outage."""


def resolution(readings: Floats) -> Floats:
    """(n): the least gap between a sensor's values; 0 if nothing shows one.

    A sensor that has seldom changed gets the network's least gap, or 1 if it sends whole numbers.
    """
    gaps = np.diff(np.sort(readings, axis=0), axis=0)
    real = gaps > 1e-9 * np.fmax.reduce(np.abs(readings), axis=0, initial=0)
    least = np.min(gaps, axis=0, initial=np.inf, where=real)
    changes = (np.abs(np.diff(readings, axis=0)) > 0).sum(axis=0)
    shown = real.any(axis=0) & (changes >= 2 * _FEWEST_CHANGES)
    is_whole = (np.isfinite(readings).sum(axis=0) > _FEWEST_CHANGES) & ~(readings % 1 > 0).any(
        axis=0
    )
    usual: Floats = np.maximum(least[shown].min() if shown.any() else 0.0, is_whole)
    return np.asarray(np.where(shown, least, usual))


def obeys_deadband(times: Floats, readings: Floats, deadband: Floats, heartbeat: Floats) -> Bools:
    """(n): the sensors whose history is plainly what their `deadband` let through."""
    found = np.zeros(len(deadband), bool)
    for sensor in np.flatnonzero(np.isfinite(deadband)):
        rows = _news(readings[:, sensor])
        if 1 < len(rows) < _MOST_NEWS * len(times):
            changes = np.abs(np.diff(readings[rows, sensor])) / deadband[sensor]
            early = changes[np.diff(times[rows]) < 0.9 * heartbeat[sensor]]
            repeats = np.isfinite(readings[:, sensor]).sum() > _LATE * len(rows)
            # A signal that truly rests between large jumps repeats its values too.
            creeps = not repeats or (changes < 1.5).mean() >= _LEAST_JUST_OVER
            found[sensor] = creeps and (early < 0.999).sum() <= _MOST_SMALL * len(early)
    return found


def unlogged(
    times: Floats, readings: Floats, logged: Bools, deadband: Floats, heartbeat: Floats
) -> Floats:
    """`readings` with a plausible path between the reports of the sensors that were `logged`.

    It leads toward the edge of the band at which the next report came, and wanders as far as the
    reports suggest: not at all if they keep their direction, fully if they turn at random. A
    model that is fitted to it thus expects neither steps nor straight lines. An empty cell stays
    empty if the sensor's values are otherwise repeated, or if a heartbeat was missed.
    """
    if not logged.any():
        return readings
    filled, least, random = readings.copy(), resolution(readings), np.random.default_rng(0)
    ticks = np.arange(len(times))
    for sensor in np.flatnonzero(logged & np.isfinite(readings).any(axis=0)):
        column = readings[:, sensor]
        rows, given = _news(column), np.isfinite(column)
        jumps = np.diff(column[rows])
        band = deadband[sensor]
        if not np.isfinite(band):
            band = np.quantile(np.abs(jumps), 0.1) if len(jumps) >= _FEWEST_CHANGES else 0.0
        band *= band > 1.01 * least[sensor]
        span = np.maximum(np.searchsorted(rows, ticks, "right") - 1, 0)
        start, end = rows[span], np.append(rows[1:], len(ticks) - 1)[span]
        part = (ticks - start) / np.maximum(end - start, 1)
        walk = random.normal(size=len(ticks)).cumsum()
        bridge = walk - walk[start] - part * (walk[end] - walk[start])
        turns = np.mean(jumps[1:] * jumps[:-1] < 0) if len(jumps) > 1 else 0.5
        bridge *= 2 * _WANDER * band * np.sqrt(2 * turns / np.maximum(end - start, 1))
        path = part * np.append(jumps, 0)[span].clip(-band, band) + bridge
        latest = np.maximum.accumulate(ticks * given)
        out = (ticks < rows[0]) | (times - times[latest] > _LATE * heartbeat[sensor])
        if given.sum() > _MOST_NEWS * (len(ticks) - rows[0]):
            out |= ~given
        filled[:, sensor] = np.where(out, np.nan, column[start] + path.clip(-band, band))
    return filled


def _news(column: Floats) -> Ints:
    """The rows that hold a value other than the one before."""
    rows = np.flatnonzero(np.isfinite(column))
    return np.asarray(rows[np.diff(column[rows], prepend=np.inf) != 0])
