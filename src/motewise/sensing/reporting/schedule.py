"""A reporting interval for each sensor that cannot be polled, scored by replay."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance, track
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import pollable_column, seconds
from motewise.sensing.replay.history import plain
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.sensing.replay.scores import Run
from motewise.sensing.reporting.timetable import (
    Timetable,
    design_timetable,
    round_numbers,
    unit_changes,
)

_FITTED_SHARE, _FEWEST_TO_VALIDATE = 0.6, 30
_TRIALS = 6
_DAY = 86_400
_MONTH = 30.44 * _DAY


class ScheduleSettings(RecordingSettings):
    """The settings of `schedule_reports`."""

    patience: float = Field(3.0, ge=1, le=1000)
    """No interval is much longer than this many times the even one."""
    validation_rounds: int = Field(450, ge=12)
    """The most rounds at the end of the history on which timetables are made and tried."""


@dataclass(frozen=True)
class Schedule:
    """The result of `schedule_reports`."""

    settings: ScheduleSettings
    intervals: pd.DataFrame
    """id, every (in words), interval_rounds, offset_rounds, interval_seconds, offset_seconds."""
    start: pd.Timestamp
    """Offsets count from here in the replay. On site, any start that all sensors share will do."""
    even: bool
    """True if no uneven timetable did clearly better on the history, so the even one was kept."""
    table: pd.DataFrame
    """timetable (chosen, even), readings_per_round, rmse, coverage, on the later rounds."""
    sensors: pd.DataFrame
    """id, x, y, interval_rounds (NaN if polled instead), rmse, even_rmse."""
    reports_per_round: int
    polls_per_round: int
    """The part of the budget that goes to sensors marked `pollable`."""

    @property
    def rmse(self) -> float:
        return float(self.table["rmse"].iloc[0])

    @property
    def even_rmse(self) -> float:
        return float(self.table["rmse"].iloc[1])

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        spans = self.intervals.sort_values("interval_rounds")["every"]
        every = " to ".join(dict.fromkeys([spans.iloc[0], spans.iloc[-1]]))
        polls = f" and {self.polls_per_round:,} polled" if self.polls_per_round else ""
        verdict = f"even intervals give {plain(self.even_rmse)}"
        if self.even:
            verdict = "the intervals are even, as the history shows no clear gain from others"
        elif self.rmse > self.even_rmse:
            verdict = f"even intervals did better on those rounds, with {plain(self.even_rmse)}"
        return (
            f"Reporting every {every}, with {self.reports_per_round:,} of {len(self.intervals):,} "
            f"sensors due in each round{polls}, gives an RMS error of {plain(self.rmse)} on later "
            f"rounds; {verdict}."
        )


def schedule_reports(
    sensors: Source, readings: Source, *, read: ReadOptions | None = None, **settings: Any
) -> Schedule:
    """Choose each sensor's interval and offset on the history, and score them on later rounds.

    Every sensor is scheduled, unless the table has a `pollable` column: the sensors that can be
    polled then are, with their share of the budget. `settings` are those of `ScheduleSettings`.
    """
    chosen = ScheduleSettings.parse(settings)
    recording = Recording.read(sensors, readings, read, chosen)
    network = _Network.of(recording, chosen)
    count, later = len(recording.sensors), len(recording.later)
    changes = unit_changes(recording.history[:, network.timed])
    even = design_timetable(np.ones(network.timed.sum()), changes, network.reports, 1.0)
    trial = _validation(recording, chosen) if 1 < network.reports < network.timed.sum() else None
    with track("Scheduling", 2 * later + (_TRIALS * len(trial.later) if trial else 0)) as advance:
        best = _best_timetable(trial, network, even, changes, chosen, advance) if trial else even
        center = recording.fit(chosen.center)
        baseline = network.play(recording, center, even, advance)
        run = baseline if best is even else network.play(recording, center, best, advance)
    recording.note_worst_sensor(run)
    intervals = np.full(count, np.nan)
    intervals[network.timed] = best.intervals
    table = pd.DataFrame([run.scores(), baseline.scores()])
    table.insert(0, "timetable", ["chosen", "even"])
    return Schedule(
        settings=chosen,
        intervals=_interval_table(recording.sensors["id"][network.timed], best, network.step),
        start=recording.past.index[0],
        even=best is even,
        table=table.rename(columns={"polls_per_round": "readings_per_round"}),
        sensors=recording.sensors[["id", "x", "y"]].assign(
            interval_rounds=intervals, rmse=run.rmse_along(0), even_rmse=baseline.rmse_along(0)
        ),
        reports_per_round=network.reports,
        polls_per_round=network.polls,
    )


@dataclass(frozen=True)
class _Network:
    """Which sensors keep a timetable, how the budget is split, and each time's round number."""

    timed: Bools
    reports: int
    polls: int
    rounds: "pd.Series[int]"
    step: float

    @classmethod
    def of(cls, recording: Recording, chosen: ScheduleSettings) -> "_Network":
        timed = ~pollable_column(recording.sensors, usual=False)
        if not timed.any():
            raise InputError(
                "every sensor is marked pollable, so none needs a timetable; "
                "mark some false, or drop the column 'pollable' to schedule them all"
            )
        budget = chosen.polls(len(timed))
        reports = max(1, round(budget * timed.mean()))
        times = recording.past.index.append(recording.later.index)
        numbers, step = round_numbers(seconds(times.to_numpy("datetime64[us]")))
        return cls(timed, reports, budget - reports, pd.Series(numbers, times), step)

    def play(
        self, recording: Recording, center: FusionCenter, timetable: Timetable, advance: Advance
    ) -> Run:
        due = np.zeros(recording.later.shape, bool)
        numbers = np.asarray(self.rounds.loc[recording.later.index], np.int64)
        due[:, self.timed] = timetable.due(numbers)
        return recording.play(center, advance, self.polls, due=due)


def _validation(recording: Recording, chosen: ScheduleSettings) -> Recording | None:
    """The history alone, cut again; None if it is too short to tell timetables apart."""
    past = recording.past.dropna(how="all")
    if len(past) < _FEWEST_TO_VALIDATE:
        return None
    cut = max(int(_FITTED_SHARE * len(past)), len(past) - chosen.validation_rounds)
    return Recording(recording.sensors, past.iloc[:cut], past.iloc[cut:])


def _best_timetable(
    trial: Recording,
    network: _Network,
    even: Timetable,
    changes: Floats,
    chosen: ScheduleSettings,
    advance: Advance,
) -> Timetable:
    """Try rates that follow the even timetable's errors, and the polls the center would choose.

    The first third of the trial sets the rates and the rest judges them, or luck would pass.
    """
    cut = len(trial.later) // 3
    center, timed = trial.fit(chosen.center), network.timed
    baseline = network.play(trial, center, even, advance)
    errors = np.sqrt(baseline[:cut].squared_errors().sum(axis=0))[timed]
    free = center.copy()
    free.set_pollable(trial.sensors["id"], True)
    asked = trial.first(cut).play(free, advance, network.reports + network.polls).polled
    advance(len(trial.later) - cut)
    polls = asked.sum(axis=0)[timed]
    best, least = even, baseline[cut:].rmse
    for weights in (errors, polls * 1.0, np.sqrt(polls), errors * np.sqrt(polls)):
        timetable = design_timetable(weights, changes, network.reports, chosen.patience)
        run = network.play(trial, center, timetable, advance)[cut:]
        if run.rmse < least and run.clearly_beats(baseline[cut:]):
            best, least = timetable, run.rmse
    return best


def _interval_table(ids: "pd.Series[str]", timetable: Timetable, step: float) -> pd.DataFrame:
    def in_seconds(rounds: Ints) -> Any:
        return rounds * int(step) if step.is_integer() else (rounds * step).round(6)

    return pd.DataFrame(
        {
            "id": ids.to_numpy(),
            "every": [_span(rounds, step) for rounds in timetable.intervals.tolist()],
            "interval_rounds": timetable.intervals,
            "offset_rounds": timetable.offsets,
            "interval_seconds": in_seconds(timetable.intervals),
            "offset_seconds": in_seconds(timetable.offsets),
        }
    )


def _span(rounds: int, step: float) -> str:
    """A number of rounds as a length of time, such as `4 h 30 min`."""
    months = round(step / _MONTH)
    if months and abs(step - months * _MONTH) < 2.5 * _DAY and step % (7 * _DAY):
        return f"{rounds * months} month{'s' * (rounds * months > 1)}"
    days, hours, minutes, *_ = pd.Timedelta(seconds=(total := round(rounds * step, 6))).components
    parts = {"d": days, "h": hours, "min": minutes, "s": total % 60}
    return " ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)
