"""What sending fewer readings would have cost on a user's history."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.errors import InputError
from motewise._runtime.formatting import counted, with_unit
from motewise._runtime.progress import Advance, track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.readings.quantities import Quantity
from motewise.sensing.center.inputs import Budget, errors_by_quantity, pollable_column
from motewise.sensing.learn_to_sense.budgeted import rebuild_rounds
from motewise.sensing.limits.table import Limits
from motewise.sensing.maps.field import interpolate
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import (
    Run,
    last_readings,
    round_robin,
    round_robin_needs,
)
from motewise.sensing.replay.tables import (
    A_TIE,
    CENTER,
    LEARN_TO_SENSE,
    METHOD_NAMES,
    ON_CHANGE,
    PREDICTOR,
    ROUND_ROBIN,
    Scores,
    Trial,
    by_sensor,
    score,
)
from motewise.sensing.reporting.design import Design, ReportingSettings, design, within_budget
from motewise.sensing.reporting.schedule import note_misses
from motewise.sensing.reporting.scope import read_scope
from motewise.sensing.reporting.table import reporting_table
from motewise.sensing.reporting.wording import a_round, remarks

_CURVE_SHARES = (0.05, 0.1, 0.2, 0.4)
_OVER_HEARTBEATS = 1.5
_CURVE_READINGS, _CURVE_ROUNDS = 20_000, (20, 500)

Trials = dict[str, Trial]
"""By method."""


class ReplaySettings(ReportingSettings):
    """The settings of `replay_history`.

    >>> ReplaySettings(budget="10%").polls(50)
    5
    """

    method: Literal["fusion-center", "learn-to-sense", "on-change", "predictor"] = "fusion-center"
    """The method whose scores are the headline."""
    retune: bool = True
    """Scale the deadbands by downlink when the messages stray far from the budget."""
    curve_rounds: int | None = Field(None, ge=0)
    """The first scored rounds that the curve uses, 0 for none; if unset, 20,000 / n, 20 to 500."""
    seed: int = Field(0, ge=0)
    """Seed of Learn to Sense's draws. The other methods use no chance."""

    @model_validator(mode="after")
    def _error_needs_the_center(self) -> Self:
        if self.error is not None and self.method == LEARN_TO_SENSE:
            raise ValueError("Learn to Sense cannot poll to a stated error; give it a budget")
        if self.loss and self.method == LEARN_TO_SENSE:
            raise ValueError("Learn to Sense has no rule for a lost poll; leave out the loss")
        return self


@dataclass(frozen=True)
class TypicalRound:
    """The scored round with the median error, for the first quantity on the fullest floor."""

    time: pd.Timestamp
    quantity: Quantity
    sensors: pd.DataFrame
    """id, x, y, truth (NaN if down), estimate, polled."""
    walls: pd.DataFrame | None = None

    @property
    def polled(self) -> list[str]:
        """The ids of the sensors that were heard."""
        return list(self.sensors["id"][self.sensors["polled"]])

    @cached_property
    def grid(self) -> pd.DataFrame:
        """x, y, truth, estimate: both sets of values, interpolated in the same way."""
        truth, estimate = (interpolate(self.sensors, c, self.walls) for c in ("truth", "estimate"))
        places = truth.filter(["x", "y", "lon", "lat"])
        return places.assign(truth=truth["mean"], estimate=estimate["mean"])


@dataclass(frozen=True)
class Replay(Scores):
    """The result of `replay_history`. The plain numbers are the headline method's.

    >>> import motewise
    >>> readings = motewise.built_in_plant()[1].iloc[:30, :5]
    >>> motewise.replay_history(None, readings, budget=1, curve_rounds=0).saved
    0.8
    """

    settings: ReplaySettings
    budget: int
    """Polls or messages allowed a round. With a stated error: the mean, rounded up."""
    readings_per_round: float
    retunes_per_round: float
    """Downlinks that changed a deadband."""
    full_polls: float
    """Readings a round if every sensor that is up is read."""
    round_robin_polls: float
    """Polls a round that round robin needs for the same errors; NaN if it never gets there."""
    curve_rounds: int
    curve: pd.DataFrame
    """budget and the columns of `table`, on the first `curve_rounds` scored rounds."""
    sensors: pd.DataFrame
    """By sensor and quantity: readings, polls (those sent), rmse, over the scored rounds."""
    typical: TypicalRound | None
    """None without positions."""
    intervals: pd.DataFrame | None
    """The table that the devices start with, as in `Schedule`; None if they are only polled."""
    design: Design | None = field(repr=False)
    recording: Recording = field(repr=False)

    @property
    def saved(self) -> float:
        """The share of polls or messages saved, against reading every sensor that is up."""
        spent = self.messages_per_round if self.design else self.polls_per_round
        return 1 - spent / self.full_polls if self.full_polls else 0.0

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        noun = "message" if self.design else "poll"
        spent = self.messages_per_round if self.design else self.polls_per_round
        opening = (
            f"With {a_round(spent, noun)} instead of {with_unit(self.full_polls, '')}, "
            f"{METHOD_NAMES[self.method]} saves {with_unit(100 * self.saved, '')}% of the {noun}s "
            f"at an RMS error of {self.errors_in_words()}"
        )
        if not self.design:
            both = "A poll and its answer are two messages."
            return f"{opening}; {self._round_robin()}. {both} {self.rival_in_words()}"
        words = [f"{opening}.", self.rival_in_words()]
        if downlinks := round(self.retunes_per_round * self.scored_rounds):
            words.append(
                f"The messages include {counted(downlinks, 'downlink')} to keep the budget."
            )
        return " ".join([*words, *remarks(self.settings, self.design, self.recording, spent)])

    def _round_robin(self) -> str:
        polls, needed = self.polls_per_round, self.round_robin_polls
        if np.isnan(needed):
            return "round robin never reaches that error"
        if needed >= self.full_polls > polls:
            return "round robin must poll every sensor for that error"
        if abs(needed - polls) <= A_TIE * polls:
            return "round robin needs no more for that error"
        verb = "does better here, and needs only" if needed < polls else "needs"
        return f"round robin {verb} {with_unit(needed, '')} for that error"


@one_thread()
def replay_history(
    sensors: Source | None,
    readings: Readings,
    *,
    budget: Budget | None = None,
    error: float | Mapping[str, float] | None = None,
    method: str = "fusion-center",
    history_share: float | str = 0.6,
    limits: Limits | None = None,
    walls: Source | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Replay:
    """Learn from the early rounds, then see the later ones only through a few readings each.

    Every method is told which sensors are up, and a reading that is sent is its own estimate.

    Args:
        budget: Polls a round, or messages for devices that report by themselves: a count, or a
            share of the sensors. The default is "20%".
        error: The RMS error to aim for instead, or one for each quantity.
        method: "fusion-center" or "learn-to-sense" poll. "on-change" and "predictor" do not.
        limits: Alert limits by zone or id, beside those in `sensors`.
        walls: A table of walls, which neither the center nor the picture blends across.
        **settings: Other fields of `ReplaySettings`.

    >>> import motewise
    >>> _, readings = motewise.built_in_plant()
    >>> replay = replay_history(None, readings.iloc[:60, :10], budget=2, curve_rounds=0)
    >>> replay.table[["method", "messages_per_round"]]
               method  messages_per_round
    0   fusion-center                 4.0
    1     round-robin                 4.0
    2  plain-deadband                 4.0
    """
    named = {"budget": budget, "error": error, "method": method, "history_share": history_share}
    chosen = ReplaySettings.parse(named | settings)
    recording = read_scope(sensors, readings, read, chosen, limits, walls)
    errors_by_quantity(chosen.error, list(recording.rounds))
    by_themselves = chosen.method in (ON_CHANGE, PREDICTOR)
    methods = _Reports(recording, chosen) if by_themselves else _Polls(recording, chosen, threads)
    count, rounds = recording.equipment.devices, _curve_rounds(chosen, recording)
    budgets = {max(1, round(share * count)) for share in _CURVE_SHARES if rounds}
    brief, headline = recording.first(rounds), methods.headline
    with track("Replaying", len(recording.later) + len(budgets) * rounds) as advance:
        trials = methods.as_chosen(advance)
        own, points = trials[headline], {}
        allowed = (
            max(1, math.ceil(recording.messages(own.runs))) if chosen.error else chosen.polls(count)
        )
        if rounds and not (chosen.error or by_themselves):
            points[allowed] = {name: trial.first(rounds) for name, trial in trials.items()}
        points |= {k: methods.at(k, brief, advance) for k in budgets - points.keys()}
    note_misses(recording, chosen, own.runs if by_themselves else trials[CENTER].runs)
    scores = score(recording, trials, headline)
    curves = [score(brief, points[k], headline).table.assign(budget=k) for k in sorted(points)]
    curve = pd.concat(curves or [scores.table[:0].assign(budget=0)], ignore_index=True)
    columns = {
        name: {
            "readings": np.isfinite(run.truth).sum(axis=0),
            "polls": run.sent.sum(axis=0),
            "rmse": run.rmse_along(0),
        }
        for name, run in own.runs.items()
    }
    truths = {name: part.truth for name, part in recording.parts.items()}
    every = {q: Run(one, one, np.isfinite(one) & methods.readable) for q, one in truths.items()}
    return Replay(
        **vars(scores),
        settings=chosen,
        budget=allowed,
        readings_per_round=recording.messages(own.runs),
        retunes_per_round=own.retunes,
        full_polls=recording.messages(every),
        round_robin_polls=methods.round_robin_needs(own) if isinstance(methods, _Polls) else np.nan,
        curve_rounds=math.ceil(rounds / recording.per_round),
        curve=curve[["method", "budget", *scores.table.columns[1:]]],
        sensors=by_sensor(recording, columns),
        typical=_typical_round(recording, next(iter(own.runs.values()))),
        intervals=reporting_table(recording, methods.design) if methods.design else None,
        design=methods.design,
        recording=recording,
    )


def _curve_rounds(chosen: ReplaySettings, recording: Recording) -> int:
    """Enough of the scored rounds to hold the wanted number of rounds with every quantity."""
    wanted = chosen.curve_rounds
    if wanted is None:
        wanted = int(np.clip(_CURVE_READINGS // len(recording.sensors), *_CURVE_ROUNDS))
    heard = [np.isfinite(part.truth).any(axis=1) for part in recording.parts.values()]
    live = np.flatnonzero(np.all(heard, axis=0))
    if wanted and wanted >= len(live):
        return len(recording.later)
    return int(live[wanted - 1]) + 1 if wanted else 0


def _typical_round(recording: Recording, run: Run) -> TypicalRound | None:
    if "x" not in recording.places:
        return None
    row = run.typical_round()
    sensors = recording.places.assign(
        truth=run.truth[row], estimate=run.estimate[row], polled=run.polled[row]
    ).dropna(subset="x")
    if "floor" in sensors:
        floors = sensors["floor"].fillna("")
        sensors = sensors[floors == floors.mode().iloc[0]]
    if sensors["truth"].isna().all():
        return None
    return TypicalRound(recording.later.index[row], recording.quantity, sensors, recording.walls)


class _Reports:
    """Devices that report by themselves, to be run at any budget."""

    def __init__(self, recording: Recording, chosen: ReplaySettings) -> None:
        self.recording, self.chosen = recording, chosen
        self.design = design(recording, chosen)
        self.headline, self.readable = self.design.reports, np.ones(len(recording.sensors), bool)
        self.center = recording.fit(chosen.center)
        self.center.set_reporting(self.design.fleet(recording))

    def as_chosen(self, advance: Advance) -> Trials:
        chosen, count = self.chosen, self.recording.equipment.devices
        budget = chosen.messages(count) if chosen.retune and not chosen.error else None
        # Wider bands would not make up for heartbeats that take the budget.
        budget = budget and max(budget, _OVER_HEARTBEATS * self.design.heartbeats)
        return {
            self.headline: self.design.play(self.recording, self.center.copy(), advance, budget)
        }

    def at(self, budget: int, brief: Recording, advance: Advance) -> Trials:
        if clocks := self.design.clocks:
            reports, polls = (budget, 0) if clocks.reports else (0, max(budget // 2, 1))
            even = clocks.even(brief, clocks.timed, reports, polls)
            own = self.design._replace(clocks=replace(even, aligned=clocks.aligned))
        else:
            own = self.design._replace(exact=within_budget(brief, self.design.exact, budget))
        return {self.headline: own.play(brief, self.center.copy(), advance)}


class _Polls:
    """The methods that poll, each knowing the history, to be run at any budget."""

    design = None

    def __init__(self, recording: Recording, chosen: ReplaySettings, threads: int | None) -> None:
        self.recording, self.chosen, self.threads = recording, chosen, threads
        self.headline, self.readable = chosen.method, pollable_column(recording.sensors)
        if not self.readable.any():
            raise InputError("no sensor is marked pollable; for such a network, use sense schedule")
        self.center = recording.fit(chosen.center)
        self.held = {name: last_readings(part.history) for name, part in recording.parts.items()}

    def as_chosen(self, advance: Advance) -> Trials:
        error, count = self.chosen.error, len(self.readable)
        budget = count if error and self.chosen.budget is None else self.chosen.polls(count)
        own = Trial.of_polls(self.recording.play(self.center, budget, advance, error=error))
        budget = max(1, math.ceil(own.polls)) if error else budget
        return {CENTER: own} | self._simple(budget, self.recording)

    def at(self, budget: int, brief: Recording, advance: Advance) -> Trials:
        own = Trial.of_polls(brief.play(self.center, budget, advance))
        return {CENTER: own} | self._simple(budget, brief)

    def round_robin_needs(self, own: Trial) -> float:
        lost = self.recording.lost[self.recording.cut :]
        needs = [
            round_robin_needs(self.held[name], run.truth, self.readable, run.rmse, lost)
            for name, run in own.runs.items()
        ]
        return float(np.max(needs))

    def _simple(self, budget: int, recording: Recording) -> Trials:
        reachable, parts = recording.up & self.readable, recording.parts
        lost = recording.lost[recording.cut :]
        turns = {
            q: round_robin(self.held[q], parts[q].truth, reachable, budget, lost) for q in parts
        }
        trials = {ROUND_ROBIN: Trial.of_polls(turns)}
        is_rival = len(parts) == 1 and "x" in recording.places and not lost.any()
        if self.headline == LEARN_TO_SENSE or is_rival:
            runs: dict[str, Run] = {}
            for name, part in parts.items():
                fields, polled = rebuild_rounds(
                    part.positions,
                    part.history,
                    np.where(reachable, part.truth, np.nan),
                    budget,
                    threads=self.threads,
                    seed=self.chosen.seed,
                )
                fields = np.where(np.isnan(fields), self.held[name], fields)
                # The first quantity chooses the polls, which return the others too.
                reachable = reachable if runs else polled
                polled = reachable & np.isfinite(part.truth)
                runs[name] = Run(part.truth, np.where(polled, part.truth, fields), polled)
            trials[LEARN_TO_SENSE] = Trial.of_polls(runs)
        return trials
