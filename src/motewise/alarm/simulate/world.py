"""One run's world: all that does not depend on the scheme."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.alarm.contract import Setup
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.air import (
    AIR_STREAMS,
    FARTHEST_SNR_DB,
    PAPER_SNR_DB,
    Air,
    new_air,
    path_loss_db,
)
from motewise.alarm.simulate.traffic import Alarms, Traffic
from motewise.network.site import PAPER_REACH, Epicentres, Site, disc_site
from motewise.streams import generator, new_streams


@dataclass(frozen=True)
class Layout:
    """What a user's files say about the site. All are optional."""

    site: Site | None = None
    """A fixed network; without one, each run draws its own in the paper's disc."""
    hazards: Epicentres | None = None
    """Where alarms start in the paper's disc. A fixed network holds its own."""
    new_hazards: Epicentres | None = None
    """Where alarms start after the change in mid-run."""


@dataclass(frozen=True)
class World:
    """The site, alarms and air of run number `run`, which every scheme meets alike."""

    settings: AlarmSettings
    layout: Layout = Layout()
    run: int = 0

    @cached_property
    def site(self) -> Site:
        if self.layout.site:
            return self.layout.site
        settings = self.settings
        rng = generator(settings.seed, "layout", self.run)
        disc = disc_site(settings.devices, rng, settings.reach or PAPER_REACH, settings.density)
        return replace(disc, epicentres=self.layout.hazards or disc.epicentres)

    @cached_property
    def snr_db(self) -> float:
        """The SNR at 1 m: as set, or the paper's, or scaled to a user's farthest device."""
        if self.settings.snr_db is not None:
            return self.settings.snr_db
        if self.layout.site is None:
            return PAPER_SNR_DB
        offsets = self.site.positions - self.site.base_station
        return FARTHEST_SNR_DB + float(self._path_loss_db(offsets).max())

    @cached_property
    def link_snr(self) -> Floats:
        """Each link's mean SNR as a factor, (devices,)."""
        return self.snr_across(self.site.positions - self.site.base_station)

    def snr_across(self, offsets: Floats) -> Floats:
        """The mean SNR, as a factor, between radios that are `offsets` (..., 2) apart."""
        return np.asarray(10 ** ((self.snr_db - self._path_loss_db(offsets)) / 10))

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
        if before_change > 0:
            return self._traffic.alarms(first, min(most, before_change))
        return self._changed_traffic.alarms(first, most)

    def air(self) -> Air:
        """A fresh air, with this run's fading and faults."""
        faults = self.settings.faults
        streams = new_streams(AIR_STREAMS, self.settings.seed, "air", self.run)
        channels = self.settings.channels
        return new_air(self.link_snr, channels, streams, faults.packet_loss, faults.ack_loss)

    def setup(self, scheme: str, options: Any) -> Setup:
        """What the scheme of this name is told, with random streams of its own."""
        settings, devices = self.settings, len(self.site.positions)
        streams = new_streams(devices + 1, settings.seed, "scheme", scheme, self.run)
        return Setup(
            devices=devices,
            channels=settings.channels,
            slots=settings.slots,
            streams=streams[1:],
            seed=int(streams[0] >> np.uint64(32)),
            site=self.site,
            link_snr=self.link_snr,
            packet_loss=settings.faults.packet_loss,
            options=options,
        )

    def _path_loss_db(self, offsets: Floats) -> Floats:
        settings = self.settings
        return path_loss_db(offsets, settings.path_loss_exponent, settings.least_distance)

    @cached_property
    def _traffic(self) -> Traffic:
        return self._traffic_at(self.site)

    @cached_property
    def _changed_traffic(self) -> Traffic:
        reach = self.settings.faults.new_reach or self.site.reach
        epicentres = self.layout.new_hazards or self.site.epicentres
        return self._traffic_at(replace(self.site, reach=reach, epicentres=epicentres))

    def _traffic_at(self, site: Site) -> Traffic:
        return Traffic(site, new_streams(1, self.settings.seed, "waking", self.run), self.alive)
