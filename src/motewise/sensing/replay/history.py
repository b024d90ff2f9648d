"""What sending fewer readings would have cost on a user's history."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.arrays import Bools
from motewise._runtime.errors import InputError
from motewise._runtime.formatting import counted, with_unit
from motewise._runtime.progress import track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.readings.kinds import turns_between
from motewise.readings.quantities import Quantity
from motewise.sensing.center.inputs import Budget, errors_by_quantity, pollable_column
from motewise.sensing.learn_to_sense.budgeted import rebuild_rounds
from motewise.sensing.limits.table import Limits
from motewise.sensing.maps.field import interpolate
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import (
    Run,
    Runs,
    round_robin,
    round_robin_needs,
    sent_by,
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
from motewise.sensing.reporting.design import Design, ReportingSettings, design
from motewise.sensing.reporting.scope import read_scope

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

    @property
    def _spent(self) -> float:
        return self.messages_per_round if self.design else self.polls_per_round

    @property
    def saved(self) -> float:
        """The share of polls or messages saved, against reading every sensor that is up."""
        return 1 - self._spent / self.full_polls if self.full_polls else 0.0

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        noun, spent = "message" if self.design else "poll", self._spent
        opening = (
            f"With {with_unit(spent, noun if spent == 1 else f'{noun}s')} a round instead of "
            f"{with_unit(self.full_polls, '')}, "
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
        return " ".join([*words, *self.design.remarks(self.recording, self.settings, spent)])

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
    errors_by_quantity(chosen.error, recording.rounds)
    best = design(recording, chosen) if chosen.method in (ON_CHANGE, PREDICTOR) else None
    readable = pollable_column(recording.sensors) | bool(best)
    if not readable.any():
        raise InputError("no sensor is marked pollable; for such a network, use sense schedule")
    count, rounds = recording.equipment.devices, _curve_rounds(chosen, recording)
    budgets = {max(1, round(share * count)) for share in _CURVE_SHARES if rounds}
    brief, center = recording.first(rounds), recording.fit(chosen.center)
    headline, allowed = best.reports if best else chosen.method, chosen.polls(count)

    def polled(part: Recording, budget: int, error: Any = None) -> Trials:
        own = Trial.of_polls(part.poll(center, budget, advance, error))
        budget = max(1, math.ceil(own.polls)) if error else budget
        return {CENTER: own} | _simple_polls(part, readable, budget, chosen, threads)

    with track("Replaying", len(recording.later) + len(budgets) * rounds) as advance:
        if best:
            center.set_reporting(best.fleet(recording))
            # Wider bands would not make up for heartbeats that take the budget.
            kept = max(chosen.messages(count), _OVER_HEARTBEATS * best.heartbeats)
            kept *= chosen.retune and not chosen.error
            trials = {headline: best.play(recording, center.copy(), advance, kept)}
            points = {
                k: {headline: best.within(brief, k).play(brief, center.copy(), advance)}
                for k in budgets
            }
        else:
            most = count if chosen.error and chosen.budget is None else allowed
            trials, points = polled(recording, most, chosen.error), {}
            if rounds and not chosen.error:
                points[allowed] = {name: trial.first(rounds) for name, trial in trials.items()}
            points |= {k: polled(brief, k) for k in budgets - points.keys()}
    own = trials[headline]
    recording.note_misses(trials.get(CENTER, own).runs, chosen.error)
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
    sent, parts = recording.messages(sent_by(own.runs)), recording.parts
    needs = [
        round_robin_needs(partial(_in_turn, recording, name, readable), readable.sum(), run.rmse)
        for name, run in own.runs.items()
        if not best
    ]
    return Replay(
        **vars(scores),
        settings=chosen,
        budget=max(1, math.ceil(sent)) if chosen.error else allowed,
        readings_per_round=sent,
        retunes_per_round=own.retunes,
        full_polls=recording.messages(
            np.isfinite(part.truth) & readable for part in parts.values()
        ),
        round_robin_polls=float(np.max(needs or np.nan)),
        curve_rounds=math.ceil(rounds / recording.per_round),
        curve=curve[["method", "budget", *scores.table.columns[1:]]],
        sensors=by_sensor(recording, columns),
        typical=_typical_round(recording, next(iter(own.runs.values()))),
        intervals=best.table(recording) if best else None,
        design=best,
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


def _in_turn(recording: Recording, quantity: str, readable: Bools, budget: int) -> Run:
    part, lost = recording.parts[quantity], recording.lost[recording.cut :]
    pollable = recording.up & readable
    return round_robin(part.held, part.truth, pollable, budget, lost, part.quantity.kind)


def _simple_polls(
    recording: Recording, readable: Bools, budget: int, chosen: ReplaySettings, threads: int | None
) -> Trials:
    """Round robin, and Learn to Sense where it was chosen or is a fair rival."""
    reachable, parts, runs = recording.up & readable, recording.parts, Runs()
    turns = {name: _in_turn(recording, name, readable, budget) for name in parts}
    trials = {ROUND_ROBIN: Trial.of_polls(turns)}
    is_rival = len(parts) == 1 and "x" in recording.places and not recording.lost.any()
    if chosen.method == LEARN_TO_SENSE or is_rival:
        for name, part in parts.items():
            shown = np.where(reachable, part.truth, np.nan)
            fields, polled = rebuild_rounds(
                part.positions, part.history, shown, budget, threads=threads, seed=chosen.seed
            )
            # The first quantity chooses the polls, which return the others too.
            reachable = reachable if runs else polled
            fields = np.where(np.isnan(fields), part.held, fields)
            fields -= turns_between(fields, part.truth, part.quantity.kind)
            runs[name] = Run(part.truth, fields, reachable & np.isfinite(part.truth))
        trials[LEARN_TO_SENSE] = Trial.of_polls(runs)
    return trials
