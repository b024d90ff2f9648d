"""The scores of a replayed history, and round robin, which every method must beat."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.compiling import kernel
from motewise._runtime.threads import checkpoint
from motewise.readings.kinds import turns_between
from motewise.readings.quantities import Kind

_BLOCKS, _STUDENT = 6, 2.015  # the one-sided 95% point of t, with 5 degrees of freedom
_BUDGETS_TRIED, _ROUND_OFF = 200, 1e-13


@dataclass(frozen=True)
class Run:
    """One method's replay. Every array is (rounds, sensors), and `truth` is NaN where missing."""

    truth: Floats
    estimate: Floats
    sent: Bools
    lost: Any = False
    """Where a message would not arrive."""
    covered: Bools | None = None
    """Whether the truth lay in the 95% interval; None for a method that gives none."""
    alerts: Bools | None = None
    """Whose alert was active; None for a method that believes its estimates."""

    def __post_init__(self) -> None:
        """A reading that arrived is its own estimate."""
        np.copyto(self.estimate, self.truth, where=self.polled)

    @property
    def polled(self) -> Bools:
        """The readings that arrived."""
        return np.asarray(self.sent > self.lost)

    def __getitem__(self, rounds: slice) -> "Run":
        return Run(**{k: one[rounds] for k, one in vars(self).items() if np.ndim(one)})

    def squared_errors(self) -> Floats:
        """Zero for a polled sensor, whose estimate is its reading, and for a missing one."""
        return np.where(np.isnan(self.truth), 0.0, self.estimate - self.truth) ** 2

    def rmse_along(self, axis: int) -> Floats:
        """Each sensor's RMSE (axis 0) or each round's (axis 1); NaN where nothing was read."""
        readings = np.isfinite(self.truth).sum(axis)
        total = self.squared_errors().sum(axis)
        return np.asarray(np.sqrt(total / np.where(readings, readings, np.nan)))

    @property
    def rmse(self) -> float:
        """Pooled over all true readings."""
        rmse = float(np.sqrt(self.squared_errors().sum() / np.isfinite(self.truth).sum()))
        return 0.0 if rmse < _ROUND_OFF * np.nanmax(np.abs(self.truth)) else rmse

    @property
    def coverage(self) -> float:
        """The share of unpolled true readings inside their interval; NaN if there are none."""
        unpolled = np.isfinite(self.truth) & ~self.polled
        if self.covered is None or not unpolled.any():
            return float("nan")
        return float(self.covered[unpolled].mean())

    def clearly_beats(self, other: "Run") -> bool:
        """A paired t-test on blocks of consecutive rounds, whose errors are nearly independent."""
        by_round = (other.squared_errors() - self.squared_errors()).sum(axis=1)
        gains = np.array([block.sum() for block in np.array_split(by_round, _BLOCKS)])
        return bool(gains.mean() > _STUDENT * gains.std(ddof=1) / np.sqrt(_BLOCKS))

    def typical_round(self) -> int:
        """The round with the median error, among those with at least the median of readings."""
        readings = np.isfinite(self.truth).sum(axis=1)
        full = np.flatnonzero(readings >= np.median(readings[readings > 0]))
        return int(full[np.argsort(self.rmse_along(1)[full], kind="stable")[len(full) // 2]])


Runs = dict[str, Run]
"""By quantity."""


def any_of(marks: Iterable[Any]) -> Bools:
    """What holds for at least one quantity."""
    return np.asarray(np.any(list(marks), axis=0))


def sent_by(runs: Runs) -> list[Bools]:
    return [run.sent for run in runs.values()]


def messages(sent: Bools) -> float:
    """The mean number of marks in a round."""
    return int(np.count_nonzero(sent)) / len(sent)


def pooled(runs: Runs, units: Runs) -> Run:
    """One run with all quantities' errors, each measured in its RMSE in `units`."""
    squares = [run.squared_errors() / (units[name].rmse ** 2 or 1) for name, run in runs.items()]
    errors = np.sqrt(np.sum(squares, axis=0))
    return Run(0 * errors, errors, errors < 0)


@kernel(allocates=False)
def take_turns(reachable: Bools, turn: int, budget: int, polled: Bools) -> int:
    """Mark `budget` of each round's reachable sensors, from `turn` on. Returns the next turn."""
    count = reachable.shape[1]
    for time in range(len(reachable)):
        polls, sensor = 0, turn
        for _ in range(count):
            following = sensor + 1 if sensor + 1 < count else 0
            if polls < budget and reachable[time, sensor]:
                polled[time, sensor] = True
                polls, turn = polls + 1, following
            sensor = following
    return turn


@kernel(allocates=False)
def _hold(readings: Floats, polled: Bools, held: Floats, shift: bool, estimate: Floats) -> None:
    for time in range(len(readings)):
        polls, change = 0, 0.0
        for sensor in range(len(held)):
            if polled[time, sensor]:
                polls, change = polls + 1, change + readings[time, sensor] - held[sensor]
        drift = change / polls if shift and polls else 0.0
        for sensor in range(len(held)):
            held[sensor] = readings[time, sensor] if polled[time, sensor] else held[sensor] + drift
            estimate[time, sensor] = held[sensor]


def last_readings(history: Floats) -> Floats:
    """Each sensor's latest reading, or the mean of the others' if it has none."""
    latest = len(history) - 1 - np.isfinite(history[::-1]).argmax(axis=0)
    held: Floats = history[latest, np.arange(history.shape[1])]
    held[np.isnan(held)] = np.nanmean(held)
    return held


def hold_last(
    held: Floats, truth: Floats, pollable: Bools, budget: int, shift: bool, lost: Any = False
) -> Run:
    """Poll the sensors that are `pollable` in turn. The others keep their value, at first `held`.

    With `shift`, they also move by the polled sensors' mean change. `pollable` is shaped as
    `truth`. A poll that is `lost` brings nothing.
    """
    checkpoint()
    estimate, polled = np.empty(truth.shape), np.zeros_like(pollable)
    take_turns(pollable, 0, budget, polled)
    polled &= np.isfinite(truth)
    _hold(truth, polled > lost, held.copy(), shift, estimate)
    return Run(truth, estimate, polled, lost)


def round_robin(
    held: Floats, truth: Floats, pollable: Bools, budget: int, lost: Any = False,
    kind: Kind = Kind.LEVEL,
) -> Run:  # fmt: skip
    """The better of the two kinds of `hold_last`, chosen with hindsight."""
    runs = [hold_last(held, truth, pollable, budget, shift, lost) for shift in (False, True)]
    for run in runs if kind == Kind.ANGLE else ():
        run.estimate[:] -= turns_between(run.estimate, truth, kind)
    return min(runs, key=lambda run: run.rmse)


def round_robin_needs(with_budget: Callable[[int], Run], most: int, rmse: float) -> float:
    """The fewest polls a round, up to `most`, that give at most this `rmse`; NaN if none do.

    Budgets are tried from the least up, since error does not always fall as they grow.
    """

    def enough(budget: int) -> bool:
        return with_budget(budget).rmse <= rmse

    for short, budget in pairwise([-1, *range(0, most, most // _BUDGETS_TRIED + 1), most]):
        if enough(budget):
            return messages(
                with_budget(bisect_left(range(budget), True, short + 1, key=enough)).sent
            )
    return np.nan
