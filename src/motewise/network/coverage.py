"""Which devices no gateway hears, and where another gateway would help most."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise.network.degrees import to_degrees
from motewise.network.links import Links
from motewise.network.model import Network
from motewise.network.places import Places
from motewise.network.settings import BANDS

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
    phy, bands = network.radio.phy, network.bands(channels)
    bands = np.arange(BANDS) if network.radio.hopping else bands
    rssi = _strongest(network.expected_uplinks, bands)
    best = rssi.max(axis=1)
    in_range = best >= phy.sensitivity_dbm
    gateways = pd.Series(np.array(network.gateways.ids)[rssi.argmax(axis=1)], dtype="str")
    devices = pd.DataFrame(
        {
            "id": pd.array(network.devices.ids, dtype="str"),
            "gateway": gateways.where(in_range),
            "rssi": np.where(np.isfinite(best) & phy.has_range, best, np.nan),
            "in_range": in_range,
        }
    )
    return Coverage(devices, _next_gateways(network, np.flatnonzero(~in_range), bands))


def _strongest(links: Links, bands: Ints) -> Floats:
    heard = np.where(links.pdr[..., bands] > 0, links.rssi[..., bands], -np.inf)
    return np.asarray(heard.max(axis=2), float)


def _next_gateways(network: Network, lost: Ints, bands: Ints) -> pd.DataFrame:
    """A greedy cover of the `lost` devices from the devices' own places."""

    def margins_of(devices: Ints, spots: Places) -> Floats:
        """dB above the sensitivity (devices, spots), if a gateway stood at each spot."""
        senders, least = network.devices.take(devices), network.radio.phy.sensitivity_dbm
        if network.links is None or not len(devices):
            return network.modelled_rssi(senders, spots) - least
        return _strongest(network.expected_links(senders, spots), bands) - least

    spots = np.union1d(_some(lost), _some(np.arange(len(network.devices.ids))))
    margins, rows, gains = margins_of(_some(lost), network.devices.take(spots)), [], []
    while (heard := margins >= 0).any():
        # Of the places that gain as many devices, the one whose weakest link is strongest.
        best = np.lexsort((margins.min(axis=0, where=heard, initial=np.inf), heard.sum(axis=0)))[-1]
        gained = margins_of(lost, network.devices.take(spots[[best]]))[:, 0] >= 0
        margins, lost = margins[~heard[:, best]], lost[~gained]
        rows.append(spots[best])
        gains.append(gained.sum())
    chosen = network.devices.take(np.array(rows, int))
    table = pd.DataFrame({"beside": pd.array(chosen.ids, dtype="str")})
    if not np.isnan(chosen.points[:, :2]).all() or not rows:
        table[["x", "y"]] = chosen.points[:, :2]
        if rows:
            table = to_degrees(table, network.sensors)
    if network.floors:
        table["floor"] = [network.floors[level] for level in chosen.levels]
    return table.assign(gained=np.array(gains, int))


def _some(rows: Ints) -> Ints:
    return rows[:: 1 + len(rows) // (_MOST_WEIGHED + 1)]
