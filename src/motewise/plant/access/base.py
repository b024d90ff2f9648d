"""What every way of access shares: the same gateways, links and clock."""

from abc import ABC, abstractmethod
from functools import lru_cache
from itertools import compress

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise.alarm.simulate.world import World
from motewise.network.settings import BANDS
from motewise.plant.bursts import NO_TRACE, Bursts, Deliveries, Turns, ranks
from motewise.plant.settings import PlantSettings

_SAFE_MARGIN, _LEAST_SHARE_OF_BEST = 10.0, 0.5  # as factors of power
_ACK_SHARE = 0.25  # of a slot, as a timeline draws it
_PAPERS_SENSITIVITY = 0.1  # their frames all have a power of 1, and a jammed one has none


class Hardware:
    """One network, which each design gets whole.

    If it `hops`, a design may use any of the 16 channels: by hopping in slots, or by choosing.
    """

    def __init__(self, world: World, settings: PlantSettings, hops: bool = False) -> None:
        self.world, self.settings, self.hops = world, settings, hops
        self.mac, self.energy, self.alarm = settings.mac, settings.energy, world.settings
        self.network, self.medium, self.seed = world.network, world.medium(), self.alarm.seed
        self.devices, self.channels = len(world.site.positions), self.alarm.channels
        radio = self.network.radio
        self.sensitivity = radio.sensitivity_mw or _PAPERS_SENSITIVITY
        self.unjammed = ~self.medium.jammed >> np.arange(BANDS) & 1
        self.sending = radio.phy.charge(self.energy)
        """Microcoulombs for a frame that awaits its ACK."""
        self.peer_powers = lru_cache(256)(self._peer_powers)

    def first_slots(self, bursts: Bursts) -> Ints:
        """(wakings,): the first slot to begin after the device has noticed."""
        noticed = bursts.times[bursts.alarms] + bursts.noticed
        return np.ceil(noticed / self.mac.slot_ms).astype(int)

    def good_channels(self, knows_jammed: bool) -> Bools:
        """(devices, channels): those that a device finds strong on joining; at least one each."""
        powers = self._uplink_powers(knows_jammed).max(axis=1)
        near_best = _LEAST_SHARE_OF_BEST * powers.max(axis=1, keepdims=True)
        return np.asarray(powers >= np.minimum(near_best, _SAFE_MARGIN * self.sensitivity))

    def in_range(self, hopping: bool = False) -> Bools:
        """(devices,): whether a gateway hears the device on some channel, fading aside."""
        powers = self.medium.powers if hopping else self._uplink_powers(True)
        return np.asarray(powers.max(axis=(1, 2)) >= self.sensitivity)

    def _uplink_powers(self, knows_jammed: bool, devices: Ints | slice = np.s_[:]) -> Floats:
        """(devices, gateways, channels): mW at each gateway that listens there."""
        medium = self.medium
        heard = medium.listening[:, None] >> np.arange(self.channels) & 1
        heard &= self.unjammed[medium.bands] | (not knows_jammed)
        return np.asarray(medium.powers[devices][..., medium.bands] * heard)

    def _peer_powers(self, packed_devices: bytes, channel: int) -> Array:
        """(devices + gateways, devices): the mW at which each of some devices hears each radio.

        As `peer_powers`, it keeps its tables for the next design that meets the same bursts.
        """
        devices, band = np.frombuffer(packed_devices, int), self.medium.bands[channel]
        rssi = self.network.between(devices, devices, band, self.seed, self.world.run)
        uplinks = self._uplink_powers(True, devices)[..., channel]
        return np.vstack([10 ** (rssi.clip(max=300) / 10), uplinks.T], dtype=np.float32)


class Access(ABC):
    """A way for alarms and readings to share the air."""

    stock = True
    """Whether an ordinary radio can do it."""
    polls_parent = False
    """Whether a sleeping device wakes every few seconds to ask its parent for messages."""
    listens_each_cycle = False
    """Whether every device wakes for a shared cell, in case a frame is for it."""
    keeps_time = True
    """Whether devices must stay in step with slots."""
    opening_slots = 1
    """The slots that it was designed to get the first message through in."""
    scan_slots = 0
    """The slots that a device must listen before it sends a reading."""
    alarm_slots, reading_slots, cycle = 0, 1, 1
    """Each cycle starts with slots that are reserved for alarms, and those for readings follow."""
    channels: Ints | None = None
    """(devices,): each one's own channel, if readings cannot take any."""

    def __init__(self, hardware: Hardware, settings: str) -> None:
        self.hardware, self.settings = hardware, settings
        """What an engineer would set, in the standard's own names."""
        self.lanes = hardware.channels
        """How many readings a slot holds."""

    def readings_in(self, slots: int) -> int:
        """How many readings a round of so many slots holds."""
        return slots * self.reading_slots // self.cycle * self.lanes

    def reserve(self) -> None:
        """Keep alarms and readings apart, if the settings ask for that."""
        if poll_slots := self.hardware.mac.poll_slots:
            self.alarm_slots, self.reading_slots = self.hardware.alarm.slots, poll_slots
            self.cycle = self.alarm_slots + poll_slots

    def turns(self, devices: Ints, opened: Ints, tries: Ints, up: Bools) -> Turns:
        """A cell for each reading, from the slot in which its round `opened`.

        `tries` count those of one device in a round. A device that is not `up` wastes its cell.
        """
        places, lanes = np.divmod(ranks(opened), self.lanes)
        slots = self._reading_slots(devices, opened, tries, places)
        channels = lanes if self.channels is None else self.channels[devices]
        order = np.flatnonzero(up)[slots[up].argsort(kind="stable")]
        return Turns._make(part[order] for part in (slots, devices, 0 * slots, channels, opened))

    def _reading_slots(self, devices: Ints, opened: Ints, tries: Ints, places: Ints) -> Ints:
        skipped = np.clip(opened % self.cycle - self.alarm_slots, 0, self.reading_slots)
        cycles, within = np.divmod(places + skipped, self.reading_slots)
        return (opened // self.cycle + cycles) * self.cycle + self.alarm_slots + within

    def spans(self, times: Ints, acked: Bools) -> tuple[Floats, Floats]:
        """The ms at which a trace's rows begin, and that they last. An ACK ends its slot."""
        slot_ms = self.hardware.mac.slot_ms
        lengths = slot_ms * np.where(acked, _ACK_SHARE, 1)
        return (times + 1) * slot_ms - lengths, lengths

    @abstractmethod
    def play(self, bursts: Bursts, turns: Turns, trace: Ints = NO_TRACE) -> Deliveries:
        """Play each alarm to its end, and set the fates of the turns that it upsets."""


def deal_channels(good: Bools, order: Ints) -> tuple[Ints, Ints]:
    """Give each device in turn its least used good channel. Returns that, and its place on it."""
    loads = [0] * good.shape[1]
    channels, places = np.zeros((2, len(good)), int)
    for device, allowed in zip(order, good[order].tolist(), strict=True):
        channel = min(compress(range(len(loads)), allowed), key=loads.__getitem__)
        channels[device], places[device] = channel, loads[channel]
        loads[channel] += 1
    return channels, places
