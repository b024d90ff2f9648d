"""The messages that still wait in a sample of alarms, and the links that they would take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.compiling import specialised
from motewise._runtime.threads import checkpoint
from motewise.alarm.plan.search.drawing import Sample
from motewise.alarm.plan.search.scenes import by_device
from motewise.alarm.plan.search.senders import Contest, Woken, sweep, sweep_any
from motewise.network.model import Network
from motewise.network.receiver import Capture, fading_factors
from motewise.network.settings import FIRST_CHANNEL

_MOST_GATEWAYS = 8  # that the search follows for one alarm
# A try that gains less is dropped. Over guessed links, a first try that loses less is kept.
_TOLL = 0.002
_UNHEARD_DBM, _LOUDEST_DBM = np.float32(-500), 200  # none, and the most, in single precision
_INSTALLED_MARGIN_DB = 5.0  # above the sensitivity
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
        one, other = (
            np.where(self._listens, table[..., self.bands], -np.inf).clip(
                _UNHEARD_DBM, _LOUDEST_DBM
            )
            for table in (one, other)
        )
        return one, other

    @cached_property
    def _weakest_left(self) -> Array:
        """The least dBm (devices, gateways, channels) that an installer would leave.

        A device well within range of its best gateway is moved until that hears it with a margin.
        So a harsh building leaves many links about equally weak, and these cannot capture.
        """
        expected = self.network.expected_uplinks.rssi[..., self.bands]
        expected = np.where(self._listens, expected, _UNHEARD_DBM)
        enough = np.float32(self.network.radio.sensitivity_dbm + _INSTALLED_MARGIN_DB)
        is_best = expected == expected.max(axis=1, keepdims=True)
        is_near = expected >= enough + _INSTALLED_MARGIN_DB
        return np.where(is_best & is_near, enough, _UNHEARD_DBM)

    @cached_property
    def _usable(self) -> Ints:
        """For each device, a mask of the channels on which it should be heard; all if none."""
        rssi = self.network.expected_uplinks.rssi[..., self.bands]
        heard = (self._listens & (rssi >= self.network.radio.sensitivity_dbm)).any(axis=1)
        masks = heard @ (1 << np.arange(self.channels))
        return np.where((masks == 0) | self.network.radio.hopping, 2**self.channels - 1, masks)

    def other_than(self, tried: Ints) -> Ints:
        """Each device's usable channels but those `tried`, (..., devices), which may be jammed.

        A device that has no others keeps them all. A try on channel -1 is silence.
        """
        others = self._usable & ~np.bitwise_or.reduce(1 << np.atleast_2d(tried) + 1 >> 1, axis=0)
        return np.where(others, others, self._usable)

    @property
    def width(self) -> int:
        """The links that the search follows for each message."""
        return self.channels * min(len(self.network.gateways.ids), _MOST_GATEWAYS)

    def backlog(self, sample: Sample, rng: np.random.Generator) -> "Backlog":
        """Every message of a sample. Each alarm meets a building of its own."""
        network, count = self.network, len(self.network.devices.ids)
        _, alarms, entries = by_device(sample.starts, sample.devices.astype(np.int32), count)
        devices, (one, other) = sample.devices[entries], self._extremes
        alarms = alarms.view(np.uint32)
        if not network.radio.is_physical:
            powers = np.ones((len(devices), self.channels, 1), np.float32)
            return Backlog(self, devices, alarms, powers, self._arrivals(1.0), rng)
        best = np.argsort(-one.max(axis=2), axis=1)[:, :_MOST_GATEWAYS]
        followed = best[sample.devices[sample.starts[:-1]]].take(alarms, axis=0)
        links = devices[:, None] * one.shape[1] + followed
        draws = rng.random(sample.size, np.float32)[alarms, None, None]
        blend: Array = draws if network.links is None else draws > _AS_MEASURED
        rssi = _of_links(one, links) + _of_links(other - one, links) * blend
        if network.shadowing_db:
            mild, harsh = (network.in_building(end).shadowing_db for end in (0.0, 1.0))
            scale = (mild + (harsh - mild) * blend) / network.shadowing_db
            rssi += network.shadowing(rssi.shape, rng) * scale
        if network.links is None and network.radio.path_loss_exponent is None:
            np.maximum(rssi, _of_links(self._weakest_left, links), out=rssi)
        powers = np.exp(rssi.swapaxes(1, 2) * np.float32(np.log(10) / 10), order="C")
        pdr = network.expected_uplinks.pdr[..., self.bands]
        if network.radio.hopping:
            pdr[:] = network.expected_uplinks.pdr.mean(axis=2, keepdims=True)
        arrivals = self._arrivals(1.0 if (pdr == 1).all() else _of_links(pdr, links).swapaxes(1, 2))
        return Backlog(self, devices, alarms, powers, arrivals, rng)

    def _arrivals(self, pdr: Array | float) -> Array:
        return np.asarray(pdr * (1 - self.packet_loss), np.float32)


def _of_links(table: Array, links: Ints) -> Array:
    """From a table (devices, gateways, channels), whose links are counted row by row."""
    return table.reshape(-1, table.shape[2]).take(links, axis=0)


@dataclass(frozen=True)
class Backlog:
    """Messages in order of device."""

    uplinks: Uplinks
    devices: Ints  # (messages,)
    alarms: Array  # (messages,), uint32
    powers: Array  # (messages, channels, gateways), float32: mean mW
    arrivals: Array  # the same shape, or one number for all
    rng: np.random.Generator

    def only(self, kept: Bools) -> "Backlog":
        """Some of the messages, with their alarms numbered from 0."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        alarms = self.alarms[rows]
        return replace(
            self,
            devices=self.devices[rows],
            alarms=(np.cumsum(np.bincount(alarms) > 0) - 1).astype(np.uint32).take(alarms),
            powers=self.powers.take(rows, axis=0),
            arrivals=self.arrivals.take(rows, axis=0) if self.arrivals.ndim else self.arrivals,
        )

    def hopeful(self) -> "Backlog":
        """Without the messages that most tries would not deliver, even alone."""
        strong = self.powers >= self.uplinks.network.radio.sensitivity_mw
        return self.only(np.asarray((strong & (self.arrivals > 0)).any(axis=(1, 2))))

    def missed(self, chosen: Ints) -> "Backlog":
        """The alarms of which nothing arrives in a slot with these senders."""
        missed = np.ones(len(self.alarms), bool)
        missed[self.alarms.compress(self.play(chosen))] = False
        return self.only(missed.take(self.alarms))

    def play(
        self,
        chosen: Ints,
        allowed: Ints | None = None,
        heats: Floats = _NO_SWEEP,
        weights: Floats | float = 1.0,
        miss_weight: float = 0.0,
    ) -> Bools:
        """The messages that arrive in a slot in which each device sends on channel `chosen`.

        First, at each of the `heats`, the devices that are `allowed` any channels choose anew.
        """
        checkpoint()
        network, (_, channels, gateways) = self.uplinks.network, self.powers.shape
        allowed = np.zeros_like(chosen) if allowed is None else allowed
        alarms = int(self.alarms.max(initial=0)) + 1
        starts = np.searchsorted(self.devices, np.arange(len(chosen) + 1))
        waiting = np.diff(starts)
        order = np.flatnonzero((allowed > 0) & (waiting > 0))
        contest = Contest(
            starts,
            self.alarms,
            self._faded(),
            np.full(alarms, weights),
            miss_weight,
            -_TOLL if miss_weight and network.is_uncertain else _TOLL,
            order[np.argsort(-waiting[order] * self.rng.uniform(1, 1.2, len(order)))],
            heats,
            allowed,
            chosen,
            np.empty(channels + 1),
            self.rng.integers(2**63, size=1).astype(np.uint64),
            np.zeros(len(self.devices), np.bool_),
        )
        receiver = network.receiver.create(network.radio)
        if type(receiver) is Capture:
            sweep(contest, receiver, np.zeros((alarms, channels, gateways, 3)))
        else:
            room = (np.zeros(len(chosen), kind) for kind in (np.int64, float, np.bool_))
            woken = Woken(*by_device(starts, self.alarms.view(np.int32), alarms), *room)
            specialised(sweep_any, type(receiver))(contest, receiver, woken)
        return contest.heard

    def _faded(self) -> Array:
        """One slot's powers, negative where lost. A message's channels share one draw."""
        powers, factors = self.powers, fading_factors(self.uplinks.network.radio)
        shape = (len(powers), 1, powers.shape[2])
        if len(factors) > 1:
            powers = powers * factors.take(self.rng.integers(len(factors), size=shape))
        if (self.arrivals < 1).any():
            powers = np.copysign(powers, self.arrivals - self.rng.random(shape, np.float32))
        return powers
