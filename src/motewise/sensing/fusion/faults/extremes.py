"""Readings too far from all others to learn from, judged without a model."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.geometry import distances
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.faults
MEDIAN_SIZE = 0.674  # of a standard normal
_FEWEST = 4  # readings that show a range
_TRIMMED, _SPARED = 50, 8  # one in so many of a sensor's readings, and of the sensors, at each end


def medians(table: Floats) -> Floats:
    """The median of each column's numbers; NaN for a column with none."""
    ordered, counts = np.sort(table, axis=0), np.isfinite(table).sum(axis=0)
    columns = np.arange(table.shape[1])
    return np.asarray((ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2)


def floor_levels(floors: Ints, values: Floats) -> Floats:
    """(n): the median of the `values` (n) on each sensor's floor; NaN if it has none."""
    known = np.flatnonzero(np.isfinite(values))
    order = known[np.lexsort((values[known], floors[known]))]
    start, stop = (floors[order].searchsorted(floors, side) for side in ("left", "right"))
    ordered = np.append(values[order], np.nan)
    middle = (ordered[(start + stop - 1) // 2] + ordered[(start + stop) // 2]) / 2
    return np.where(stop > start, middle, np.nan)


def own_levels(floors: Ints, rounds: Floats) -> Floats:
    """(n): how far each sensor's floor, or a sensor that always reads apart, is from the rest."""
    usual, levels = medians(rounds) if len(rounds) > 1 else rounds[0], np.zeros(len(floors))
    if np.count_nonzero(floors != floors[0]) and np.isfinite(usual).any():
        levels = np.nan_to_num(floor_levels(floors, usual) - np.nanmedian(usual))
    if len(rounds) == 1:
        return levels
    low, high = _usual_range(rounds - levels)
    apart = np.abs(usual - levels - (low + high) / 2) > _RULES.own_level * (high - low)
    apart &= np.isfinite(rounds).sum(axis=0) > 1
    return np.where(apart, usual - (low + high) / 2, levels)


def beyond_belief(layout: Layout, rounds: Floats) -> Bools:
    """Readings (rounds, n) far outside what most sensors read, unless the nearest one agrees."""
    level = rounds - own_levels(layout.floors, rounds)
    wild = _past_fence(layout, rounds, level, _usual_range(level), _RULES.fence)
    if len(rounds) >= _RULES.fence_rounds:
        # A lone step may hide within the field's own range, but not beside the round's median.
        departures = _departures(np.where(wild, np.nan, rounds))
        usual = _usual_range(_without_spikes(departures))
        wild |= _past_fence(layout, rounds, departures, usual, _RULES.lone_fence)
        wild |= _still_changed(departures) | _dropouts(rounds)
    return wild


def lone_noise(rounds: Floats) -> Floats:
    """(n): the deviation of each sensor that is far noisier than the rest; 0 for the others."""
    if len(rounds) <= _RULES.noise_pairs:
        return np.zeros(rounds.shape[1])
    departures = _departures(rounds)
    changes = np.abs(np.diff(departures, axis=0))
    spread, steps = medians(np.abs(departures)), medians(changes)
    steps[np.isfinite(changes).sum(axis=0) < _RULES.noise_pairs] = np.nan
    usual = medians(np.where(np.isnan(steps), spread, steps)[:, None]) or np.inf
    # White noise changes by more than its own size from one round to the next.
    noisy = (steps > TUNING.drift.erratic_noise * usual) & (steps > spread)
    return np.where(noisy, spread / MEDIAN_SIZE, 0)


def _departures(rounds: Floats) -> Floats:
    """The readings less their round's level and their sensor's, by median polish."""
    departures = rounds - medians(rounds)
    departures[np.isfinite(departures).sum(axis=1) < 3] = np.nan
    departures -= medians(departures.T)[:, None]
    return departures - medians(departures)


def _without_spikes(rounds: Floats) -> Floats:
    """The running median of three, where a reading has a neighbour in time on both sides."""
    before, middle, after = rounds[:-2], rounds[1:-1], rounds[2:]
    low, high = np.minimum(before, after), np.maximum(before, after)
    return np.where(np.isnan(low), middle, np.clip(middle, low, high))


def _dropouts(rounds: Floats) -> Bools:
    """One value, such as 0, far below or above all others, that sensors send for a moment."""
    dropouts, values = np.zeros(rounds.shape, bool), rounds[seen := np.isfinite(rounds)]
    for extreme in (values.min(), values.max()) if len(values) else ():
        sent, rest = rounds == extreme, values[values != extreme]
        is_brief = 2 * (sent[1:] & sent[:-1]).sum() < (sent[1:] & seen[:-1]).sum()
        if is_brief and len(rest) and sent.any(axis=0).sum() > 1:
            gap, (low, high) = np.abs(rest - extreme).min(), np.quantile(rest, [0.01, 0.99])
            dropouts |= sent & (gap > _RULES.twin_margin * (high - low) > 0)
    return dropouts


def _still_changed(departures: Floats) -> Bools:
    """Each sensor's latest readings, if they all depart far: a fit would learn that as usual."""
    sizes = np.abs(departures)
    own = medians(sizes) / MEDIAN_SIZE
    far = sizes > _RULES.lasting * np.maximum(own, medians(own[:, None]) or np.inf)
    return np.asarray(far & np.logical_and.accumulate((far | np.isnan(sizes))[::-1])[::-1])


def _usual_range(rounds: Floats) -> tuple[float, float]:
    """The range of the readings, less each sensor's extremes and the most extreme sensors."""
    if len(rounds) == 1:
        lows = highs = rounds[np.isfinite(rounds)]
        total = len(lows)
    else:
        counts, ordered = np.isfinite(rounds).sum(axis=0), np.sort(rounds, axis=0)
        heard, total = np.flatnonzero(counts), counts.sum()
        trim = (counts[heard] + _TRIMMED - 3) // _TRIMMED
        lows, highs = ordered[trim, heard], ordered[counts[heard] - 1 - trim, heard]
    if len(lows) < 2 or total < _FEWEST:
        return np.nan, np.nan
    spare = max(int(len(lows) >= _FEWEST), len(lows) // _SPARED)
    return sorted(lows.tolist())[spare], sorted(highs.tolist())[-1 - spare]


def _past_fence(
    layout: Layout, readings: Floats, rounds: Floats, usual: tuple[float, float], fence: float
) -> Bools:
    """Which of `rounds`, the `readings` less some level, are far outside their `usual` range."""
    (low, high), seen = usual, np.isfinite(rounds)
    if not high > low:
        # A flat field gives no scale, so only a lone dissenter in a single round is set aside.
        differs = np.abs(rounds - low) > 0
        return np.asarray(differs & (len(rounds) == 1 and differs.sum() == 1))
    excess = (rounds - np.minimum(np.maximum(rounds, low), high)) / (high - low)
    wild = np.abs(excess) > fence * (1 + (2 * _FEWEST / np.count_nonzero(seen)) ** 3)
    if not np.count_nonzero(wild):
        return np.asarray(wild)
    heard, places = np.flatnonzero(seen.any(axis=0)), layout.stacked()
    for sensor in np.flatnonzero(wild.any(axis=0)):
        others = heard[heard != sensor]
        neighbour = others[distances(places[sensor, None], places[others]).argmin()]
        rows = np.flatnonzero(wild[:, sensor])
        agreement = excess[rows, neighbour] / excess[rows, sensor]
        # Two sensors that fail alike give the very same value, which a real event does not.
        differs = readings[rows, neighbour] != readings[rows, sensor]
        wild[rows, sensor] = ~(
            (agreement > 1 / _RULES.agreement) & (agreement < _RULES.agreement) & differs
        )
    return np.asarray(wild)
