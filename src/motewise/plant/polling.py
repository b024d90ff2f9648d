"""Polling policies, as the plant simulation drives them."""

from functools import cached_property

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import pollable_column
from motewise.sensing.learn_to_sense.budgeted import train_poller
from motewise.sensing.learn_to_sense.online import Poller
from motewise.sensing.replay.policies import CenterPolicy, Poll
from motewise.sensing.replay.policies import PollingPolicy as PollingPolicy
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.sensing.replay.scores import last_readings, take_turns
from motewise.sensing.replay.tables import CENTER, LEARN_TO_SENSE, ROUND_ROBIN

EVERY_SENSOR = "all"
POLICIES = (CENTER, LEARN_TO_SENSE, ROUND_ROBIN, EVERY_SENSOR)


class _SamplerPolicy:
    def __init__(self, poller: Poller, held: Floats) -> None:
        self._poller, self._held = poller, held

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        self._poller.start(pollable)
        while (sensor := self._poller.ask()) is not None:
            self._poller.tell(sensor, poll(np.array([sensor]))[0])
        field = self._poller.estimate()
        return np.where(np.isnan(field), self._held, field)


class _TurnsPolicy:
    """The sensors are polled in turn, and the others keep their last value."""

    def __init__(self, held: Floats, budget: int) -> None:
        self._held, self._budget, self._turn = held, budget, 0

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        asked, heard = np.zeros_like(pollable), reports.copy()
        self._turn = take_turns(pollable[None], self._turn, self._budget, asked[None])
        heard[asked] = poll(np.flatnonzero(asked))
        self._held = np.where(np.isnan(heard), self._held, heard)
        return self._held


class Policies:
    """Makes the built-in policies from one history, fitting what they share once."""

    def __init__(self, recording: Recording, settings: RecordingSettings, seed: int) -> None:
        self._recording = next(iter(recording.parts.values()))
        self._settings, self._seed = settings, seed
        sensors = recording.sensors
        self._budget = settings.polls(len(sensors))
        self.pollable = pollable_column(sensors)

    @cached_property
    def _center(self) -> FusionCenter:
        return self._recording.fit(self._settings.center)

    def make(self, name: str) -> PollingPolicy:
        """A policy that has seen the history and nothing since."""
        held = last_readings(self._recording.history)
        if name == CENTER:
            return CenterPolicy(self._center, self._budget)
        if name == LEARN_TO_SENSE:
            positions = self._recording.positions
            poller = train_poller(positions, self._recording.history, self._budget, seed=self._seed)
            return _SamplerPolicy(poller, held)
        return _TurnsPolicy(held, self._budget)
