"""What polling less would have cost on a user's history."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance, log, track
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.sensing.center.inputs import pollable_column
from motewise.sensing.learn_to_sense.budgeted import rebuild_rounds
from motewise.sensing.maps.field import interpolate
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.sensing.replay.scores import Run, last_readings, round_robin, round_robin_needs

CENTER, ROUND_ROBIN, LEARN_TO_SENSE = "fusion-center", "round-robin", "learn-to-sense"
METHOD_NAMES = {
    CENTER: "the fusion center",
    ROUND_ROBIN: "round robin",
    LEARN_TO_SENSE: "Learn to Sense",
}

_CURVE_SHARES = (0.05, 0.1, 0.2, 0.4)
_CURVE_READINGS, _CURVE_ROUNDS = 20_000, (20, 500)
_A_TIE, _A_MISS = 0.02, 1.1


class ReplaySettings(RecordingSettings):
    """The settings of `replay_history`."""

    error: float | None = Field(None, gt=0)
    """Poll each round until the RMS error should be this low; a budget then caps the polls."""
    method: Literal["fusion-center", "learn-to-sense"] = "fusion-center"
    """The method whose scores are the headline. The table and curve always show all three."""
    curve_rounds: int | None = Field(None, ge=0)
    """The first scored rounds that the curve uses, 0 for none; if unset, 20,000 / n, 20 to 500."""
    seed: int = Field(0, ge=0)
    """Seed of Learn to Sense's draws. The other methods use no chance."""

    @model_validator(mode="after")
    def _error_needs_the_center(self) -> Self:
        if self.error is not None and self.method != CENTER:
            raise ValueError("Learn to Sense cannot poll to a stated error; give it a budget")
        return self


@dataclass(frozen=True)
class TypicalRound:
    """The scored round with the median error."""

    time: pd.Timestamp
    sensors: pd.DataFrame
    """id, x, y, truth (NaN if down), estimate, polled."""

    @property
    def polled(self) -> list[str]:
        """The polled sensors' ids."""
        return list(self.sensors["id"][self.sensors["polled"]])

    @cached_property
    def grid(self) -> pd.DataFrame:
        """x, y, truth, estimate: both sets of values, interpolated in the same way."""
        fields = [interpolate(self.sensors, column) for column in ("truth", "estimate")]
        return fields[0][["x", "y"]].assign(truth=fields[0]["mean"], estimate=fields[1]["mean"])


@dataclass(frozen=True)
class Replay:
    """The result of `replay_history`. The plain numbers are the headline method's."""

    settings: ReplaySettings
    rmse: float
    coverage: float
    """The share of unpolled readings inside their 95% interval; NaN for Learn to Sense."""
    polls_per_round: float
    budget: int
    """Polls allowed a round. With a stated error: the center's mean, rounded up, for its rivals."""
    full_polls: float
    """Polls a round if every sensor that is up is polled."""
    round_robin_polls: float
    """Polls a round that round robin needs for the same error; NaN if it never gets there."""
    history_rounds: int
    scored_rounds: int
    curve_rounds: int
    table: pd.DataFrame
    """method, polls_per_round, rmse, coverage: each method at the budget, on all scored rounds."""
    curve: pd.DataFrame
    """budget and the columns of `table`, on the first `curve_rounds` scored rounds."""
    sensors: pd.DataFrame
    """id, x, y, readings, polls, rmse, over the scored rounds."""
    typical: TypicalRound

    @property
    def saved(self) -> float:
        """The share of polls saved, against polling every sensor that is up."""
        return 1 - self.polls_per_round / self.full_polls if self.full_polls else 0.0

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        polls, needed = self.polls_per_round, self.round_robin_polls
        if np.isnan(needed):
            rival = "round robin never reaches that error"
        elif needed < polls * (1 - _A_TIE):
            rival = f"round robin does better here, and needs only {plain(needed)} for that error"
        elif needed <= polls * (1 + _A_TIE):
            rival = "round robin needs no more for that error"
        else:
            rival = f"round robin needs {plain(needed)} for that error"
        noun = "poll" if plain(polls) == "1" else "polls"
        return (
            f"With {plain(polls)} {noun} a round instead of {plain(self.full_polls)}, "
            f"{METHOD_NAMES[self.settings.method]} saves {plain(100 * self.saved)}% of the polls "
            f"at an RMS error of {plain(self.rmse)}; {rival}."
        )


def plain(value: float) -> str:
    """Three significant digits for a sentence, without trailing zeros."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def replay_history(
    sensors: Source,
    readings: Source,
    *,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Replay:
    """Learn from the early rounds, then see the later ones only through a few polls each.

    Every method is told which sensors are up, and a polled sensor's estimate is its reading.
    `settings` are those of `ReplaySettings`, such as `budget="20%"` or `error=0.5`.
    """
    chosen = ReplaySettings.parse(settings)
    recording = Recording.read(sensors, readings, read, chosen)
    count, truth = len(recording.sensors), recording.truth
    budget = count if chosen.error and chosen.budget is None else chosen.polls(count)
    curve_rounds = _curve_rounds(chosen, recording)
    budgets = {max(1, round(share * count)) for share in _CURVE_SHARES if curve_rounds}
    rivals = _Rivals(recording, chosen, threads)
    with track("Replaying", len(truth) + len(budgets) * curve_rounds) as advance:
        own = recording.play(rivals.center, advance, budget, error=chosen.error)
        if chosen.error:
            budget = max(1, math.ceil(own.polls_per_round))
        runs = {CENTER: own} | rivals.simple(budget, len(truth))
        points = {}
        if curve_rounds and not chosen.error:
            points[budget] = {name: run[:curve_rounds] for name, run in runs.items()}
        points |= {k: rivals.all(k, curve_rounds, advance) for k in budgets - points.keys()}
    recording.note_worst_sensor(own)
    if chosen.error and own.rmse > _A_MISS * chosen.error:
        log.warning(f"The stated error of {chosen.error:g} was missed: it is {plain(own.rmse)}.")
    curve = [
        {"method": name, "budget": k} | points[k][name].scores()
        for name in runs
        for k in sorted(points)
    ]
    headline, places = runs[chosen.method], recording.sensors[["id", "x", "y"]]
    row, up = headline.typical_round(), np.isfinite(truth)
    typical = places.assign(
        truth=truth[row], estimate=headline.estimate[row], polled=headline.polled[row]
    )
    return Replay(
        settings=chosen,
        **headline.scores(),
        budget=budget,
        full_polls=float((up & rivals.pollable).sum() / len(truth)),
        round_robin_polls=round_robin_needs(rivals.held, truth, rivals.pollable, headline.rmse),
        history_rounds=len(recording.past),
        scored_rounds=len(truth),
        curve_rounds=curve_rounds,
        table=pd.DataFrame([{"method": name} | run.scores() for name, run in runs.items()]),
        curve=pd.DataFrame(curve, columns=["method", "budget", *headline.scores()]),
        sensors=places.assign(
            readings=up.sum(axis=0), polls=headline.polled.sum(axis=0), rmse=headline.rmse_along(0)
        ),
        typical=TypicalRound(recording.later.index[row], typical),
    )


def _curve_rounds(chosen: ReplaySettings, recording: Recording) -> int:
    """Enough of the scored rounds to hold the wanted number of rounds with readings."""
    wanted = chosen.curve_rounds
    if wanted is None:
        wanted = int(np.clip(_CURVE_READINGS // len(recording.sensors), *_CURVE_ROUNDS))
    live = np.flatnonzero(np.isfinite(recording.truth).any(axis=1))
    if wanted >= len(live):
        return len(recording.later)
    return int(live[wanted - 1]) + 1 if wanted else 0


class _Rivals:
    """The three methods, each knowing the history, to be run at any budget."""

    def __init__(self, recording: Recording, chosen: ReplaySettings, threads: int | None) -> None:
        self.recording, self.seed, self.threads = recording, chosen.seed, threads
        self.pollable = pollable_column(recording.sensors)
        if not self.pollable.any():
            raise InputError("no sensor is marked pollable; for such a network, use sense schedule")
        self.center = recording.fit(chosen.center)
        self.held = last_readings(recording.history)

    def all(self, budget: int, rounds: int, advance: Advance) -> dict[str, Run]:
        own = self.recording.first(rounds).play(self.center, advance, budget)
        return {CENTER: own} | self.simple(budget, rounds)

    def simple(self, budget: int, rounds: int) -> dict[str, Run]:
        truth = self.recording.truth[:rounds]
        positions = self.recording.sensors[["x", "y"]].to_numpy(float)
        reachable = np.where(self.pollable, truth, np.nan)
        fields, polled = rebuild_rounds(
            positions,
            self.recording.history,
            reachable,
            budget,
            threads=self.threads,
            seed=self.seed,
        )
        estimate = np.where(polled, truth, np.where(np.isnan(fields), self.held, fields))
        return {
            ROUND_ROBIN: round_robin(self.held, truth, self.pollable, budget),
            LEARN_TO_SENSE: Run(truth, estimate, polled),
        }
