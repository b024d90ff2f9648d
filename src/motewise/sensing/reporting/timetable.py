"""Timetables for sensors that report by their own clocks, with polls for the others.

A budget of k reports a round is k lanes. The m sensors of a lane take turns, so each has the
interval m, and every round has exactly k reports.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance, unseen
from motewise._runtime.threads import checkpoint
from motewise.readings.rounds import round_numbers, usual_step
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import pollable_column
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.rig import bracket
from motewise.sensing.replay.scores import any_of, messages, pooled, sent_by
from motewise.sensing.replay.tables import Trial

_LIKENESS_ROUNDS = 1000
_SWEEPS = 2


class Timetable(NamedTuple):
    """Sensor i reports in the rounds r with r % intervals[i] == offsets[i]."""

    intervals: Ints
    offsets: Ints

    def due(self, rounds: Ints) -> Bools:
        """(rounds, sensors): who reports when."""
        return np.asarray(rounds[:, None] % self.intervals == self.offsets)


def report_rates(weights: Floats, budget: int, slowest: float) -> Floats:
    """Rates in proportion to `weights` that sum to `budget`, each from `slowest` to 1."""
    weights = weights / (weights.max() or 1.0) + 1e-9
    scale = bracket(lambda s: np.clip(s * weights, slowest, 1).sum() > budget, 1e-9, 1e9, 52)[0]
    return np.asarray(np.clip(scale * weights, slowest, 1))


def cut_lanes(rates: Floats, budget: int) -> list[Ints]:
    """`budget` groups of sensors with like rates, each of which sums to about one."""
    order = np.argsort(-rates, kind="stable")
    lanes = (rates[order].cumsum() - rates[order] / 2).astype(int)
    return np.split(order, np.searchsorted(lanes, np.arange(1, budget)))


def unit_changes(history: Floats) -> Floats:
    """(rounds, n): each sensor's latest changes, scaled so that products sum to correlations."""
    changes = np.nan_to_num(np.diff(history[-_LIKENESS_ROUNDS:], axis=0))
    lengths = np.linalg.norm(changes, axis=0)
    return np.asarray(changes / np.where(lengths, lengths, 1))


def stagger(lanes: list[Ints], changes: Floats) -> Timetable:
    """Order each lane so that sensors which change alike seldom report in the same round."""
    from scipy.optimize import linear_sum_assignment

    intervals, offsets = np.zeros((2, changes.shape[1]), np.int64)
    for lane in lanes:
        intervals[lane], offsets[lane] = len(lane), np.arange(len(lane))
    for lane in lanes * (_SWEEPS if len(lanes) > 1 else 0):
        checkpoint()
        likeness = (changes[:, lane].T @ changes) ** 2
        likeness[:, lane] = 0
        # Two clocks meet if their offsets agree modulo the gcd, and then once in each lcm.
        apart = np.arange(len(lane)) - offsets[:, None]
        meets = apart % np.gcd(intervals, len(lane))[:, None] == 0
        clashes = likeness @ (meets / np.lcm(intervals, len(lane))[:, None])
        # Rounded, so that a change of unit cannot settle a tie another way.
        offsets[lane] = linear_sum_assignment(clashes.round(9))[1]
    return Timetable(intervals, offsets)


def design_timetable(weights: Floats, changes: Floats, budget: int, patience: float) -> Timetable:
    """Share `budget` reports a round by `weights`; none waits much over `patience` even turns."""
    rates = report_rates(weights, budget, budget / (patience * len(weights)))
    return stagger(cut_lanes(rates, budget), changes)


@dataclass(frozen=True)
class Clocks:
    """Which sensors keep a timetable, and how the budget is split."""

    timed: Bools
    reports: int
    polls: int
    changes: Floats
    timetable: Timetable
    aligned: bool = True
    """Whether the offsets can be set. Otherwise each clock keeps a phase that chance gave it."""

    @classmethod
    def even(cls, recording: Recording, timed: Bools, reports: int, polls: int) -> "Clocks":
        """With the same interval for all, as near as can be."""
        changes = np.vstack([unit_changes(p.history[:, timed]) for p in recording.parts.values()])
        timetable = Timetable(*np.ones((2, 0), np.int64))
        if reports:
            timetable = design_timetable(np.ones(timed.sum()), changes, reports, 1.0)
        return cls(timed, reports, polls, changes, timetable)

    def play(self, recording: Recording, center: FusionCenter, advance: Advance = unseen) -> Trial:
        due = np.zeros(recording.up.shape, bool)
        times, timetable = np.concatenate(recording.times), self.timetable
        numbers = round_numbers(times, usual_step(times))[recording.cut :]
        if not self.aligned:
            timetable = timetable._replace(offsets=np.random.default_rng(0).integers(timetable[0]))
        due[:, self.timed] = timetable.due(numbers)
        runs = recording.poll(center, self.polls, advance, due=due)
        return Trial(runs, messages(any_of(sent_by(runs)) & ~due))

    def improved(self, trial: Recording, center: FusionCenter, patience: float) -> "Clocks":
        """Try rates that follow these clocks' errors, and the polls the center would choose.

        The first third of the trial sets the rates and the rest judges them, or luck would pass.
        """
        if not 1 < self.reports < self.timed.sum():
            return self
        cut, units = len(trial.later) // 3, self.play(trial, center).runs
        baseline, free = pooled(units, units), center.copy()
        errors = np.sqrt(baseline[:cut].squared_errors().sum(axis=0))[self.timed]
        free.set_pollable(trial.sensors["id"], True)
        asked = trial.first(cut).poll(free, self.reports + self.polls)
        polls = any_of(sent_by(asked)).sum(axis=0)[self.timed]
        best, least = self, baseline[cut:].rmse
        for weights in (errors, polls * 1.0, np.sqrt(polls), errors * np.sqrt(polls)):
            timetable = design_timetable(weights, self.changes, self.reports, patience)
            clocks = replace(self, timetable=timetable)
            run = pooled(clocks.play(trial, center).runs, units)[cut:]
            if run.rmse < least and run.clearly_beats(baseline[cut:]):
                best, least = clocks, run.rmse
        return best


def split_budget(recording: Recording, budget: int) -> Clocks:
    """Even clocks for the sensors that are not marked `pollable`, and polls for those that are."""
    timed = ~pollable_column(recording.sensors, usual=False)
    if not timed.any():
        raise InputError(
            "every sensor is marked pollable, so none needs a timetable; "
            "mark some false, or drop the column 'pollable' to schedule them all"
        )
    reports = max(1, round(budget * timed.mean()))
    return Clocks.even(recording, timed, reports, budget - reports)
