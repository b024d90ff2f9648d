"""The messages that still wait in a sample of alarms, and the links that they would take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.alarm.plan.search.drawing import Sample
from motewise.alarm.plan.search.scenes import by_device
from motewise.alarm.plan.search.senders import Contest, sweep
from motewise.network.model import Network
from motewise.network.receiver import Capture
from motewise.network.settings import FIRST_CHANNEL

_MOST_GATEWAYS = 8  # that the search follows for one alarm
# A try that gains less is dropped. Over guessed links, a first try that loses less is kept.
_TOLL = 0.002
_NO_SWEEP = np.zeros(0)
_AS_MEASURED = 0.35  # the share of alarms that meet each channel as it was measured


@dataclass(frozen=True)
class Uplinks:
    """The links that a plan should suit: the measured ones, or all that are plausible."""

    network: Network
    channels: int
    packet_loss: float

    @cached_property
    def bands(self) -> Ints:
        return self.network.channel_numbers(self.channels) - FIRST_CHANNEL

    @cached_property
    def _listens(self) -> Bools:
        """(gateways, channels)."""
        masks = self.network.listening(self.channels)
        return np.asarray(masks[:, None] >> np.arange(self.channels) & 1 == 1)

    @cached_property
    def _extremes(self) -> tuple[Array, Array]:
        """Two tables of dBm (devices, gateways, channels), between which the truth may lie.

        Multipath shifts as furniture moves, so a measured channel may drift to its link's mean.
        Under hopping, only the mean counts.
        """
        network = self.network
        one, other = (network.in_building(end).expected_uplinks.rssi for end in (0.0, 1.0))
        if network.links is not None:
            heard = np.isfinite(one)
            mean = np.where(heard, one, 0).sum(axis=2) / np.maximum(heard.sum(axis=2), 1)
            if network.radio.hopping:
                heard = heard | heard.any(axis=2, keepdims=True)
            other = np.where(heard, mean[..., None], one)
            one = other if network.radio.hopping else one
        silent = np.float32(-400)
        one, other = (
            np.where(self._listens, table[..., self.bands].clip(silent, 300), silent)
            for table in (one, other)
        )
        return one, other

    @cached_property
    def usable(self) -> Ints:
        """For each device, a mask of the channels on which it should be heard; all if none."""
        rssi = self.network.expected_uplinks.rssi[..., self.bands]
        heard = (self._listens & (rssi >= self.network.radio.sensitivity_dbm)).any(axis=1)
        masks = heard @ (1 << np.arange(self.channels))
        return np.where((masks == 0) | self.network.radio.hopping, 2**self.channels - 1, masks)

    @property
    def width(self) -> int:
        """The links that the search follows for each message."""
        return self.channels * min(len(self.network.gateways.ids), _MOST_GATEWAYS)

    def backlog(self, sample: Sample, rng: np.random.Generator) -> "Backlog":
        """Every message of a sample. Each alarm meets a building of its own."""
        network, count = self.network, len(self.network.devices.ids)
        _, alarms, entries = by_device(sample.starts, sample.devices.astype(np.int32), count)
        devices, (one, other) = sample.devices[entries], self._extremes
        if not network.radio.is_physical:
            powers = np.ones((len(devices), self.channels, 1), np.float32)
            return Backlog(self, devices, alarms, powers, self._arrivals(1.0), rng)
        best = np.argsort(-one.max(axis=2), axis=1)[:, :_MOST_GATEWAYS]
        links = devices[:, None], best[sample.devices[sample.starts[:-1]]][alarms]
        draws = rng.random(sample.size, np.float32)[alarms, None, None]
        blend: Array = draws if network.links is None else draws > _AS_MEASURED
        rssi = one[links] + (other - one)[links] * blend
        if network.shadowing_db:
            mild, harsh = (network.in_building(end).shadowing_db for end in (0.0, 1.0))
            scale = (mild + (harsh - mild) * blend) / network.shadowing_db
            rssi += network.shadowing(rssi.shape, rng) * scale
        powers = np.exp(rssi.swapaxes(1, 2) * np.float32(np.log(10) / 10), order="C")
        pdr = network.expected_uplinks.pdr[..., self.bands]
        if network.radio.hopping:
            pdr[:] = network.expected_uplinks.pdr.mean(axis=2, keepdims=True)
        arrivals = self._arrivals(1.0 if (pdr == 1).all() else pdr[links].swapaxes(1, 2))
        return Backlog(self, devices, alarms, powers, arrivals, rng)

    def _arrivals(self, pdr: Array | float) -> Array:
        return np.asarray(pdr * (1 - self.packet_loss), np.float32)


@dataclass
class Backlog:
    """Messages in order of device."""

    uplinks: Uplinks
    devices: Ints  # (messages,)
    alarms: Array  # (messages,), int32
    powers: Array  # (messages, channels, gateways), float32: mean mW
    arrivals: Array  # the same shape, or one number for all
    rng: np.random.Generator

    def keep(self, kept: Bools) -> None:
        """Drop the other messages, and number the alarms that remain from 0."""
        alarms = self.alarms[kept]
        self.alarms = (np.cumsum(np.bincount(alarms) > 0, dtype=np.int32) - np.int32(1))[alarms]
        self.devices, self.powers = self.devices[kept], self.powers.compress(kept, axis=0)
        if self.arrivals.ndim:
            self.arrivals = self.arrivals.compress(kept, axis=0)

    def drop_hopeless(self) -> None:
        """Drop the messages that most tries would not deliver, even alone."""
        sensitivity = Capture.create(self.uplinks.network.radio).sensitivity
        hopeful = (self.powers >= sensitivity) & (self.arrivals > 0)
        self.keep(np.asarray(hopeful.any(axis=(1, 2))))

    def keep_missed(self, chosen: Ints) -> None:
        """Keep the alarms of which nothing arrives in a slot with these senders."""
        through = np.bincount(self.alarms, self.play(chosen))
        self.keep(through[self.alarms] == 0)

    def play(
        self,
        chosen: Ints,
        allowed: Ints | None = None,
        heats: Floats = _NO_SWEEP,
        weights: Floats | None = None,
        miss_weight: float = 0.0,
    ) -> Bools:
        """The messages that arrive in a slot in which each device sends on channel `chosen`.

        First, at each of the `heats`, the devices that are `allowed` any channels choose anew.
        """
        checkpoint()
        allowed = np.zeros_like(chosen) if allowed is None else allowed
        alarms = int(self.alarms.max(initial=0)) + 1
        starts = np.searchsorted(self.devices, np.arange(len(chosen) + 1))
        waiting = np.diff(starts)
        order = np.flatnonzero((allowed > 0) & (waiting > 0))
        order = order[np.argsort(-waiting[order] * self.rng.uniform(1, 1.2, len(order)))]
        contest = Contest(
            starts,
            self.alarms,
            self._faded(),
            np.ones(alarms) if weights is None else weights,
            miss_weight,
            -_TOLL if miss_weight and self.uplinks.network.is_uncertain else _TOLL,
            np.zeros((alarms, *self.powers.shape[1:], 3)),
            *Capture.create(self.uplinks.network.radio),
            allowed,
            chosen,
        )
        heard, costs = np.zeros(len(self.devices), np.bool_), np.empty(self.powers.shape[1] + 1)
        streams = self.rng.integers(2**63, size=1).astype(np.uint64)
        sweep(contest, order, heats, costs, streams, heard)
        return heard

    def _faded(self) -> Array:
        """One slot's powers, negative where lost. A message's channels share one draw."""
        radio, powers = self.uplinks.network.radio, self.powers
        shape = (len(powers), 1, powers.shape[2])
        if radio.is_physical and radio.fading_db:
            nepers = np.float32(radio.fading_db * np.log(10) / 10)
            powers = powers * np.exp(nepers * self.rng.standard_normal(shape, np.float32))
        if (self.arrivals < 1).any():
            powers = np.copysign(powers, self.arrivals - self.rng.random(shape, np.float32))
        return powers
