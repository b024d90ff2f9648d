"""Polling policies, as the plant simulation drives them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.files.source import Readings
from motewise.plant.settings import PlantSettings
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.learn_to_sense.budgeted import Poller, train_poller
from motewise.sensing.replay.policies import CenterPolicy, Poll, PollingPolicy
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import last_readings, take_turns
from motewise.sensing.replay.tables import CENTER, LEARN_TO_SENSE, ROUND_ROBIN

EVERY_SENSOR = "all"
POLICIES = (CENTER, LEARN_TO_SENSE, ROUND_ROBIN, EVERY_SENSOR)


@dataclass
class _HoldingPolicy:
    """Polls by a Learn to Sense `poller`, or else in turn. Unknown sensors keep their value."""

    held: Floats
    budget: int
    poller: Poller | None
    turn: int = 0

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        if self.poller is not None:
            self.poller.start(pollable)
            while (sensor := self.poller.ask()) is not None:
                self.poller.tell(sensor, poll(np.array([sensor]))[0])
            field = self.poller.estimate()
            return np.where(np.isnan(field), self.held, field)
        asked, heard = np.zeros_like(pollable), reports.copy()
        self.turn = take_turns(pollable[None], self.turn, self.budget, asked[None])
        heard[asked] = poll(np.flatnonzero(asked))
        self.held = np.where(np.isnan(heard), self.held, heard)
        return self.held


@dataclass
class History:
    """A plant's sensors and readings, from which the built-in policies are made."""

    sensors: pd.DataFrame
    readings: Readings
    settings: PlantSettings

    @cached_property
    def recording(self) -> Recording:
        """That of the first quantity, which polls follow."""
        whole = Recording.read(self.sensors, self.readings, None, self.settings)
        return next(iter(whole.parts.values()))

    @cached_property
    def _center(self) -> FusionCenter:
        return self.recording.fit(self.settings.center)

    def policy(self, name: str) -> PollingPolicy:
        """A policy that has seen the history and nothing since."""
        budget, past, poller = self.settings.polls(len(self.sensors)), self.recording.history, None
        if name == CENTER:
            return CenterPolicy(self._center, budget)
        if name == LEARN_TO_SENSE:
            poller = train_poller(
                self.recording.positions, past, budget, seed=self.settings.alarm.seed
            )
        return _HoldingPolicy(last_readings(past), budget, poller)
