"""A LoRaWAN site's air: a table of frames and some alarms go in, and arrival times come out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.limits import require_at_most
from motewise.alarm.lorawan.player import FRAME, SENDER, Room, Rules, Script, play_bursts
from motewise.alarm.simulate.traffic import Alarms, Traffic
from motewise.network.model import Network
from motewise.network.radios.lorawan import FASTEST, SPREADING_FACTORS, LoRaWAN, symbol_ms
from motewise.network.receiver import fading_factors
from motewise.network.site import Site
from motewise.streams import generator, new_streams

DEADLINE_S = 2.0
ANY_CHANNEL, OWN_RATE = -1, 0
MAX_LISTENERS = 20_000
_PEERS_AT_ONCE, _ROUTINE_AT_ONCE = 2**20, 2**21
_LOW_ANTENNAS_DB = 10.0  # lost between two devices, beyond a path to a gateway on high
HOUR_MS, _LEAST_ACK_TIMEOUT_MS = 3.6e6, 1000.0


class Frames(NamedTuple):
    """What devices send at an alarm: a row for each frame, in any order. The columns broadcast.

    A frame starts at its device's detection plus `delay_ms`, or when the receive windows of the
    frame before it close, if that is later. A random time of up to `jitter_ms` is added.
    """

    device: ArrayLike  # the index among the network's devices
    spreading_factor: ArrayLike = OWN_RATE  # or the one that ADR gave the device
    channel: ArrayLike = ANY_CHANNEL  # from 0
    delay_ms: ArrayLike = 0.0
    jitter_ms: ArrayLike = 0.0
    listen: bool = False  # as in TR013
    confirmed: bool = False  # a device that gets an ACK sends no further row
    routine_too: bool = False  # as with a server's settings, routine uplinks are sent so as well


class Outcome(NamedTuple):
    """What became of each woken device's message. The arrays lie beside `Alarms.woken`."""

    own_ms: Floats  # from the device's detection to the end of the first frame heard, or inf
    airtime_ms: Floats  # of its frames that began by the deadline
    total_airtime_ms: Floats
    starts: Ints  # of each alarm's messages
    deadline_ms: float

    @property
    def late(self) -> Bools:
        return self.own_ms > self.deadline_ms

    @property
    def missed(self) -> float:
        """The share of the messages that miss the deadline."""
        return float(self.late.mean())

    @property
    def unheard(self) -> float:
        """The share of the alarms with no message by the deadline."""
        return float(np.logical_and.reduceat(self.late, self.starts[:-1]).mean())


def draw_alarms(site: Site, count: int, seed: int = 0, purpose: str = "scored") -> Alarms:
    """`count` detected alarms, or fewer if they wake over 262,144 devices in all."""
    return Traffic(site, new_streams(1, seed, "waking", purpose)).alarms(0, count)


@dataclass(frozen=True, eq=False)
class Air:
    """A network in one run. `run` draws anew the links that are not measured, and all luck."""

    network: Network
    channels: int = 8
    deadline_ms: float = 1000 * DEADLINE_S
    seed: int = 0
    run: int = 0
    packet_loss: float = 0.0
    rates: Ints | None = None
    """The devices' spreading factors, where a log tells them; `OWN_RATE` where it does not."""

    def __post_init__(self) -> None:
        least, most = self.phy.region.least_channels, self.phy.usual_channels
        if not least <= self.channels <= most:
            raise InputError(
                f"a gateway in {self.network.radio.region} has {least} to {most} channels, but "
                f"channels is {self.channels}"
            )
        if self.deadline_ms < (quickest := self.phy.airtimes_ms[0]):
            raise InputError(
                f"no frame can arrive within {self.deadline_ms:g} ms, as the quickest takes "
                f"{quickest:.0f} ms; give a longer deadline, as in 2s"
            )

    @cached_property
    def phy(self) -> LoRaWAN:
        return cast(LoRaWAN, self.network.radio.phy)

    @cached_property
    def rssi(self) -> Floats:
        """The true mean dBm (devices, gateways)."""
        return self.network.uplinks(self.seed, self.run).rssi[..., 0].astype(float)

    @cached_property
    def spreading_factors(self) -> Ints:
        """What each device uses today."""
        chosen = self.phy.adr(self.rssi.max(axis=1))
        return chosen if self.rates is None else np.where(self.rates > 0, self.rates, chosen)

    @cached_property
    def peers(self) -> Array:
        """Whole dBm (senders, listeners) between the devices, as int8.

        Measured links say who hears whom if they hold any row between two devices. Otherwise the
        positions do, and without those nobody hears anybody.
        """
        network, ids = self.network, self.network.devices.ids
        require_at_most(len(ids), MAX_LISTENERS, "devices that listen before they send")
        if network.links is not None and not network.links["target"].isin(ids).any():
            network = replace(network, links=None)
        everyone, weakest = np.arange(len(ids)), np.iinfo(np.int8).min
        table = np.empty((len(ids), len(ids)), np.int8)
        for some in np.array_split(everyone, 1 + table.size // _PEERS_AT_ONCE):
            rssi = network.between(some, everyone, 0, self.seed, self.run)
            table[some] = np.fmax(rssi - _LOW_ANTENNAS_DB * (network.links is None), weakest).clip(
                max=0
            )
        return table

    def with_radio(self, **changes: Any) -> Self:
        """The same links, with other settings of the radio that do not alter them."""
        network = replace(self.network, radio=self.network.radio.replace(**changes))
        vars(network)["expected_uplinks"] = self.network.expected_uplinks
        other = replace(self, network=network)
        vars(other).update(
            {name: vars(self)[name] for name in vars(self).keys() & {"rssi", "peers"}}
        )
        return other

    def play(self, frames: Frames, alarms: Alarms) -> Outcome:
        """Play every alarm apart from the others, amid the routine uplinks."""
        script, radio = self._script(frames), self.network.radio
        rules = self._rules._replace(peers=self.peers) if frames.listen else self._rules
        rules = rules._replace(pause=rules.pause + frames.confirmed * _LEAST_ACK_TIMEOUT_MS)
        rng = generator(self.seed, "noticed", self.run, alarms.first)
        noticed = radio.detection_ms * rng.random(len(alarms.woken))
        (key,) = new_streams(1, self.seed, "frames", self.run, alarms.first)

        # Routine uplinks matter from those that just reach into the alarm until its last copy.
        devices, rows = len(self.rssi), np.diff(script.firsts).max()
        turn = self.phy.airtimes_ms[script.rates.max()] + rules.pause
        lead = (rows if frames.routine_too else 1) * turn - rules.pause
        waits = script.delays.max() + np.add.reduceat(script.jitters, script.firsts[:-1]).max()
        span = lead + radio.detection_ms + waits + rows * turn
        routine = devices * (radio.uplinks_per_hour or 0) * span / HOUR_MS
        results = []
        for first in range(0, alarms.size, step := 1 + int(_ROUTINE_AT_ONCE / (1 + routine))):
            starts = alarms.starts[first : first + step + 1]
            woken, times = alarms.woken[starts[0] : starts[-1]], noticed[starts[0] : starts[-1]]
            starts = starts - starts[0]
            if routine:  # each burst's come first, from the latest, which is quickest to queue
                more = rng.poisson(routine, len(starts) - 1)
                places, starts = starts[:-1].repeat(more), starts + np.r_[0, more.cumsum()]
                shares = 1 - np.sort(places + rng.random(len(places))) % 1
                woken = np.insert(woken, places, devices + rng.integers(devices, size=len(places)))
                times = np.insert(times, places, span * shares - lead)
            found = np.repeat([[np.inf], [0], [0]], len(woken), axis=1)
            room = self._room(np.diff(starts).max(), rows)
            play_bursts(rules, script, room, starts, woken, times, key + np.uint64(first), found)
            results.append(found[:, woken < devices] if routine else found)
        own, by_deadline, total = np.hstack(results) if len(results) > 1 else results[0]
        return Outcome(own, by_deadline, total, alarms.starts, self.deadline_ms)

    def _script(self, frames: Frames) -> Script:
        """The rows by device and delay, and after them one for each device's routine uplinks."""
        everyone = np.arange(len(self.rssi))
        usual = frames if frames.routine_too else Frames(everyone)
        usual = usual._replace(device=np.add(usual.device, len(everyone)))
        parts = (np.broadcast_arrays(*one[:5]) for one in (frames, usual))
        device, factor, channel, delay, jitter = (
            np.concatenate(one, axis=None) for one in zip(*parts, strict=True)
        )
        order = np.lexsort((delay, device))
        own = self.spreading_factors[device.astype(np.int64) % len(everyone)]
        return Script(
            np.searchsorted(device[order], np.arange(2 * len(everyone) + 1)),
            np.where(factor == OWN_RATE, own, factor)[order].astype(np.int64) - FASTEST,
            channel[order].astype(np.int64),
            delay[order],
            jitter[order],
            bool(frames.listen),
            bool(frames.confirmed),
        )

    @cached_property
    def _rules(self) -> Rules:
        phy = self.phy
        return Rules(
            self.channels,
            phy.airtimes_ms,
            symbol_ms(SPREADING_FACTORS),
            phy.acks_ms,
            10 ** (phy.sensitivities_dbm / 10),
            10 ** (phy.least_sir_db / 10),
            10 ** (self.rssi / 10),
            self.network.expected_uplinks.pdr[..., 0].astype(float) * (1 - self.packet_loss),
            fading_factors(self.network.radio),
            np.zeros((0, 0), np.int8),
            np.maximum(phy.sensitivities_dbm, np.iinfo(np.int8).min + 1),
            float(phy.windows_ms[0]),
            float(phy.windows_ms[1]),
            phy.pause_ms,
            float(self.deadline_ms),
        )

    def _room(self, senders: int, rows: int) -> Room:
        frames, gateways = 1 + senders * rows, self.rssi.shape[1]
        return Room(
            np.zeros(senders, SENDER).view(np.recarray),
            np.zeros(senders),
            np.zeros(senders),
            np.zeros(senders, np.uint64),
            np.zeros(frames, FRAME).view(np.recarray),
            np.zeros((frames, gateways)),
            np.zeros((frames, gateways), np.bool_),
            np.zeros(self.channels, np.uint64),
            np.zeros((gateways, self.network.radio.demodulators)),
            np.zeros(gateways),
            np.zeros(len(SPREADING_FACTORS)),
        )
