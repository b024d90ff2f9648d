"""What `replay_history` takes and gives."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.formatting import counted, with_unit
from motewise.sensing.maps.field import interpolate
from motewise.sensing.quantities import Quantity
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.tables import A_TIE, LEARN_TO_SENSE, METHOD_NAMES, Scores
from motewise.sensing.reporting.design import Design, ReportingSettings
from motewise.sensing.reporting.result import a_round, remarks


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
