"""One run's world: all that does not depend on the scheme."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise.alarm.contract import Ack, Setup, TrafficSource, needs_shared_ack
from motewise.alarm.settings import AlarmSettings, noise_dbm
from motewise.alarm.simulate.air import AIR_STREAMS, Air, Rules, new_air
from motewise.alarm.simulate.traffic import Alarms, OwnTraffic, Traffic, several_at_once
from motewise.network.model import Network
from motewise.network.receiver import Capture, Medium, Receiver
from motewise.network.settings import SLOT_MS
from motewise.network.site import PAPER_REACH, Epicentres, Site, disc_site
from motewise.streams import generator, new_streams

FARTHEST_SNR_DB = 22.0
_PAPER_SNR_DB, _PAPER_EXPONENT = 60.0, 3.8
_UNHEARD_SNR = 1e-12


@dataclass(frozen=True)
class Layout:
    """What a user's files say about the site. All are optional."""

    site: Site | None = None
    """A fixed network; without one, each run draws its own in the paper's disc."""
    hazards: Epicentres | None = None
    """Where alarms start in the paper's disc. A fixed network holds its own."""
    new_hazards: Epicentres | None = None
    """Where alarms start after the change in mid-run."""
    network: Network | None = None
    """A fixed network's gateways and links; without one, a gateway stands at the base station."""
    receiver: type[Receiver] | None = None
    traffic: type[TrafficSource] | None = None


@dataclass(frozen=True)
class World:
    """The site, alarms and air of run number `run`, which every scheme meets alike."""

    settings: AlarmSettings
    layout: Layout = Layout()
    run: int = 0
    every_message: bool = False
    """Whether ACKs go to their senders alone even on the papers' channel, as in a plant."""
    ids: tuple[str, ...] = ()
    """The devices' names, where a user is to see them."""

    @cached_property
    def site(self) -> Site:
        if self.layout.site:
            return self.layout.site
        settings = self.settings
        rng = generator(settings.seed, "layout", self.run)
        disc = disc_site(settings.devices, rng, settings.reach or PAPER_REACH, settings.density)
        return replace(disc, epicentres=self.layout.hazards or disc.epicentres)

    @cached_property
    def network(self) -> Network:
        known = self.layout.network
        radio = self.settings.on_radio((known and known.radio.model) or "collision").radio
        known, receiver = known or Network.around(self.site, radio), self.layout.receiver or Capture
        unchanged = known.radio == radio and known.receiver is receiver
        return known if unchanged else replace(known, radio=radio, receiver=receiver)

    @cached_property
    def snr_db(self) -> float:
        """The papers' SNR at 1 m: as set, or theirs, or scaled to a user's farthest device."""
        if self.settings.snr_db is not None:
            return self.settings.snr_db
        if self.layout.site is None:
            return _PAPER_SNR_DB
        return FARTHEST_SNR_DB + float(self._path_loss_db(self._offsets).max())

    @cached_property
    def expected_snr(self) -> Floats:
        """Each link's mean SNR as a factor, (devices,), as the schemes are told it."""
        if self.network.radio.phy.has_range:
            return self._best_snr(self.network.expected_uplinks.rssi)
        return self._snr_across(self._offsets)

    @cached_property
    def link_snr(self) -> Floats:
        """Each link's true mean SNR as a factor, (devices,)."""
        settings, snr = self.settings, self.expected_snr
        if self.network.radio.phy.has_range:
            snr = self._best_snr(self.network.uplinks(settings.seed, self.run).rssi)
        signs = generator(settings.seed, "link errors", self.run).choice([-1, 1], len(snr))
        return snr * _factor(signs * settings.faults.link_error_db)

    def snr_between(self, senders: Ints, listeners: Ints) -> Floats:
        """The mean SNR between devices as a factor, (senders, listeners)."""
        network = self.network
        if not network.radio.phy.has_range:
            points = network.devices.points[:, :2]
            return self._snr_across(points[senders, None] - points[listeners])
        band = int(network.bands(self.settings.channels)[0])
        rssi = network.between(senders, listeners, band, self.settings.seed, self.run)
        return _factor(rssi - noise_dbm(network.radio))

    @cached_property
    def alive(self) -> Bools:
        """Which devices work, (devices,). No scheme is told."""
        devices = len(self.site.positions)
        dead = min(devices - 1, round(self.settings.faults.dead * devices))
        return generator(self.settings.seed, "dead", self.run).permutation(devices) >= dead

    def alarms(self, first: int, most: int) -> Alarms:
        """Up to `most` detected alarms, from number `first` on."""
        changes = self.settings.faults.new_reach or self.layout.new_hazards
        before_change = self.settings.change_at - first if changes else most
        traffic = self._traffic if before_change > 0 else self._changed_traffic
        most = min(most, before_change) if before_change > 0 else most
        if self.settings.at_once > 1:
            return several_at_once(traffic, self.settings.at_once, first, most)
        return traffic.alarms(first, most)

    def ack(self, scheme: type = object) -> Ack:
        """The ACK that a scheme of this class gets."""
        papers = not self.every_message and self.network.radio.phy.ack == "shared"
        return self.settings.ack or ("shared" if papers or needs_shared_ack(scheme) else "own")

    def air(self, scheme: object = None) -> Air:
        """A fresh air for a scheme, with this run's fading and faults."""
        settings = self.settings
        rules = Rules(
            float(settings.packet_loss),
            float(settings.faults.ack_loss),
            self.ack(type(scheme)) == "shared",
            settings.fading_lasts,
            float(getattr(scheme, "broadcast_gain", 1.0)),
            float(min(getattr(scheme, "broadcast_limit", math.inf), self._broadcast_limit)),
            settings.radio.detection_ms / SLOT_MS,
            float(getattr(scheme, "broadcast_floor", 0.0)),
        )
        streams = new_streams(AIR_STREAMS, settings.seed, "air", self.run)
        return new_air(self.link_snr, settings.channels, streams, rules)

    def medium(self) -> Medium:
        """This run's links and receiver, with fresh room to work in."""
        settings = self.settings
        return self.network.medium(settings.channels, settings.seed, self.run, settings.packet_loss)

    def needed_medium(self) -> Medium | None:
        """`medium`, or None on the papers' plain channel, which has a shortcut."""
        network = self.network
        return None if network.only_collides and not network.radio.jammed else self.medium()

    def setup(self, scheme: str, options: Any, kind: type = object) -> Setup:
        """What the scheme of this name and class is told, with random streams of its own."""
        settings, devices = self.settings, len(self.site.positions)
        streams = new_streams(devices + 1, settings.seed, "scheme", scheme, self.run)
        return Setup(
            devices=devices,
            channels=settings.channels,
            slots=settings.slots,
            streams=streams[1:],
            seed=int(streams[0] >> np.uint64(32)),
            site=self.site,
            link_snr=self.expected_snr,
            packet_loss=settings.packet_loss,
            options=options,
            network=self.network,
            ack=self.ack(kind),
            broadcast_limit=self._broadcast_limit,
        )

    @property
    def _broadcast_limit(self) -> float:
        limit_db = self.settings.broadcast_db
        return math.inf if limit_db is None else 10 ** (limit_db / 10)

    @property
    def _offsets(self) -> Floats:
        return np.asarray(self.network.devices.points[:, :2] - self.site.base_station)

    def _best_snr(self, rssi: Array) -> Floats:
        """Towards the gateway that hears each device best, as a mean over the channels."""
        used = rssi[..., self.network.bands(self.settings.channels)].astype(float)
        snr = _factor(used - noise_dbm(self.network.radio))
        return np.asarray(np.maximum(snr.mean(axis=2).max(axis=1), _UNHEARD_SNR))

    def _snr_across(self, offsets: Floats) -> Floats:
        return _factor(self.snr_db - self._path_loss_db(offsets))

    def _path_loss_db(self, offsets: Floats) -> Floats:
        """The papers' loss beyond the first metre, between ends that are (..., 2) apart."""
        stated = self.settings.path_loss_exponent
        exponent = _PAPER_EXPONENT if stated is None else stated
        distances = np.maximum(np.linalg.norm(offsets, axis=-1), self.settings.least_distance)
        return np.asarray(10 * exponent * np.log10(distances))

    @cached_property
    def _traffic(self) -> Traffic | OwnTraffic:
        if source := self.layout.traffic:
            setup = self.setup("traffic", dict(self.settings.custom))
            return OwnTraffic(source.create(setup), setup.seed, self.alive)
        return self._traffic_at(self.site)

    @cached_property
    def _changed_traffic(self) -> Traffic:
        reach = self.settings.faults.new_reach or self.site.reach
        epicentres = self.layout.new_hazards or self.site.epicentres
        return self._traffic_at(replace(self.site, reach=reach, epicentres=epicentres))

    def _traffic_at(self, site: Site) -> Traffic:
        return Traffic(site, new_streams(1, self.settings.seed, "waking", self.run), self.alive)


def _factor(decibels: Floats) -> Floats:
    return 10 ** (decibels / 10)
