"""From a user's tables to a network, with gateways placed where none are given."""

from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.network.model import Network
from motewise.network.places import Places, floor_levels, places_of, with_floors
from motewise.network.settings import BANDS, FIRST_CHANNEL, RadioModel, RadioSettings


def network_from_tables(
    sensors: pd.DataFrame,
    radio: RadioSettings,
    default: RadioModel,
    gateways: pd.DataFrame | None = None,
    links: pd.DataFrame | None = None,
    walls: pd.DataFrame | None = None,
) -> Network:
    """The network of frames from the readers. Any table but the sensors implies a real radio."""
    described = any(table is not None for table in (gateways, links, walls))
    radio = radio.with_default("802.15.4" if described else default)
    sensors = with_floors(sensors)
    if not radio.phy.has_range:
        if described:
            log.warning(
                "The collision radio has one gateway that hears all, whatever the tables say."
            )
        floors = floor_levels(sensors)
        devices = places_of(sensors, floors)
        return Network(radio, devices, _middles(devices, {}), floors, sensors=sensors)
    floors = floor_levels(sensors, gateways)
    devices = places_of(sensors, floors)
    if gateways is not None:
        placed = places_of(gateways, floors, devices)
    elif links is not None:
        placed = _best_listeners(devices, links)
    else:
        placed = _middles(devices, floors)
    if links is not None:
        links = _with_real_channels(links)
        _require_linked(devices, placed, links)
    else:
        for places in (devices, placed):
            if (unplaced := np.isnan(places.points[:, :2]).any(axis=1)).any():
                names = listed(np.array(places.ids)[unplaced].tolist())
                raise InputError(f"id {names} has no position; give positions or measured links")
    network = Network(radio, devices, placed, floors, walls, links, gateways is None, sensors)
    if gateways is None and links is None:
        # A few far devices would draw the gateway away from all the others.
        among = replace(network, gateways=_middles(devices, floors, median=True))
        return among if _heard(among) > _heard(network) else network
    return network


def _heard(network: Network) -> int:
    rssi = network.expected_uplinks.rssi[..., 0].max(axis=1)
    return int((rssi >= network.radio.sensitivity_dbm).sum())


def _middles(devices: Places, floors: dict[int, str], median: bool = False) -> Places:
    """A gateway in the middle of each floor, or at the median of its devices."""
    levels = np.unique(devices.levels) if floors else devices.levels[:1]
    groups = [devices.points[(devices.levels == level) | (not floors)] for level in levels]
    points = np.array([(np.fmin.reduce(group) + np.fmax.reduce(group)) / 2 for group in groups])
    if median:
        points[:, :2] = [np.median(group[:, :2], axis=0) for group in groups]
    ids = [f"gateway {floors[level]}" if len(levels) > 1 else "gateway" for level in levels]
    return Places(ids, points, levels)


def _best_listeners(devices: Places, links: pd.DataFrame) -> Places:
    """The one target that hears the most devices; of equals, the one nearest the middle.

    Targets that only ever listen are gateways, though, and are all taken.
    """
    pairs = links.loc[links["source"].isin(devices.ids), ["source", "target"]].drop_duplicates()
    heard = pairs["target"].value_counts(sort=False)
    if heard.empty:
        raise InputError("no source in the links is the id of a sensor")
    ids = heard.index[~heard.index.isin(devices.ids) & ~heard.index.isin(links["source"])].tolist()
    if not ids:
        best = heard.index[heard == heard.max()]
        rows = pd.Index(devices.ids).get_indexer(best)
        if (rows >= 0).all():
            offsets = devices.points[rows] - _middles(devices, {}).points
            return devices.take(rows[[np.nansum(offsets[:, :2] ** 2, axis=1).argmin()]])
        ids = [best[int(rows.argmin())]]
    return Places(ids, np.full((len(ids), 3), np.nan), devices.levels[:1].repeat(len(ids)))


def _with_real_channels(links: pd.DataFrame) -> pd.DataFrame:
    """Links whose channels count from 11, where the table counts them from 0 or 1."""
    if "channel" not in links or not (lowest := links["channel"].min()) < FIRST_CHANNEL:
        return links
    real = links["channel"] + FIRST_CHANNEL - min(lowest, 1)
    if real.max() >= FIRST_CHANNEL + BANDS:
        raise InputError("the links' channels must be from 11 to 26, or else from 1 to 16")
    return links.assign(channel=real)


def _require_linked(devices: Places, gateways: Places, links: pd.DataFrame) -> None:
    if not (links["source"].isin(devices.ids) & links["target"].isin(gateways.ids)).any():
        raise InputError(
            f"the links have no row from a sensor to a gateway ({listed(gateways.ids)}); "
            "source and target must be their ids"
        )
