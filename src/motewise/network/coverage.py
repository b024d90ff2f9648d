"""Which devices no gateway hears, and where another gateway would help most."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise.network.degrees import to_degrees
from motewise.network.links import Links
from motewise.network.model import Network
from motewise.network.places import Places
from motewise.network.settings import BANDS, FIRST_CHANNEL

_MOST_WEIGHED = 600  # devices, and places for a gateway


@dataclass(frozen=True)
class Coverage:
    """How well the gateways hear the devices, by measured links or else by path loss.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b", "far"], "x": [0, 4, 400], "y": [0, 3, 0]})
    >>> gateways = pd.DataFrame({"id": ["hub"], "x": 2, "y": 2})
    >>> motewise.plan_alarms(sensors, gateways=gateways, effort=0.05).coverage.next_gateways
      beside      x    y  gained
    0    far  400.0  0.0       1
    """

    devices: pd.DataFrame
    """A row a device: `id`, its best `gateway`, the `rssi` there in dBm, and `in_range`."""
    next_gateways: pd.DataFrame
    """Where to add gateways, best first: `beside` a device, its `x`, `y` and `floor` if known,
    and the devices `gained`. It ends when no place gains any."""

    @property
    def out_of_range(self) -> list[str]:
        return self.devices["id"][~self.devices["in_range"]].tolist()

    @property
    def is_poor(self) -> bool:
        """Whether most devices are out of range."""
        return 2 * len(self.out_of_range) > len(self.devices)


def check_coverage(network: Network, channels: int = 1) -> Coverage:
    """A device is in range if a gateway hears it on one of the network's `channels`."""
    bands = network.channel_numbers(channels) - FIRST_CHANNEL
    bands = np.arange(BANDS) if network.radio.hopping else bands
    rssi = _strongest(network.expected_uplinks, bands)
    best = rssi.max(axis=1)
    in_range = (best >= network.radio.sensitivity_dbm) | (not network.radio.is_physical)
    gateways = pd.Series(np.array(network.gateways.ids)[rssi.argmax(axis=1)], dtype="str")
    devices = pd.DataFrame(
        {
            "id": pd.array(network.devices.ids, dtype="str"),
            "gateway": gateways.where(in_range),
            "rssi": np.where(np.isfinite(best) & network.radio.is_physical, best, np.nan),
            "in_range": in_range,
        }
    )
    return Coverage(devices, _next_gateways(network, np.flatnonzero(~in_range), bands))


def _strongest(links: Links, bands: Ints) -> Floats:
    heard = np.where(links.pdr[..., bands] > 0, links.rssi[..., bands], -np.inf)
    return np.asarray(heard.max(axis=2), float)


def _next_gateways(network: Network, lost: Ints, bands: Ints) -> pd.DataFrame:
    """A greedy cover of the `lost` devices from the devices' own places."""
    everyone = np.arange(len(network.devices.ids) if len(lost) else 0)
    spots = network.devices.take(np.union1d(_some(lost), _some(everyone)))
    margins = _margins(network, _some(lost), spots, bands)
    waiting, rows, gains = np.ones(len(margins), bool), [], []
    while (margins[waiting] >= 0).any():
        heard = margins[waiting] >= 0
        # Of the places that gain as many devices, the one whose weakest link is strongest.
        weakest = np.where(heard, margins[waiting], np.inf).min(axis=0)
        rows.append(int(np.lexsort((weakest, heard.sum(axis=0)))[-1]))
        waiting &= margins[:, rows[-1]] < 0
    for row in rows:
        heard = _margins(network, lost, spots.take(np.array([row])), bands)[:, 0] >= 0
        gains.append(int(heard.sum()))
        lost = lost[~heard]
    chosen = spots.take(np.array(rows, np.int64))
    table = pd.DataFrame({"beside": pd.array(chosen.ids, dtype="str")})
    if not np.isnan(chosen.points[:, :2]).all() or not rows:
        table[["x", "y"]] = chosen.points[:, :2]
        if network.sensors is not None and rows:
            table = to_degrees(table, network.sensors)
    if network.floors:
        table["floor"] = [network.floors[level] for level in chosen.levels]
    return table.assign(gained=np.array(gains, np.int64))


def _margins(network: Network, devices: Ints, spots: Places, bands: Ints) -> Floats:
    """dB above the sensitivity (devices, spots), if a gateway stood at each spot."""
    senders, radio = network.devices.take(devices), network.radio
    if network.links is not None and len(devices):
        return _strongest(network.expected_links(senders, spots), bands) - radio.sensitivity_dbm
    return radio.power_dbm - network.path_loss.between(senders, spots) - radio.sensitivity_dbm


def _some(rows: Ints) -> Ints:
    return rows[:: 1 + len(rows) // (_MOST_WEIGHED + 1)]
