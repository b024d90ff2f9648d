"""A timetable for the sensors that report by their clocks, with polls for the others."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import pollable_column
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import heard, messages, pooled
from motewise.sensing.replay.tables import Trial
from motewise.sensing.reporting.timetable import (
    Timetable,
    design_timetable,
    round_numbers,
    unit_changes,
)


@dataclass(frozen=True)
class Clocks:
    """Which sensors keep a timetable, how the budget is split, and each time's round number."""

    timed: Bools
    reports: int
    polls: int
    rounds: "pd.Series[int]"
    changes: Floats
    timetable: Timetable

    @classmethod
    def even(cls, recording: Recording, timed: Bools, reports: int, polls: int) -> "Clocks":
        """With the same interval for all, as near as can be."""
        times = recording.past.index.append(recording.later.index)
        rounds = pd.Series(round_numbers(np.concatenate(recording.times))[0], times)
        changes = np.vstack([unit_changes(p.history[:, timed]) for p in recording.parts.values()])
        timetable = Timetable(*np.ones((2, 0), np.int64))
        if reports:
            timetable = design_timetable(np.ones(timed.sum()), changes, reports, 1.0)
        return cls(timed, reports, polls, rounds, changes, timetable)

    def play(self, recording: Recording, center: FusionCenter, advance: Advance) -> Trial:
        due = np.zeros(recording.up.shape, bool)
        numbers = np.asarray(self.rounds.loc[recording.later.index], np.int64)
        due[:, self.timed] = self.timetable.due(numbers)
        runs = recording.play(center, advance, self.polls, due=due)
        return Trial(runs, messages(runs) - float((due & recording.up).sum(axis=1).mean()))

    def improved(self, trial: Recording, center: FusionCenter, patience: float) -> "Clocks":
        """Try rates that follow these clocks' errors, and the polls the center would choose.

        The first third of the trial sets the rates and the rest judges them, or luck would pass.
        """
        if not 1 < self.reports < self.timed.sum():
            return self
        cut, units = len(trial.later) // 3, self.play(trial, center, unseen).runs
        baseline, free = pooled(units, units), center.copy()
        errors = np.sqrt(baseline[:cut].squared_errors().sum(axis=0))[self.timed]
        free.set_pollable(trial.sensors["id"], True)
        asked = trial.first(cut).play(free, unseen, self.reports + self.polls)
        polls = heard(asked).sum(axis=0)[self.timed]
        best, least = self, baseline[cut:].rmse
        for weights in (errors, polls * 1.0, np.sqrt(polls), errors * np.sqrt(polls)):
            timetable = design_timetable(weights, self.changes, self.reports, patience)
            clocks = replace(self, timetable=timetable)
            run = pooled(clocks.play(trial, center, unseen).runs, units)[cut:]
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


def unseen(amount: float) -> None:
    """Progress that is not shown."""
