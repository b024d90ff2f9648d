"""The readings that cross the air between alarms: who sends in which round, and how often."""

import copy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, listed, require_at_most, unknown
from motewise._runtime.progress import track
from motewise.files.source import Readings
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import Cells
from motewise.plant.access.tsch import shared_cells
from motewise.plant.bursts import NO_TURNS, Bursts, Turns, ranks
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import pollable_column
from motewise.sensing.learn_to_sense.budgeted import Poller, train_poller
from motewise.sensing.replay.policies import CenterPolicy, Poll, PollingPolicy, play_rounds
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.sensing.replay.scores import last_readings
from motewise.sensing.replay.tables import CENTER, LEARN_TO_SENSE, ROUND_ROBIN
from motewise.sensing.reporting.schedule import schedule_reports
from motewise.streams import generator

Policy = str | PollingPolicy | pd.DataFrame
"""A polling policy or its name, or a table (rounds, ids) of who reports unasked."""

EVERY_SENSOR, UNASKED = "all", ("on-change", "predictor", "timed")
POLICIES = CENTER, LEARN_TO_SENSE, ROUND_ROBIN, EVERY_SENSOR, *UNASKED
MAX_READINGS_SENT = 30_000_000
_LONE_FRAMES, _FEWEST_EACH, _MOST_EACH = 100_000, 16, 1000


class Messages(NamedTuple):
    """Polls and unasked reports, in order of round. Each array is (messages,)."""

    rounds: Ints
    devices: Ints
    up: Bools  # the device had a reading to send
    tries: Ints
    arrived: Bools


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
        asked = np.sort(np.roll(np.flatnonzero(pollable), -self.turn)[: self.budget])
        reports[asked], self.turn = poll(asked), self.turn + len(asked)
        self.held = np.where(np.isnan(reports), self.held, reports)
        return self.held


@dataclass
class History:
    """A plant's sensors and readings, and what every way of reporting learns from them."""

    hardware: Hardware
    sensors: pd.DataFrame
    readings: Readings

    @cached_property
    def recording(self) -> Recording:
        """That of the first quantity, which polls follow."""
        whole = Recording.read(self.sensors, self.readings, None, self.hardware.settings)
        return next(iter(whole.parts.values()))

    @cached_property
    def _center(self) -> FusionCenter:
        return self.recording.fit(self.hardware.settings.center)

    def policy(self, name: str) -> PollingPolicy:
        """A policy that has seen the history and nothing since."""
        hardware, past, poller = self.hardware, self.recording.history, None
        budget = hardware.settings.polls(hardware.devices)
        if name == CENTER:
            return CenterPolicy(self._center, budget)
        if name == LEARN_TO_SENSE:
            poller = train_poller(self.recording.positions, past, budget, seed=hardware.seed)
        return _HoldingPolicy(last_readings(past), budget, poller)

    @cached_property
    def chances(self) -> Floats:
        """(devices,): the chance that a frame arrives when it has the air to itself."""
        hardware = self.hardware
        devices, world = hardware.devices, hardware.world
        if world.needed_medium() is None:
            return np.full(devices, 1 - world.settings.packet_loss)
        woken = np.arange(devices).repeat(
            np.clip(_LONE_FRAMES // devices, _FEWEST_EACH, _MOST_EACH)
        )
        once = shared_cells(hardware, hardware.medium.hopping, False)._replace(most_sends=1)
        own, _ = Cells(hardware, once).play(
            Bursts.of(world, 0, np.ones_like(woken), woken), NO_TURNS
        )
        return np.asarray(np.isfinite(own).reshape(devices, -1).mean(axis=1))


class Reporting:
    """One way of reporting, on a network's clock."""

    def __init__(self, policy: Policy, history: History) -> None:
        if isinstance(policy, str) and policy not in POLICIES:
            raise InputError(unknown("policy", policy, POLICIES))
        if isinstance(policy, type) or not isinstance(policy, Policy):
            raise InputError("a polling policy is a name, or an object with a play_round method")
        self._history, hardware, sensors = history, history.hardware, history.sensors
        self.name, self._rmse = policy if isinstance(policy, str) else "", np.nan
        if self.name in UNASKED:
            shared = hardware.settings.stated(RecordingSettings)
            schedule = schedule_reports(sensors, history.readings, method=self.name, **shared)
            policy, self.name, self._rmse = schedule.sent, schedule.reports, schedule.rmse
        self.everyone: Policy = EVERY_SENSOR
        """The policy by which every sensor reports in each of the same rounds."""
        self.listens = np.zeros(hardware.devices, bool)
        """(devices,): those that may be polled."""
        if isinstance(policy, pd.DataFrame):
            self._counts = _report_counts(policy, sensors["id"])
            self.name = self.name or (EVERY_SENSOR if (self._counts == 1).all() else "reports")
            self.everyone = pd.DataFrame(True, policy.index, sensors["id"])
            times, self.rounds = policy.index, len(policy)
        else:
            self.name = self.name or type(policy).__name__
            self.listens |= pollable_column(sensors) & (policy != EVERY_SENSOR)
            times, self.rounds = history.recording.past.index, len(history.recording.later)
        step = times.sort_values().to_series().diff().median().total_seconds()
        self.seconds: float = hardware.mac.poll_every or step
        if (slots := 1000 * self.seconds / hardware.mac.slot_ms) < 1:
            raise InputError(f"a round of {self.seconds:g} s is shorter than a slot")
        self.slots, self._policy, self._played = round(slots), policy, cache(self._play)

    def under(self, access: Access) -> tuple[Messages, float]:
        """What is sent, and the RMSE. Only rounds too short for it make them depend on access."""
        free, capacity = self._played(np.inf)[0], access.readings_in(self.slots)
        fits = np.bincount(free.rounds, free.tries, 1).max() <= capacity
        return self._played(np.inf if fits else capacity)

    def turns(self, access: Access) -> Turns:
        """Each try that is sent, in its cell."""
        messages, _ = self.under(access)
        message = np.repeat(np.arange(len(messages.tries)), messages.tries)
        opened = messages.rounds[message] * self.slots
        return access.turns(messages.devices[message], opened, ranks(message), messages.up[message])

    def _play(self, capacity: float) -> tuple[Messages, float]:
        """Carry the readings over the links in turn, up to `capacity` tries a round."""
        hardware, policy, history = self._history.hardware, self._policy, self._history
        rng, most = generator(hardware.seed, "polls"), hardware.mac.poll_tries
        batches, used = [], np.zeros(self.rounds, int)

        def send(rounds: Ints | int, devices: Ints, up: Bools, asked: bool) -> Bools:
            """Try each message until it arrives. The gateway cannot know who is down."""
            rounds, up = np.full(len(devices), rounds), up & hardware.world.alive[devices]
            chances = history.chances[devices] * up
            needed = np.where(chances > 0, rng.geometric(np.maximum(chances, 1e-9)), most + 1)
            tries = np.minimum(needed, most) * (up | asked)
            if capacity < np.inf:
                before = np.cumsum(tries) - tries
                before += used[rounds] - before[rounds.searchsorted(rounds)]
                tries = np.clip(capacity - before, 0, tries).astype(int)
                np.add.at(used, rounds, tries)
            batches.append(Messages(rounds, devices, up, tries, needed <= tries))
            return needed <= tries

        if isinstance(policy, pd.DataFrame):
            cells = np.repeat(np.arange(self._counts.size), self._counts.ravel())
            send(*np.divmod(cells, hardware.devices), np.ones(len(cells), bool), False)
            return batches[0], self._rmse
        poller = history.policy(policy) if isinstance(policy, str) else copy.deepcopy(policy)
        with track("Playing the rounds", self.rounds) as advance:
            # Those that cannot be polled report in every round.
            run = play_rounds(
                poller,
                history.recording.later,
                advance,
                pollable=self.listens,
                unasked=~self.listens,
                radio=send,
            )
        return Messages(*map(np.concatenate, zip(*batches, strict=True))), run.rmse


def _report_counts(table: pd.DataFrame, ids: pd.Series) -> Ints:
    """(rounds, devices), from a frame of who sends in which round."""
    if not isinstance(table.index, pd.DatetimeIndex) or table.index.nunique() < 2:
        raise InputError("a table of reports needs a DatetimeIndex of at least two rounds")
    table = table.rename(columns=str)
    if len(strangers := table.columns.difference(list(ids))) or table.columns.has_duplicates:
        raise InputError(f"a table of reports needs a column a sensor, not {listed(strangers)}")
    counts = (
        table.reindex(columns=ids)
        .apply(pd.to_numeric, errors="coerce")
        .to_numpy(float, na_value=0.0)
    )
    if not (np.isfinite(counts) & (counts == abs(counts).round())).all():
        raise InputError("a table of reports holds True and False, or counts of messages")
    require_at_most(int(counts.sum()), MAX_READINGS_SENT, "reports")
    return np.asarray(counts, int)
