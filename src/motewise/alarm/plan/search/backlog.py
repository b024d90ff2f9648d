"""The messages that still wait in a sample of alarms, and the links that they would take."""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise.alarm.plan.patterns import channel_bits
from motewise.alarm.plan.search.annealing import anneal
from motewise.alarm.plan.search.scenes import Sample, by_device, stream_from
from motewise.alarm.plan.search.senders import Aim, AnySlot, Slot
from motewise.network.model import Network
from motewise.network.receiver import Capture, fading_factors

_MOST_GATEWAYS = 8  # that the search follows for one alarm
# A try that gains less is dropped. Over guessed links, a first try that loses less is kept.
_TOLL = 0.002
_TIE_BREAK = 1e-9  # so that devices with nothing to choose by do not all take one channel
_UNHEARD_DBM, _LOUDEST_DBM = np.float32(-500), 200  # none, and the most, in single precision
_INSTALLED_MARGIN_DB = 5.0  # above the sensitivity
_AS_MEASURED = 0.35  # the share of alarms that meet each channel as it was measured
_NO_SWEEP, _EVERY_MESSAGE = np.zeros(0), Aim()


class Uplinks:
    """The links that a plan should suit: the measured ones, or all that are plausible.

    Its tables are (devices, gateways, channels).
    """

    def __init__(self, network: Network, channels: int, packet_loss: float) -> None:
        radio, bands = network.radio, network.bands(channels)
        listens = channel_bits(network.listening(channels), channels)

        def received(rssi: Array) -> Array:
            return np.where(listens, rssi[..., bands], -np.inf).clip(_UNHEARD_DBM, _LOUDEST_DBM)

        # The truth may lie between a mild building and a harsh one. Multipath shifts as furniture
        # moves, so a measured channel may drift to its link's mean. With hopping, only that counts.
        ends = network.in_building(0.0), network.in_building(1.0)
        one, other = (end.expected_uplinks.rssi for end in ends)
        rssi, pdr = network.expected_uplinks
        if network.links is not None:
            other = np.ma.masked_invalid(rssi).mean(axis=2, keepdims=True).filled(-np.inf)
            other = np.where(np.isfinite(rssi) | radio.hopping, np.float32(other), rssi)
        if radio.hopping:
            one = one if network.links is None else other
            pdr = np.broadcast_to(pdr.mean(axis=2, keepdims=True), pdr.shape)
        self._mild, self._harsher = received(one), received(other) - received(one)
        self._shadowing = [end.shadowing_db for end in ends]
        self._arrivals = pdr[..., bands] * np.float32(1 - packet_loss)

        # An installer moves a device that is well within range until its best gateway hears it with
        # a margin. So a harsh building leaves many links about equally weak, and none captures.
        rssi, enough = received(rssi), np.float32(radio.phy.sensitivity_dbm + _INSTALLED_MARGIN_DB)
        is_mended = (rssi == rssi.max(axis=1, keepdims=True)) & (ends[0] is not network)
        is_mended &= rssi >= enough + _INSTALLED_MARGIN_DB
        self._weakest_left = np.where(is_mended, enough, _UNHEARD_DBM)

        masks = (rssi >= radio.phy.sensitivity_dbm).any(axis=1) @ (1 << np.arange(channels))
        self.usable: Ints = np.where((masks == 0) | radio.hopping, 2**channels - 1, masks)
        """For each device, a mask of the channels on which it should be heard; all if none."""
        self.width = channels * min(len(listens), _MOST_GATEWAYS)
        """The links that the search follows for each message."""
        self.network, self.channels = network, channels

    def other_than(self, tried: Ints) -> Ints:
        """Each device's usable channels but those `tried`, which may be jammed; or else all."""
        others = self.usable & ~tried
        return np.where(others, others, self.usable)

    def backlog(self, sample: Sample, rng: np.random.Generator) -> "Backlog":
        """Every message of a sample. Each alarm meets a building of its own."""
        network = self.network
        _, alarms, entries = by_device(sample.starts, sample.devices, len(self.usable))
        devices = sample.devices[entries]
        best = np.argsort(-self._mild.max(axis=2), axis=1)[:, :_MOST_GATEWAYS]
        followed = best[sample.devices[sample.starts[:-1]]].take(alarms, axis=0)
        links = devices[:, None] * self._mild.shape[1] + followed

        def of_links(table: Array) -> Any:
            return table.reshape(-1, self.channels).take(links, axis=0)

        draws = rng.random(sample.size, np.float32)[alarms, None, None]
        blend: Array = draws if network.links is None else draws > _AS_MEASURED
        rssi = of_links(self._mild) + of_links(self._harsher) * blend
        if network.shadowing_db:
            mild, harsh = self._shadowing
            scale = (mild + (harsh - mild) * blend) / network.shadowing_db
            rssi += network.shadowing(rssi.shape, rng) * scale
        rssi = np.maximum(rssi, of_links(self._weakest_left))
        powers = np.exp(rssi.swapaxes(1, 2) * np.float32(np.log(10) / 10), order="C")
        arrivals = of_links(self._arrivals).swapaxes(1, 2) if self._arrivals.min() < 1 else None
        return Backlog(network, rng, devices, alarms.view(np.uint32), powers, arrivals)


class Backlog(NamedTuple):
    """Messages in order of device."""

    network: Network
    rng: np.random.Generator
    devices: Ints  # (messages,)
    alarms: Array  # (messages,), uint32
    powers: Array  # (messages, channels, gateways), float32: mean mW
    arrivals: Array | None  # the same shape: the chance of not being lost anyway, unless all are 1

    def only(self, kept: Bools) -> "Backlog":
        """Some of the messages, with their alarms numbered from 0."""
        rows = np.flatnonzero(kept)
        alarms = self.alarms[rows]
        return self._replace(
            devices=self.devices[rows],
            alarms=(np.cumsum(np.bincount(alarms) > 0) - 1).astype(np.uint32).take(alarms),
            powers=self.powers.take(rows, axis=0),
            arrivals=None if self.arrivals is None else self.arrivals.take(rows, axis=0),
        )

    def hopeful(self) -> "Backlog":
        """Without the messages that most tries would not deliver, even alone."""
        strong: Any = self.powers > self.network.radio.sensitivity_mw
        return self.only((strong & (self.arrivals is None or self.arrivals > 0)).any(axis=(1, 2)))

    def missed(self, masks: Ints) -> "Backlog":
        """The alarms of which nothing arrives in a slot with these senders."""
        return self.only((np.bincount(self.alarms, self.play(masks)) == 0)[self.alarms])

    def play(
        self,
        masks: Ints,
        allowed: Ints | int = 0,
        heats: Floats = _NO_SWEEP,
        weights: Array | float = 1.0,
        aim: Aim = _EVERY_MESSAGE,
        must_send: Any = False,
    ) -> Bools:
        """The messages that arrive in a slot in which each device sends on the channels in `masks`.

        First, at each of the `heats`, the devices that are `allowed` any channels choose anew, the
        busiest first. Each message that is left costs its alarm's `weights`.
        """
        network, rng, powers, devices = self.network, self.rng, self.powers, len(masks)
        messages, channels, gateways = powers.shape
        # A message's channels share one draw, or luck would choose between them.
        shape = messages, channels if aim.multi_channel else 1, gateways
        if len(factors := fading_factors(network.radio)) > 1:
            powers = powers * factors.take(rng.integers(len(factors), size=shape))
        if self.arrivals is not None:
            lucky = self.arrivals - rng.random(shape, np.float32)
            powers = np.copysign(powers, lucky, order="C")

        starts = np.searchsorted(self.devices, np.arange(devices + 1))
        waiting = np.diff(starts) * (allowed > 0)
        order = np.argsort(-waiting, kind="stable")[: np.count_nonzero(waiting)]
        toll = -_TOLL if aim.miss_weight and network.is_uncertain else _TOLL
        tolls = 1 + toll + _TIE_BREAK * rng.random((devices, 1 + channels))
        tolls[:, 0] = 1
        tolls[~channel_bits(np.full(devices, allowed * 2 + 1 - must_send), 1 + channels)] = np.inf

        alarms = int(self.alarms.max(initial=0)) + 1
        air: object = np.empty((alarms, channels, gateways, 3))
        if network.receiver is not Capture:
            room = (np.zeros(devices, kind) for kind in (int, float, bool))
            air = (*by_device(starts, self.alarms, alarms), *room)
        slot = (Slot if network.receiver is Capture else AnySlot)(
            starts,
            self.alarms,
            powers,
            np.full(alarms, weights),
            aim,
            masks,
            np.empty(1 + channels, int),
            stream_from(rng),
            np.zeros(messages, bool),
            network.receiver.create(network.radio),
            air,
        )
        anneal(slot, order, tolls, heats, rng, network.receiver)
        return slot.heard
