"""The readings that cross the air between alarms: who sends in which round, and how often."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import require_at_most
from motewise._runtime.progress import Advance
from motewise.plant.access.base import Access, Hardware
from motewise.plant.access.cells import TSCH, Cells, Rule
from motewise.plant.bursts import NO_TURNS, Bursts, Turns
from motewise.sensing.replay.policies import PollingPolicy, play_rounds
from motewise.streams import generator

MAX_READINGS_SENT = 30_000_000
_LONE_FRAMES, _FEWEST_EACH, _MOST_EACH = 100_000, 16, 1000


class Messages(NamedTuple):
    """Polls and unasked reports, in order of round. Each array is (messages,)."""

    rounds: Ints
    devices: Ints
    asked: Bools
    up: Bools  # the device had a reading to send
    tries: Ints
    arrived: Bools


@dataclass(frozen=True)
class Reporting:
    """What one way of reporting sent. No way of access changes it, if it fits in the rounds."""

    messages: Messages
    rounds: int
    listens: Bools
    """(devices,): those that may be polled."""
    rmse: float

    @property
    def busiest(self) -> int:
        """The most tries in one round."""
        return int(np.bincount(self.messages.rounds, self.messages.tries, 1).max())

    def count(self, weights: Ints | Bools) -> Floats:
        """(devices,): the sum of a number for each message."""
        return np.bincount(self.messages.devices, weights, len(self.listens)).astype(float)

    def turns(self, access: Access, round_slots: int) -> Turns:
        """Each try that is sent, in its cell."""
        messages = self.messages
        message = np.repeat(np.arange(len(messages.tries)), messages.tries)
        rounds, devices = messages.rounds[message], messages.devices[message]
        opened = rounds * round_slots
        slots, channels = access.timetable(opened, _ranks(rounds), _ranks(message), devices)
        sent = np.flatnonzero(messages.up[message])
        sent = sent[np.argsort(slots[sent], kind="stable")]
        return Turns(devices[sent], slots[sent], channels[sent], opened[sent], np.zeros_like(sent))


class Uplink:
    """Carries readings over the links, up to `capacity` tries a round. They take turns."""

    def __init__(self, hardware: Hardware, chances: Floats, capacity: float) -> None:
        self._hardware, self._chances, self._capacity = hardware, chances, capacity
        self._rng = generator(hardware.world.settings.seed, "polls")

    def send(self, rounds: Ints, devices: Ints, up: Bools, asked: bool, used: int = 0) -> Messages:
        """Try each message until it arrives. The gateway cannot know who is down."""
        most, up = self._hardware.mac.poll_tries, up & self._hardware.world.alive[devices]
        chances = self._chances[devices] * up
        needed = np.where(chances > 0, self._rng.geometric(np.maximum(chances, 1e-9)), most + 1)
        tries = np.minimum(needed, most) * (up | asked)
        if self._capacity < np.inf:
            before = np.cumsum(tries) - tries
            before -= before[rounds.searchsorted(rounds)] - used
            tries = np.clip(self._capacity - before, 0, tries).astype(np.int64)
        return Messages(rounds, devices, np.full(len(up), asked), up, tries, needed <= tries)

    def of_policy(
        self, policy: PollingPolicy, rounds: pd.DataFrame, pollable: Bools, advance: Advance
    ) -> Reporting:
        """Those that are not `pollable` report in every round."""
        batches: list[Messages] = []
        used = np.zeros(len(rounds), np.int64)

        def radio(row: int, sensors: Ints, up: Bools, asked: bool) -> Bools:
            batches.append(self.send(np.full(len(sensors), row), sensors, up, asked, used[row]))
            used[row] += batches[-1].tries.sum()
            return batches[-1].arrived

        run = play_rounds(
            policy, rounds, advance, pollable=pollable, unasked=~pollable, radio=radio
        )
        messages = Messages(*map(np.concatenate, zip(*batches, strict=True)))
        return Reporting(messages, len(rounds), pollable, run.rmse)

    def of_table(self, counts: Ints, rmse: float = np.nan) -> Reporting:
        """`counts`, (rounds, devices), are the messages that each sends unasked."""
        require_at_most(int(counts.sum()), MAX_READINGS_SENT, "reports")
        rounds, devices = np.divmod(
            np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1]
        )
        messages = self.send(rounds, devices, np.ones(len(rounds), bool), False)
        return Reporting(messages, len(counts), np.zeros(counts.shape[1], bool), rmse)


def lone_chances(hardware: Hardware) -> Floats:
    """(devices,): the chance that a frame arrives when it has the air to itself."""
    devices, world = hardware.devices, hardware.world
    if world.needed_medium() is None:
        return np.full(devices, 1 - world.settings.packet_loss)
    each = int(np.clip(_LONE_FRAMES // devices, _FEWEST_EACH, _MOST_EACH))
    senders = np.repeat(np.arange(devices), each)
    bursts = Bursts.of(world, 0, np.zeros(len(senders)), np.ones_like(senders), senders)
    choices = hardware.good_channels(False) @ (1 << np.arange(hardware.channels))
    once = Cells(
        hardware, Rule(TSCH, choices[:, None], hops=hardware.medium.hopping, most_sends=1), ""
    )
    arrived = np.isfinite(once.play(bursts, NO_TURNS).arrivals)
    return np.asarray(arrived.reshape(devices, each).mean(axis=1))


def report_counts(table: pd.DataFrame, ids: tuple[str, ...]) -> Ints:
    """(rounds, devices), from a user's frame of who sends in which round."""
    if not isinstance(table.index, pd.DatetimeIndex) or table.index.nunique() < 2:
        raise InputError("a table of reports needs a DatetimeIndex of at least two rounds")
    table = table.rename(columns=str)
    if len(strangers := table.columns.difference(list(ids))) or table.columns.has_duplicates:
        raise InputError(f"a table of reports needs a column a sensor, not {listed(strangers)}")
    counts = table.reindex(columns=list(ids)).apply(pd.to_numeric, errors="coerce")
    values = counts.to_numpy(float, na_value=0.0)
    if not (np.isfinite(values) & (values >= 0) & (values == values.round())).all():
        raise InputError("a table of reports holds True and False, or counts of messages")
    return np.asarray(values, np.int64)


def _ranks(groups: Ints) -> Ints:
    """Each entry's place in its group, from 0. The groups are sorted."""
    return np.arange(len(groups)) - groups.searchsorted(groups)
