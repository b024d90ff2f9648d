"""A user's readings, cut into history and later rounds, and played to a fusion center."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, field_validator

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance, log
from motewise._runtime.settings import Settings
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, polls_in, usable
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.replay.policies import CenterPolicy, play_rounds
from motewise.sensing.replay.scores import Run


def _share(value: Any) -> Any:
    percent = isinstance(value, str) and value.strip().endswith("%")
    return float(value.strip()[:-1]) / 100 if percent else value


class RecordingSettings(Settings):
    """What every replay of a history shares."""

    budget: int | float | str | None = None
    """Polls or reports a round: a count, or a share of the sensors; 20% if unset."""
    history_share: Annotated[float, BeforeValidator(_share)] = Field(0.6, gt=0, lt=1)
    """The early share of the rounds that is history. The rest is scored."""
    rounds: int | None = Field(None, ge=1)
    """The most rounds to score after the history; all if unset."""
    center: CenterSettings = Field(default_factory=CenterSettings)

    @field_validator("budget")
    @classmethod
    def _some_polls(cls, budget: Any) -> Any:
        if budget is not None and polls_in(budget, 1) == 0:
            raise ValueError("it must allow at least one reading a round")
        return budget

    def polls(self, sensors: int) -> int:
        """The budget as a count."""
        return polls_in(self.budget or USUAL_BUDGET, sensors)


@dataclass(frozen=True)
class Recording:
    """`past` may be learnt from. `later` is shown only through polls, and is scored."""

    sensors: pd.DataFrame
    past: pd.DataFrame
    later: pd.DataFrame

    @classmethod
    def read(
        cls, sensors: Source, readings: Source, read: ReadOptions | None, chosen: RecordingSettings
    ) -> Self:
        table = read_sensors(sensors, read)
        rounds = read_readings(readings, table, read)
        cut = int(chosen.history_share * len(rounds))
        recording = cls(table, rounds.iloc[:cut], rounds.iloc[cut:].iloc[: chosen.rounds])
        for part, name, least in ((recording.past, "history", 2), (recording.later, "score", 1)):
            if (found := int(part.notna().any(axis=1).sum())) < least:
                raise InputError(
                    f"a history_share of {chosen.history_share:g} leaves {found} of the "
                    f"{len(rounds):,} rounds with readings to use as {name}, and it takes {least}; "
                    "give more readings, or change that setting"
                )
        return recording

    @cached_property
    def truth(self) -> Floats:
        """The later readings (rounds, sensors)."""
        return np.ascontiguousarray(usable(self.later.to_numpy(float)))

    @cached_property
    def history(self) -> Floats:
        """The past readings (rounds, sensors)."""
        return usable(self.past.to_numpy(float))

    def first(self, rounds: int) -> Self:
        """The same, with only the first of the later rounds."""
        return replace(self, later=self.later.iloc[:rounds])

    def fit(self, settings: CenterSettings) -> FusionCenter:
        """A fusion center that has seen the past."""
        return FusionCenter(self.sensors, self.past, **settings.model_dump())

    def note_worst_sensor(self, run: Run) -> None:
        """Warn if the score is mostly one sensor's, as it is when that sensor failed."""
        errors = run.squared_errors().sum(axis=0)
        if len(errors) >= 5 and errors.max() > 0.8 * errors.sum():
            log.warning(
                f"Sensor {self.sensors['id'].iloc[errors.argmax()]!r} alone causes "
                f"{errors.max() / errors.sum():.0%} of the squared error. If its readings are "
                "faulty, remove them, or list the fault code under the read option `missing`."
            )

    def play(
        self,
        fitted: FusionCenter,
        advance: Advance,
        budget: int,
        *,
        error: float | None = None,
        due: Bools | None = None,
    ) -> Run:
        """Show the later rounds to a copy of `fitted`, which is told which sensors are up.

        It gets the readings that are `due` (rounds, sensors) unasked, and may poll `budget` more.
        """
        policy, up = CenterPolicy(fitted, budget, error), np.isfinite(self.truth)
        rounds = pd.DataFrame(self.truth, self.later.index)
        unasked = np.zeros_like(up) if due is None else due
        run = play_rounds(policy, rounds, advance, pollable=up, unasked=unasked)
        low, high = np.stack(policy.intervals, axis=1)
        return replace(run, covered=(low <= run.truth) & (run.truth <= high))
