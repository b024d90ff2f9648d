"""Estimates for all the gaps of a history, on plain arrays."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.progress import track
from motewise._runtime.threads import map_threads, usable_cores
from motewise.sensing.fill.corrector import Corrector, Losses
from motewise.sensing.fill.features import Table, tabulate
from motewise.sensing.fill.gaps import LEAST_READINGS, SHARE, trial_gaps
from motewise.sensing.series import TINY, first_guess, similar_groups
from motewise.streams import generator

_ROWS_A_GAP, _ROWS, _MOST_TRIALS, _ENOUGH_TRIALS = 13, (8_000, 500_000), 20, 50
"""How many trial gaps to learn from, and in how many copies: of one group, and of all."""

_MOST_THREADS = 4
"""Unless more are asked for, since each holds a group's tables in memory."""

_LEAST_TRIAL_ROWS = 300
_LEAST_ROUNDS = 16
_PEERS, _MOST_PEERS = 8, 200


def estimate_gaps(
    history: Array,
    wanted: Bools,
    day: int,
    losses: Losses,
    positions: Floats,
    seed: int,
    threads: int | None,
) -> Array:
    """Mean, low and high (3, *shape) in the `wanted` cells of (quantities, sensors, rounds).

    The rounds are evenly spaced, so many to a `day`, and each quantity has about unit variance.
    `positions` (sensors, 2) may be NaN. They matter only to a sensor that has no reading.
    """
    result = np.zeros((3, *history.shape), np.float32)
    _, count, rounds = history.shape
    series, wanted = history.reshape(-1, rounds), wanted.reshape(-1, rounds)
    quantity, sensor = np.divmod(np.arange(len(series)), count)
    modelled = (np.isfinite(series).sum(axis=1) >= LEAST_READINGS) & (rounds >= _LEAST_ROUNDS)
    groups = []  # Each group's series, and which of them it fills.
    for group in similar_groups(list(history)):
        rows = np.flatnonzero(np.isin(sensor, group.sensors) & modelled)
        if wanted[rows[own := np.isin(sensor[rows], group.own)]].any():
            groups.append((rows, own[:, None]))
    size = np.clip(_ROWS_A_GAP * wanted.sum(), *_ROWS)
    cells = SHARE * rounds * sum(len(rows) for rows, _ in groups)
    copies = min(size // (cells + 1), _MOST_TRIALS - 1, _ENOUGH_TRIALS // (len(groups) + 1)) + 1
    tasks = range(len(groups) * int(copies))
    threads = threads or min(usable_cores(), _MOST_THREADS)

    def trial(task: int) -> list[Table]:
        (rows, own), random = groups[task % len(groups)], generator(seed, "trial gaps", task)
        hidden = trial_gaps(
            wanted[rows], np.isfinite(series[rows]), quantity[rows], sensor[rows], random
        )
        left = np.where(hidden, np.nan, series[rows])
        hidden &= own
        hidden &= random.random(left.shape, np.float32) * hidden.sum() < 1.2 * size / len(tasks)
        advance(1)
        return [*tabulate(left, hidden, rows, quantity[rows], day, random)] if hidden.any() else []

    def fill(group: int) -> None:
        (rows, own), random = groups[group], generator(seed, "fill", group)
        for table in tabulate(series[rows], wanted[rows] & own, rows, quantity[rows], day, random):
            result[:, *np.divmod(table.series, count), table.round] = corrector.estimate(table)
        advance(1)

    with track("Filling gaps", 2 * len(tasks) + len(groups)) as advance:
        tables = [table for each in map_threads(trial, tasks, threads) for table in each]
        if sum(len(table.base) for table in tables) < _LEAST_TRIAL_ROWS:
            modelled[:] = False
        else:
            trials = Table.joined(tables)
            del tables
            corrector = Corrector(
                trials, series[trials.series, trials.round], losses, quantity, seed, threads
            )
            del trials
            advance(len(tasks))
            map_threads(fill, range(len(groups)), threads)
    for each in np.unique(quantity[~modelled]):
        few = sensor[(quantity == each) & ~modelled]
        result[:, each, few] = _rough(history[each], few, positions)
    return result


def _rough(series: Array, rows: Ints, positions: Floats) -> Floats:
    """Mean, low and high of some `rows`, whose readings are too few for a model.

    A series with none is a mean of the others, by inverse distance where positions are known. The
    interval is Student's, from how far that mean misses the series that have readings.
    """
    heard = np.flatnonzero(np.isfinite(series).any(axis=1))
    guess = np.empty(series.shape)
    guess[heard] = first_guess(series[heard])

    def from_others(targets: Ints) -> Floats:
        squares = cdist(positions[targets], positions[heard], "sqeuclidean")
        weights = np.nan_to_num(1 / (squares + TINY)) + TINY**2
        weights *= targets[:, None] != heard
        return np.asarray(weights / weights.sum(axis=1, keepdims=True) @ guess[heard])

    unheard = np.setdiff1d(rows, heard)
    guess[unheard] = from_others(unheard)
    misses = series - np.nanmean(series)
    count = len(heard) if len(unheard) else np.isfinite(series).sum()
    if len(heard) >= _PEERS:
        sample = heard[:: len(heard) // _MOST_PEERS + 1]
        misses = series[sample] - from_others(sample)
    count = max(int(count), 2)
    width = stdtrit(count - 1, 0.975) * np.sqrt(np.nanmean(misses**2) * (count + 1) / (count - 1))
    return np.add.outer([0, -width, width], guess[rows])
