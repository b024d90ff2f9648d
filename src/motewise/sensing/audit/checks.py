"""The checks on single series (sensors, rounds). Each takes the other sensors as its yardstick."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise.sensing.audit.fault import Fault, in_blocks, quantile, runs
from motewise.sensing.series import TINY, interpolate

LEAST_RUN, _LEAST_REPEATS = 6, 8
"""Rounds. No shorter silence, or run of one value, is a fault."""

_RUN_FACTOR, _NTH_WORST = 3, 3
"""A run is too long at this many times the typical sensor's third longest."""

_RESTING = 0.25
"""The share of a sensor's readings that count as low."""

_LEAST_MOVE = 4
"""In steps of its resolution: how far a sensor must usually move while it is called stuck."""

_SPIKE_ROUGHNESS, _SPIKE_PEERS, _SPIKE_DEVIATIONS = 5, 2.5, (1, 5)
_ECHO, _ECHOING = 0.3, 3
"""A spike is an event if two of the few most alike sensors show this share of it."""

_NOISE_BLOCK, _MOST_NOISE_BLOCKS, _LEAST_NOISE_BLOCKS = 8, 200, 3
_NOISE_RATIO, _LIFELONG_NOISE_RATIO, _LEAST_NOISE = 3.0, 8.0, 0.15
_CALM = 1.5
"""How much calmer than usual a sensor's calmest spell is."""

_WHITE = -0.18
"""The signs of successive changes correlate at -1/3 in white noise, and above 0 in a field."""

_PEERS = 5
_OFFSET_DEVIATIONS = 5.0
_OFFSET_RATIO, _AGREEING = 1.35, 0.75
_NORMAL_MEDIAN = 0.6745


def _nth_worst(values: Array) -> float:
    return float(np.sort(values)[-_NTH_WORST]) if len(values) >= _NTH_WORST else 0.0


def network_down(heard: Bools) -> Bools:
    """The rounds in which under half the usual number of sensors were heard."""
    counts = heard.sum(axis=0)
    return np.asarray(counts < np.median(counts[counts > 0] if counts.any() else 0) / 2)


def find_silences(heard: Bools) -> Iterator[Fault]:
    """Gaps far longer than is usual for the sensor, not counting outages of the whole network."""
    for sensor in np.flatnonzero(~heard.any(axis=1)).tolist():
        yield Fault(sensor, "silence", 0, heard.shape[1], np.nan)
    up = np.concatenate([[0], np.cumsum(~network_down(heard))])
    for sensor in np.flatnonzero(heard.any(axis=1)).tolist():
        starts, stops = runs(~heard[sensor])
        lengths = up[stops] - up[starts]
        # Most readings come after no gap at all, unless the sensor reports seldom.
        waits = np.concatenate([lengths, np.zeros(max(heard[sensor].sum() - len(lengths), 0))])
        longest = max(LEAST_RUN, 2 * _RUN_FACTOR * (1 + np.quantile(waits, 0.9)))
        for start, stop in zip(starts[lengths >= longest], stops[lengths >= longest], strict=True):
            yield Fault(sensor, "silence", start, stop, np.nan)


def find_stuck(values: Floats, resolution: Floats) -> Iterator[Fault]:
    """Runs of one value, far longer than other sensors' runs, in a series that otherwise moves."""
    heard = [np.flatnonzero(np.isfinite(row)) for row in values]
    repeats = [runs(np.diff(row[at]) == 0) for row, at in zip(values, heard, strict=True)]
    # Ozone at night, or an empty room's CO2, rests for long. So low runs are compared apart.
    lows = [
        row[at[starts]] <= level
        for row, at, (starts, _), level in zip(
            values, heard, repeats, quantile(values, _RESTING), strict=True
        )
    ]
    usual = [
        (_nth_worst(stops - starts) + 1, _nth_worst((stops - starts)[~low]) + 1)
        for (starts, stops), low in zip(repeats, lows, strict=True)
    ]
    longest = np.maximum(_LEAST_REPEATS, _RUN_FACTOR * np.median(usual, axis=0))
    ends = np.concatenate([quantile(values, 0), quantile(values, 1)])
    for sensor, (starts, stops) in enumerate(repeats):
        readings, lengths = values[sensor, heard[sensor]], stops - starts + 1
        long = np.flatnonzero(lengths >= np.where(lows[sensor], *longest))
        moving = np.ones(len(readings), bool)
        for run in long:
            moving[starts[run] + 1 : stops[run] + 1] = False
        others = readings[moving]
        for run in long if len(others) >= 2 * LEAST_RUN else ():
            value, span = readings[starts[run]], min(lengths[run], len(others) // 2)
            windows = others[: len(others) // span * span].reshape(-1, span)
            lively = np.quantile(np.ptp(windows, axis=1), 0.1) > _LEAST_MOVE * resolution[sensor]
            # Lamps and machines often rest at zero, and instruments at the end of their range.
            limit = value in (readings.min(), readings.max())
            limit &= value == 0 or np.sum(ends == value) >= _NTH_WORST
            idle = limit and np.sum(readings[starts] == value) >= _NTH_WORST
            if lively and not idle:
                first, last = heard[sensor][[starts[run], stops[run]]]
                yield Fault(sensor, "stuck", first, last + 1, value)


def find_spikes(values: Floats, resolution: Floats) -> Iterator[Fault]:
    """One or two readings far from those around them, which no alike sensor shares."""
    jumps = np.zeros_like(values)
    for row, jump in zip(values, jumps, strict=True):
        if (seen := np.isfinite(row)).sum() >= 2 * LEAST_RUN:
            jump[seen] = row[seen] - median_filter(row[seen], 5, mode="mirror")
    level = interpolate(values - jumps)
    deviation, sizes = level.std(axis=1), np.abs(jumps)
    peers = _SPIKE_PEERS * np.median([_nth_worst(row) for row in sizes])
    least = np.clip(peers, *np.outer(_SPIKE_DEVIATIONS, deviation))
    least = np.maximum(least, _LEAST_MOVE * np.minimum(resolution, np.median(resolution)))
    moves = np.diff(level).astype(np.float32)
    for sensor in np.flatnonzero((sizes > least[:, None]).any(axis=1)).tolist():
        likeness = moves @ moves[sensor] / (np.linalg.norm(moves, axis=1) + TINY)
        likeness[sensor] = -np.inf
        alike = np.argsort(-likeness)[: min(_ECHOING, len(values) - 1)]
        for at in np.flatnonzero(sizes[sensor] > least[sensor]).tolist():
            size, around = jumps[sensor, at], values[sensor, max(at - 12, 0) : at + 13]
            steps = np.abs(np.diff(around[np.isfinite(around)]))
            roughness = np.quantile(steps, 0.6) if len(steps) >= LEAST_RUN else deviation[sensor]
            echo = (jumps[alike, max(at - 1, 0) : at + 2] / size > _ECHO).any(axis=1).sum()
            if abs(size) > _SPIKE_ROUGHNESS * roughness and echo < 2:
                yield Fault(sensor, "spike", at, at + 1, size)


def find_noise(values: Floats, resolution: Floats) -> Iterator[Fault]:
    """Stretches that jitter several times as much as the sensor otherwise does, or as others do."""
    count, rounds = values.shape
    width = max(_NOISE_BLOCK, rounds // _MOST_NOISE_BLOCKS)
    if rounds < 2 * _LEAST_NOISE_BLOCKS * width:
        return
    # Second differences of white noise are the square root of 6 times as large.
    kinks = np.pad(np.abs(np.diff(values, 2)), ((0, 0), (1, 1)), "edge") / 6**0.5 / _NORMAL_MEDIAN
    floor = np.minimum(resolution, np.median(resolution))[:, None] / 2 + TINY
    levels = np.log(np.maximum(quantile(in_blocks(kinks, width)), floor))
    usual = quantile(levels, 0.3)
    # Noise that began early hides the sensor's usual level, which then shows in its calmest spell.
    spells = median_filter(np.nan_to_num(levels, nan=np.inf), (1, 2 * _LEAST_NOISE_BLOCKS - 1))
    calmest, typical = spells.min(axis=1), quantile(usual)
    lifelong = (usual > typical + np.log(_LIFELONG_NOISE_RATIO)) & (count >= _PEERS)
    lifelong &= calmest > typical + np.log(_NOISE_RATIO)
    usual = np.minimum(usual, np.maximum(calmest + np.log(_CALM), typical))
    # A lively hour for the whole network excuses each sensor.
    common = np.maximum(quantile(levels.T - quantile(levels)), 0) * (count > 2)
    excess = levels - usual[:, None] - common
    for sensor in np.flatnonzero(np.isfinite(usual)).tolist():
        first, last = _best_stretch(np.nan_to_num(excess[sensor] - np.log(_NOISE_RATIO) * 0.75))
        noisy = np.sum(excess[sensor, first:last] > np.log(_NOISE_RATIO))
        if lifelong[sensor]:
            first, last = 0, levels.shape[1]
        elif noisy < max(_LEAST_NOISE_BLOCKS, (last - first) / 2):
            continue
        size = np.exp(quantile(levels[sensor, first:last]))
        stretch = slice(first * width, last * width)
        moves = np.sign(np.diff(values[sensor, stretch]))
        turns = moves[1:] * moves[:-1]
        white = lifelong[sensor] or np.nansum(turns) < _WHITE * np.isfinite(turns).sum()
        if white and size > _LEAST_NOISE * np.nanstd(values[sensor]):
            yield Fault(sensor, "noise", stretch.start, min(stretch.stop, rounds), float(size))


def _best_stretch(scores: Floats) -> tuple[int, int]:
    """The start and stop of the stretch with the largest sum."""
    totals = np.concatenate([[0], np.cumsum(scores)])
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return int(np.argmin(totals[: stop + 1])), stop


def find_offsets(values: Floats, zones: Ints) -> Iterator[Fault]:
    """Sensors that always read apart from the rest, by more than a sensor's own ups and downs.

    Apart is many deviations of the sensors' levels. For a positive quantity it is also a ratio that
    most of the network keeps within. A whole zone (-1 is none) that reads apart is believed.
    """
    heard = np.flatnonzero(np.isfinite(values).sum(axis=1) >= 2 * LEAST_RUN)
    if len(heard) < _PEERS:
        return
    series = values[heard]
    middle = np.where(np.isfinite(series), quantile(series.T), np.nan)
    levels, usual = quantile(series), quantile(middle)
    offsets = levels - usual
    spreads = quantile(series, 0.85) - quantile(series, 0.15)
    apart = np.abs(offsets) > _OFFSET_DEVIATIONS * np.median(np.abs(offsets)) / _NORMAL_MEDIAN
    if np.nanmin(series) >= 0 and usual.min() > 0:
        unlike = (levels > _OFFSET_RATIO * usual) | (levels * _OFFSET_RATIO < usual)
        apart |= unlike & (np.mean(~unlike) >= _AGREEING)
    apart &= np.abs(offsets) > (spreads + np.median(spreads)) / 2 + TINY
    for row in np.flatnonzero(apart):
        mates = (zones[heard] == zones[heard[row]]) & (zones[heard] >= 0) & (heard != heard[row])
        if mates.any() and np.median(offsets[mates] / offsets[row]) > 0.5:
            continue
        first, last = np.flatnonzero(np.isfinite(series[row]))[[0, -1]]
        yield Fault(heard[row], "offset", first, last + 1, offsets[row])


def find_jumps(values: Floats) -> Iterator[Fault]:
    """Steps between two readings that dwarf all others, and last, or are undone as suddenly."""
    joined = interpolate(values)
    moves = np.diff(joined, prepend=joined[:, :1]) * np.isfinite(values)
    moves -= quantile(moves.T) * (len(values) > 2)
    worst = np.array([_nth_worst(row) for row in np.abs(moves)])
    least = np.maximum(
        _SPIKE_PEERS * np.maximum(worst, np.median(worst)), 0.75 * joined.std(axis=1)
    )
    rounds, window = values.shape[1], max(values.shape[1] // 10, LEAST_RUN)
    for sensor in np.flatnonzero((np.abs(moves) > least[:, None] + TINY).any(axis=1)).tolist():
        times = np.flatnonzero(np.abs(moves[sensor]) > least[sensor] + TINY).tolist()
        sizes = moves[sensor, times]
        if len(times) == 2 and abs(sizes.sum()) < abs(sizes[0]) / 2:
            yield Fault(sensor, "step", times[0], times[1], sizes[0])
            continue
        apart = values[sensor] - quantile(joined.T) * (len(values) > 2)
        for at, size in zip(times, sizes, strict=True):
            rise = quantile(apart[at : at + window]) - quantile(apart[max(at - window, 0) : at])
            if rise / size > 0.5 and LEAST_RUN <= at <= rounds - LEAST_RUN:
                yield Fault(sensor, "step", at, rounds, size)
