"""What every way of access shares: the same gateways, links and clock."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.alarm.simulate.world import World
from motewise.network.receiver import Medium
from motewise.network.settings import BANDS, FIRST_CHANNEL
from motewise.plant.bursts import Bursts, Outcome, Turns
from motewise.plant.settings import EnergySettings, MacSettings

_SAFE_MARGIN, _FADING_MARGIN, _LEAST_SHARE_OF_BEST = 10.0, 2.0, 0.5  # as factors of power
_PAPERS_SENSITIVITY = 0.1  # their frames all have a power of 1, and a jammed one has none
_GIVE_UP_MS, _GIVE_UP_SLOTS_A_DEVICE = 30_000.0, 8


@dataclass(frozen=True)
class Hardware:
    """One network, which each design gets whole."""

    world: World
    mac: MacSettings
    energy: EnergySettings
    hops: bool = False
    """Whether a design may use any of the 16 channels: by hopping in slots, or by choosing."""

    @cached_property
    def medium(self) -> Medium:
        return self.world.medium()

    @property
    def devices(self) -> int:
        return len(self.world.site.positions)

    @property
    def channels(self) -> int:
        return self.world.settings.channels

    @property
    def give_up_slots(self) -> int:
        """How long a device without an ACK goes on."""
        least = max(_GIVE_UP_MS, self.mac.deadline_ms) / self.mac.slot_ms
        return int(max(least, _GIVE_UP_SLOTS_A_DEVICE * self.devices))

    def first_slots(self, bursts: Bursts) -> Ints:
        """(wakings,): the first slot to begin after the device has noticed."""
        noticed = bursts.times[bursts.alarms] + bursts.noticed
        return np.ceil(noticed / self.mac.slot_ms).astype(np.int64)

    def good_channels(self, knows_jammed: bool) -> Bools:
        """(devices, channels): those that a device finds strong on joining; at least one each."""
        powers = self._powers(knows_jammed)
        best = powers.max(axis=1, keepdims=True)
        return np.asarray(powers >= np.minimum(_LEAST_SHARE_OF_BEST * best, self._safe_power))

    def on_best_channels(self) -> "Hardware":
        """The same radios on the channels that reach the most devices, as a survey would pick."""
        if not self.hops:
            return self
        medium, world = self.medium, self.world
        usual = medium.bands.tolist()
        strong = medium.powers.max(axis=1) >= _FADING_MARGIN * self._safe_power / _SAFE_MARGIN
        reached = strong.sum(axis=0) * (~medium.jammed >> np.arange(BANDS) & 1)
        best = sorted(range(BANDS), key=lambda band: (-reached[band], band not in usual))
        if (chosen := sorted(best[: self.channels])) == sorted(usual):
            return self
        numbers = [band + FIRST_CHANNEL for band in chosen]
        settings = world.settings.replace(radio={"channel_numbers": numbers})
        return replace(self, world=replace(world, settings=settings))

    def in_range(self, hopping: bool = False) -> Bools:
        """(devices,): whether a gateway hears the device on some channel, fading aside."""
        powers = self.medium.powers.max(axis=1) if hopping else self._powers(True)
        return np.asarray(powers.max(axis=1) >= self._safe_power / _SAFE_MARGIN)

    @property
    def _safe_power(self) -> float:
        return _SAFE_MARGIN * (self.world.network.radio.sensitivity_mw or _PAPERS_SENSITIVITY)

    def _powers(self, knows_jammed: bool) -> Floats:
        """(devices, channels): mW at the best gateway that listens there."""
        medium = self.medium
        heard = medium.listening[:, None] >> np.arange(self.channels) & 1
        if knows_jammed:
            heard = heard * (~medium.jammed >> medium.bands & 1)
        return np.asarray((medium.powers[:, :, medium.bands] * heard).max(axis=1), float)


class Access(ABC):
    """A way for alarms and readings to share the air."""

    settings = ""
    """What an engineer would set, in the standard's own names."""
    stock = True
    """Whether an ordinary 802.15.4 radio can do it."""
    keeps_time = True
    """Whether devices must stay in step with slots."""
    opening_slots = 1
    """The slots that it was designed to get the first message through in."""
    scan_slots = 0
    """The slots that a device must listen before it sends a reading."""
    alarm_slots, poll_slots = 0, 1
    """Slots reserved for alarms, and the slots left to readings after each such group."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware

    @property
    def reserved_share(self) -> float:
        """The share of slots that readings may never use."""
        return self.alarm_slots / (self.alarm_slots + self.poll_slots)

    def readings_in(self, slots: int) -> int:
        """How many readings a round of so many slots holds."""
        cycle = self.alarm_slots + self.poll_slots
        return slots * self.poll_slots // cycle * self.hardware.channels

    def reserve(self) -> None:
        """Keep alarms and readings apart, if the settings ask for that."""
        if poll_slots := self.hardware.mac.poll_slots:
            self.alarm_slots, self.poll_slots = self.hardware.world.settings.slots, poll_slots

    def timetable(
        self, opened: Ints, places: Ints, tries: Ints, devices: Ints
    ) -> tuple[Ints, Ints]:
        """The slot and channel of each reading, one to a cell from the slot `opened` on.

        `places` count the readings of a round from 0, and `tries` those of one device in it.
        """
        places, channels = np.divmod(places, self.hardware.channels)
        cycle = self.alarm_slots + self.poll_slots
        frame, offset = np.divmod(opened, cycle)
        skipped = np.maximum(0, offset - self.alarm_slots)
        frames, within = np.divmod(places + skipped, self.poll_slots)
        return (frame + frames) * cycle + self.alarm_slots + within, channels

    @abstractmethod
    def play(self, bursts: Bursts, turns: Turns, trace: bool = False) -> Outcome:
        """Play each alarm to its end, and set the fates of the turns that it upsets."""


def deal_channels(good: Bools, order: Ints) -> tuple[Ints, Ints]:
    """Give each device in turn its least used good channel. Returns that, and its place on it."""
    loads = [0] * good.shape[1]
    channels, places = np.zeros((2, len(good)), np.int64)
    for device, allowed in zip(order.tolist(), good[order].tolist(), strict=True):
        channel = min(compress(range(len(loads)), allowed), key=loads.__getitem__)
        channels[device], places[device] = channel, loads[channel]
        loads[channel] += 1
    return channels, places
