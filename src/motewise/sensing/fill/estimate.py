"""Estimates for all the gaps of a history, on plain arrays."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.progress import track
from motewise._runtime.threads import map_threads, usable_cores
from motewise.sensing.fill.corrector import learn
from motewise.sensing.fill.table import History, Table, tabulate
from motewise.sensing.fill.trials import LEAST_READINGS, SHARE, trial_gaps
from motewise.sensing.series import TINY, alike_groups, first_guess
from motewise.streams import generator

_ROWS_A_GAP, _LEAST_ROWS, _MOST_ROWS, _MOST_TRIALS = 25, 8_000, 500_000, 20
"""How many trial gaps to learn from, and in how many copies of the history."""

_MOST_THREADS = 4
"""Unless more are asked for, since each holds a group's tables in memory."""

_LEAST_TRIAL_ROWS = 300
_LEAST_ROUNDS = 16
_PEERS, _MOST_PEERS = 8, 200


class Units:
    """A quantity's working scale: unit variance, on square roots if it is skewed like dust."""

    def __init__(self, values: Array) -> None:
        self.roots = bool(values.min() >= 0 and values.std() > values.mean() / 2)
        warped = np.sqrt(values) if self.roots else values
        self.mean, self.deviation = float(warped.mean()), float(warped.std()) or 1.0

    def inward(self, values: Array) -> Array:
        warped = np.sqrt(values) if self.roots else values
        return np.asarray((warped - self.mean) / self.deviation, np.float32)

    def outward(self, working: Array) -> Floats:
        warped = working.astype(float) * self.deviation + self.mean
        return np.asarray(np.maximum(warped, 0) ** 2 if self.roots else warped)

    def slope(self, working: Array) -> Array:
        """What a small error at these values is worth, beside one at the mean."""
        return np.asarray(1 + self.roots * working * self.deviation / (self.mean or 1)).clip(0.1)


def estimate_gaps(
    history: History,
    wanted: Bools,
    units: list[Units],
    positions: Floats,
    seed: int,
    threads: int | None,
) -> Array:
    """Mean, low and high (3, series, rounds) on the working scale, in the `wanted` cells.

    `positions` (sensors, 2) may be NaN. They matter only to a sensor that has no reading.
    """
    result = np.zeros((3, *wanted.shape), np.float32)
    seen = np.isfinite(history.values)
    modelled = (seen.sum(axis=1) >= LEAST_READINGS) & (wanted.shape[1] >= _LEAST_ROUNDS)
    if (wanted[modelled]).any():
        threads = threads or min(usable_cores(), _MOST_THREADS)
        job = _Job(history, wanted, modelled, seed, threads)
        modelled &= job.run(units, result)
    for kind in np.unique(history.quantity[~modelled]):
        rows = history.quantity == kind
        few = np.flatnonzero(~modelled[rows])
        result[:, rows & ~modelled] = _rough(history.values[rows], few, positions)
    return result


class _Job:
    """Trials, learning and filling, a group of sensors at a time."""

    def __init__(
        self, history: History, wanted: Bools, modelled: Bools, seed: int, threads: int
    ) -> None:
        self.history, self.wanted, self.seed, self.threads = history, wanted, seed, threads
        by_quantity = [history.values[history.quantity == k] for k in np.unique(history.quantity)]
        self.groups: list[tuple[Ints, Bools]] = []
        """Each group's series, and which of them it fills."""
        for members, core in alike_groups(by_quantity):
            rows = np.flatnonzero(np.isin(history.sensor, members) & modelled)
            own = np.isin(history.sensor[rows], members[core])
            if wanted[rows[own]].any():
                self.groups.append((rows, own))

    def run(self, units: list[Units], result: Array) -> bool:
        """Fill `result`, unless the history is too small to learn from."""
        cells = sum(len(rows) for rows, _ in self.groups) * self.wanted.shape[1]
        rows = np.clip(_ROWS_A_GAP * np.count_nonzero(self.wanted), _LEAST_ROWS, _MOST_ROWS)
        repeats = int(np.clip(np.ceil(rows / (SHARE * cells)), 1, _MOST_TRIALS))
        tasks = [(group, trial) for group in range(len(self.groups)) for trial in range(repeats)]
        with track("Filling gaps", 2 * len(tasks) + len(self.groups)) as advance:

            def attempt(task: tuple[int, int]) -> Table | None:
                table = self._trial(*task, int(1.2 * rows / len(tasks)))
                advance(1)
                return table

            tables = [table for table in map_threads(attempt, tasks, self.threads) if table]
            if sum(len(table.base) for table in tables) < _LEAST_TRIAL_ROWS:
                return False
            trials = Table.joined(tables)
            del tables
            truth = self.history.values[trials.series, trials.round]
            quantity, cost = self.history.quantity[trials.series], np.ones_like(truth)
            for kind, unit in enumerate(units):
                cost[quantity == kind] = unit.slope((truth + trials.base)[quantity == kind] / 2)
            corrector = learn(trials, truth, cost, self.history.quantity, self.seed, self.threads)
            del trials
            advance(len(tasks))

            def fill(group: int) -> None:
                rows, own = self.groups[group]
                wanted = self.wanted[rows] & own[:, None]
                random = generator(self.seed, "fill", group)
                for table in tabulate(self.history.part(rows), wanted, rows, random):
                    estimates = corrector.estimate(table, self.history.quantity[table.series[0]])
                    result[:, table.series, table.round] = estimates
                advance(1)

            map_threads(fill, range(len(self.groups)), self.threads)
        return True

    def _trial(self, group: int, trial: int, most: int) -> Table | None:
        rows, own = self.groups[group]
        part, random = self.history.part(rows), generator(self.seed, "trial gaps", group, trial)
        hidden = trial_gaps(self.wanted[rows], np.isfinite(part.values), part.sensor, random)
        part.values[hidden] = np.nan
        hidden &= own[:, None]
        if not hidden.any():
            return None
        hidden &= random.random(hidden.shape, np.float32) < most / np.count_nonzero(hidden)
        return Table.joined(list(tabulate(part, hidden, rows, random)))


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
    return np.array([guess[rows], guess[rows] - width, guess[rows] + width])
