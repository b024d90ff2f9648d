"""From a user's tables to a network, with gateways placed where none are given."""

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
    radio = radio.with_default("802.15.4" if described and default == "collision" else default)
    has_range = radio.phy.has_range
    if described and not has_range:
        log.warning("The collision radio has one gateway that hears all, whatever the tables say.")
    sensors = with_floors(sensors)
    floors = floor_levels(sensors, gateways if has_range else None)
    devices = places_of(sensors, floors)
    if not has_range:
        return Network(radio, devices, _middles(devices, {}), floors, sensors=sensors)
    if links is not None:
        links = (
            _with_real_channels(links)
            if radio.phy.slotted
            else links.drop(columns="channel", errors="ignore")
        )
    if gateways is not None:
        choices = [places_of(gateways, floors, devices)]
    elif links is not None:
        choices = [_best_listeners(devices, links)]
    else:  # a few far devices would draw a gateway in the middle away from all the others
        choices = [_middles(devices, floors, median) for median in (False, True)]
    if links is None:
        for ids, points, _ in (devices, *choices):
            if unplaced := np.array(ids)[np.isnan(points[:, :2]).any(axis=1)].tolist():
                raise InputError(
                    f"id {listed(unplaced)} has no position; give positions or measured links"
                )
    elif not (links["source"].isin(devices.ids) & links["target"].isin(choices[0].ids)).any():
        raise InputError(
            f"the links have no row from a sensor to a gateway ({listed(choices[0].ids)}); "
            "source and target must be their ids"
        )
    return max(
        (
            Network(radio, devices, one, floors, walls, links, gateways is None, sensors)
            for one in choices
        ),
        key=lambda network: (
            (network.expected_uplinks.rssi[..., 0] >= radio.phy.sensitivity_dbm).any(axis=1).sum()
        ),
    )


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
    ids = heard.index.drop([*devices.ids, *links["source"].unique()], errors="ignore").tolist()
    if not ids:
        best = heard.index[heard == heard.max()]
        rows = pd.Index(devices.ids).get_indexer(best)
        if rows.min() >= 0:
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
