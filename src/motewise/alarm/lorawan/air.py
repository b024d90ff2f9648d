"""A LoRaWAN site's air: a table of frames and some alarms go in, and arrival times come out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.errors import InputError, require_at_most
from motewise.alarm.lorawan.player import FRAME, SENDER, Load, Room, Rules, Script, play_bursts
from motewise.alarm.simulate.traffic import Alarms
from motewise.network.model import Network
from motewise.network.radios.lorawan import FASTEST, SPREADING_FACTORS, LoRaWAN, symbol_ms
from motewise.network.receiver import fading_factors
from motewise.streams import generator, new_streams

DEADLINE_S = 2.0
ANY_CHANNEL, OWN_RATE = -1, 0
MAX_LISTENERS = 20_000
_PEERS_AT_ONCE = 2**20
_LOW_ANTENNAS_DB = 10.0  # lost between two devices, beyond a path to a gateway on high
_UNHEARD_DBM = -128  # the least that a byte holds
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
        everyone, loss = np.arange(len(ids)), _LOW_ANTENNAS_DB * (network.links is None)
        table = np.empty((len(ids), len(ids)), np.int8)
        for some in np.array_split(everyone, 1 + table.size // _PEERS_AT_ONCE):
            rssi = network.between(some, everyone, 0, self.seed, self.run)
            table[some] = np.fmax(rssi - loss, _UNHEARD_DBM).clip(max=0)
        return table

    def play(self, frames: Frames, alarms: Alarms, detection_ms: float | None = None) -> Outcome:
        """Play every alarm apart from the others, amid the routine uplinks.

        `detection_ms` stands in for the radio's spread of detection.
        """
        script, radio, rules = self._script(frames), self.network.radio, self._rules
        rules = rules._replace(
            peers=self.peers if frames.listen else rules.peers,
            pause=rules.pause + frames.confirmed * _LEAST_ACK_TIMEOUT_MS,
        )
        spread = radio.detection_ms if detection_ms is None else detection_ms
        rng = generator(self.seed, "noticed", self.run, alarms.first)
        noticed = spread * rng.random(len(alarms.woken))

        # Routine uplinks matter from those that just reach into the alarm until its last copy.
        (devices, gateways), rows = self.rssi.shape, np.diff(script.firsts).max()
        turn = rules.airtimes[script.rates.max()] + rules.pause
        lead = (rows if frames.routine_too else 1) * turn - rules.pause
        waits = script.delays.max() + np.add.reduceat(script.jitters, script.firsts[:-1]).max()
        span = lead + spread + waits + rows * turn
        routine = rng.poisson(devices * (radio.uplinks_per_hour or 0) * span / HOUR_MS, alarms.size)
        load = Load(alarms.starts, alarms.woken, noticed, routine.view(np.uint64), -lead, span)

        senders = (np.diff(alarms.starts) + routine).max()
        most = 1 + senders * rows
        room = Room(
            np.recarray(senders, SENDER),
            np.zeros(senders),
            np.zeros(senders),
            np.zeros(senders, np.uint64),
            np.zeros(most, FRAME).view(np.recarray),
            np.zeros((most, gateways)),
            np.zeros((most, gateways), bool),
            np.zeros(self.channels, np.uint64),
            np.zeros((gateways, radio.demodulators)),
            np.zeros(gateways),
            np.zeros_like(rules.airtimes),
            new_streams(1, self.seed, "frames", self.run, alarms.first),
        )
        results = np.repeat([[np.inf], [0], [0]], len(noticed) + 1, axis=1)
        play_bursts(rules, script, room, load, results)
        own, by_deadline, total = results[:, :-1]
        return Outcome(own, by_deadline, total, alarms.starts, self.deadline_ms)

    def _script(self, frames: Frames) -> Script:
        """The rows by device and delay, and after them a plain uplink for each device."""
        devices = len(self.rssi)
        parts = (
            np.broadcast_arrays(*one[:5]) for one in (frames, Frames(devices + np.arange(devices)))
        )
        device, factor, channel, delay, jitter = np.hstack(
            [np.reshape(one, (5, -1)) for one in parts]
        )
        order = np.lexsort((delay, device))
        device, factor, channel = (one[order].astype(int) for one in (device, factor, channel))
        return Script(
            device.searchsorted(np.arange(2 * devices + 1)),
            np.where(factor == OWN_RATE, self.spreading_factors[device % devices], factor)
            - FASTEST,
            channel,
            delay[order],
            jitter[order],
            devices * (not frames.routine_too),
            frames.listen,
            frames.confirmed,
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
            np.maximum(phy.sensitivities_dbm, _UNHEARD_DBM + 1),
            phy.rx1_ms,
            phy.pause_ms,
            float(self.deadline_ms),
        )
