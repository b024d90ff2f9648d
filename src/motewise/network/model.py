"""The network as its radios see it: devices, gateways, and the links between them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.errors import InputError, require_at_most
from motewise.network.links import (
    FIRST_METRE_DB,
    Links,
    distance_db,
    measured_links,
    obstacles_db,
    surveyed_bands,
)
from motewise.network.places import Places
from motewise.network.receiver import Capture, Medium, Receiver, fading_factors
from motewise.network.settings import BANDS, FIRST_CHANNEL, RadioSettings
from motewise.network.site import Site
from motewise.streams import generator, new_streams

MAX_UPLINKS = 2_000_000
MAX_PEERS = 2_000
_WALLED_EXPONENT = 2.0
# The span of indoor surveys, and what antennas and mounting may cost besides.
_OPEN_EXPONENTS, _WALLED_EXPONENTS, _HARSHEST_EXTRA_DB = (2.0, 5.0), (2.0, 3.0), 10.0
_SHADOWINGS_DB = (5.0, 10.0)
_CHANNEL_SHARE = 0.25  # of the variance of shadowing differs between one link's channels
_CLEAR_OF_WIFI_FIRST = (15, 20, 25, 26, 11, 16, 21, 14, 19, 24, 12, 17, 22, 13, 18, 23)
_MOSTLY = 0.5
_FAINT_DB = 25.0  # a link this far below the sensitivity neither arrives nor disturbs


@dataclass(frozen=True, eq=False)
class Network:
    """Devices and gateways. Links that are not measured are drawn anew for each (seed, run)."""

    radio: RadioSettings
    devices: Places
    gateways: Places
    floors: dict[int, str] = field(default_factory=dict)
    """Each floor's name, by its level; empty if the site names none."""
    walls: pd.DataFrame | None = None
    links: pd.DataFrame | None = None
    """Measured links, from `read_links`."""
    gateways_guessed: bool = False
    sensors: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The table that the devices came from, which may hold their degrees."""
    receiver: type[Receiver] = Capture

    @classmethod
    def around(cls, site: Site, radio: RadioSettings) -> Self:
        """A site of one floor, such as the paper's disc, with a gateway at its base station."""
        devices = len(site.positions)
        ids, points = [*map(str, range(1, devices + 1))], np.pad(site.positions, [(0, 0), (0, 1)])
        places = Places(ids, points, np.zeros(devices, int))
        gateway = Places(["gateway"], np.append(site.base_station, 0)[None], places.levels[:1])
        return cls(radio, places, gateway, sensors=pd.DataFrame(index=range(devices)))

    @property
    def only_collides(self) -> bool:
        """Whether a frame is heard just when it is alone, as the closed forms assume."""
        return self.receiver is Capture and self.radio.phy.capture_db == np.inf

    @property
    def _exponent(self) -> float:
        usual = self.radio.phy.open_exponent if self.walls is None else _WALLED_EXPONENT
        return usual if (known := self.radio.phy.exponent) is None else known

    def modelled_rssi(self, sources: Places, targets: Places) -> Floats:
        """Mean dBm (n, m) by path loss alone: the distance, the floors and the walls."""
        obstacles = obstacles_db(sources, targets, self.floors, self.walls)
        return self.radio.phy.rssi(self._exponent * distance_db(sources, targets) + obstacles)

    def expected_links(self, sources: Places, targets: Places) -> Links:
        """Measured links, or else modelled ones without shadowing."""
        if self.links is None:
            rssi = (
                self.modelled_rssi(sources, targets).astype(np.float32)[..., None].repeat(BANDS, 2)
            )
            return Links(rssi, np.ones_like(rssi))
        links = measured_links(self.links, sources.ids, targets.ids)
        # A sensor that is also the gateway has no link to measure.
        same = np.array(sources.ids)[:, None] == np.array(targets.ids)
        links.rssi[same], links.pdr[same] = -FIRST_METRE_DB, 1.0
        return links

    @cached_property
    def expected_uplinks(self) -> Links:
        """From each device to each gateway, as far as they are known before any run."""
        pairs = len(self.devices.ids) * len(self.gateways.ids)
        require_at_most(pairs, MAX_UPLINKS, "pairs of a device and a gateway")
        return self.expected_links(self.devices, self.gateways)

    @property
    def shadowing_db(self) -> float:
        """How far a run's links stray from the expected ones; 0 if they are known."""
        return self.radio.phy.shadowing_db if self.links is None else 0.0

    def in_building(self, harshness: float, scatter: float | None = None) -> "Network":
        """This network in a mild building (0), a harsh one (1), or one between.

        Its shadowing goes from low to high with `scatter`, or else with the harshness too.
        What is measured or stated stays as it is.
        """
        if self.links is not None or self.radio.phy.exponent is not None:
            return self
        exponents = _OPEN_EXPONENTS if self.walls is None else _WALLED_EXPONENTS
        changes = {
            "path_loss_exponent": float(np.interp(harshness, (0, 1), exponents)),
            "power_dbm": self.radio.power_dbm - harshness * _HARSHEST_EXTRA_DB,
        }
        if "shadowing_db" not in self.radio.model_dump(exclude_defaults=True):
            scatter = harshness if scatter is None else scatter
            changes["shadowing_db"] = float(np.interp(scatter, (0, 1), _SHADOWINGS_DB))
        other = replace(self, radio=self.radio.model_copy(update=changes))
        # Its walls and floors are these, so its links follow without tracing them again.
        steeper = other._exponent - self._exponent
        loss = steeper * distance_db(self.devices, self.gateways) + harshness * _HARSHEST_EXTRA_DB
        rssi, pdr = self.expected_uplinks
        vars(other)["expected_uplinks"] = Links(rssi - loss.astype(np.float32)[..., None], pdr)
        return other

    @property
    def is_uncertain(self) -> bool:
        """Whether the links are modelled, and not exactly so."""
        return self.links is None and (self.shadowing_db > 0 or self.radio.phy.exponent is None)

    def uplinks(self, seed: int = 0, run: int = 0) -> Links:
        """From each device to each gateway in one run."""
        rssi, pdr = self.expected_uplinks
        return Links(rssi + self.shadowing(rssi.shape, generator(seed, "uplinks", run)), pdr)

    def between(
        self, senders: Ints, listeners: Ints, band: int, seed: int = 0, run: int = 0
    ) -> Floats:
        """Mean dBm (n, m) from some devices to others, or -inf. It decides who is hidden."""
        if self.links is not None:
            rows, rssi = self._measured_peers
            return np.asarray(rssi[rows[senders, None], rows[listeners], band], float)
        from scipy.special import ndtri

        rssi = self.modelled_rssi(self.devices.take(senders), self.devices.take(listeners))
        # Each pair's shadowing is a hash of both devices, so no table of all pairs is needed.
        keys = new_streams(len(self.devices.ids), seed, "peers", run)
        turns = (keys[senders, None] * keys[listeners] >> np.uint64(12)) + 0.5
        return rssi + self.shadowing_db * ndtri(turns / 2**52)

    @cached_property
    def _measured_peers(self) -> tuple[Ints, Array]:
        """Each device's row in a table of the links between devices; the last hears nobody."""
        assert self.links is not None
        ids = pd.Index(self.devices.ids)
        rows = self.links[self.links["target"].isin(ids)]
        peers = ids[ids.isin(rows["source"]) | ids.isin(rows["target"])]
        require_at_most(len(peers), MAX_PEERS, "devices with measured links to each other")
        rssi = measured_links(self.links, list(peers), list(peers)).rssi
        padded = np.pad(rssi, [(0, 1), (0, 1), (0, 0)], constant_values=-np.inf)
        return peers.get_indexer(ids), padded

    def shadowing(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """dB to add to expected links, for a shape (n, m, channels)."""
        if not self.shadowing_db:
            return np.zeros((1, 1, 1), np.float32)
        shared = rng.standard_normal((*shape[:2], 1), np.float32) * (1 - _CHANNEL_SHARE) ** 0.5
        own = rng.standard_normal(shape, np.float32) * _CHANNEL_SHARE**0.5
        return np.asarray(self.shadowing_db * (shared + own))

    def channel_numbers(self, channels: int) -> Ints:
        """The real number, 11 to 26, of each of the network's channels."""
        if stated := self.radio.channel_numbers:
            if len(stated) < channels:
                raise InputError(
                    f"radio.channel_numbers names {len(stated)} channels, but {channels} are needed"
                )
            return np.array(stated[:channels])
        return np.sort(self.preferred_numbers[:channels])

    def bands(self, channels: int) -> Ints:
        """Where each of the network's channels is in the last axis of `Links`."""
        return self.channel_numbers(channels) - FIRST_CHANNEL

    @cached_property
    def preferred_numbers(self) -> list[int]:
        """All real channels, by the devices that they were measured to reach, then by Wi-Fi."""
        reached = np.full(BANDS, -1)
        if len(surveyed := surveyed_bands(self.links)):
            rssi, pdr = self.expected_uplinks
            heard = (rssi >= self.radio.sensitivity_dbm) & (pdr > _MOSTLY)
            reached[surveyed] = heard.any(axis=1).sum(axis=0)[surveyed]
        return sorted(_CLEAR_OF_WIFI_FIRST, key=lambda number: -reached[number - FIRST_CHANNEL])

    @property
    def most_channels(self) -> int:
        """As many as the settings leave room for."""
        receivers = (self.radio.receivers or BANDS) * len(self.gateways.ids)
        return min(receivers, len(self.radio.channel_numbers) or BANDS)

    def listening(self, channels: int) -> Ints:
        """A mask of the channels that each gateway receives. Too few receivers take turns."""
        gateways, each = len(self.gateways.ids), min(self.radio.receivers or channels, channels)
        if gateways * each < channels:
            raise InputError(
                f"{channels} channels need {channels} receivers, but radio.receivers gives the "
                f"gateways {gateways * each} in all; use fewer channels and more slots"
            )
        tuned = np.arange(gateways * each).reshape(gateways, each) % channels
        return np.asarray((1 << tuned).sum(axis=1))

    def medium(
        self, channels: int, seed: int = 0, run: int = 0, packet_loss: float = 0.0
    ) -> Medium:
        """What `receive` needs for one run."""
        if not self.radio.phy.slotted:
            raise InputError(
                "these schemes need slots, which LoRaWAN does not have; compare its own with "
                "`motewise plant --radio lorawan`"
            )
        radio, devices, links = self.radio, len(self.devices.ids), self.uplinks(seed, run)
        audible = links.rssi > radio.phy.sensitivity_dbm - _FAINT_DB
        return Medium(
            self.receiver.create(radio),
            np.where(audible, 10 ** (np.minimum(links.rssi, 300) / 10), 0).astype(np.float32),
            links.pdr * np.float32(1 - packet_loss),
            self.bands(channels),
            self.listening(channels),
            sum(1 << number - FIRST_CHANNEL for number in set(radio.jammed)),
            radio.hopping,
            fading_factors(radio),
            np.zeros(devices, int),
            np.zeros(devices),
            np.zeros(devices, bool),
        )
