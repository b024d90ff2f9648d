"""From a user's tables to the site that alarms see, and the network that carries them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.alarm.contract import find_class
from motewise.files.network import read_gateways, read_links, read_walls
from motewise.files.options import ReadOptions
from motewise.files.sensors import read_hazards, require_positions
from motewise.files.source import Source
from motewise.network.model import Network
from motewise.network.places import floor_levels, places_of, with_floors
from motewise.network.settings import RadioModel, RadioSettings
from motewise.network.site import Epicentres, Site, hazard_points, layout_site, on_floors
from motewise.network.tables import network_from_tables


def load_radios(
    sensors: pd.DataFrame,
    radio: RadioSettings,
    default: RadioModel,
    gateways: Source | None,
    links: Source | None,
    walls: Source | None,
    read: ReadOptions | None,
    receiver: str | type | None = None,
) -> Network:
    """The network of a frame from `read_sensors`. With measured links it needs no positions."""
    network = network_from_tables(
        sensors,
        radio,
        default,
        None if gateways is None else read_gateways(gateways, sensors, read),
        None if links is None else read_links(links, read),
        None if walls is None else read_walls(walls, sensors, read),
    )
    if network.gateways_guessed:
        middle = "in the middle of " + ("each floor" if len(network.floors) > 1 else "the site")
        where = middle if links is None else f"at {listed(network.gateways.ids)}"
        log.info(f"No gateways were given, so one is taken to stand {where}.")
    return replace(network, receiver=find_class(receiver, "receiver")) if receiver else network


def load_hazards(
    hazards: Source | None,
    sensors: pd.DataFrame | None,
    read: ReadOptions | None,
    site: Site | None = None,
) -> Epicentres | None:
    """The hazard points of a table, if there is one, on the floors of the sensors' `site`."""
    if hazards is None:
        return None
    count, (points, floors) = len(_floors(sensors)[1]), _hazards(hazards, sensors, read)
    return on_floors(points, floors, count or 1, site.floor_pitch) if site else points


def _floors(sensors: pd.DataFrame | None) -> tuple[Ints | None, list[str]]:
    """Each sensor's floor, counted from 0, and the floors' names."""
    if sensors is None:
        return None, []
    names = floor_levels(sensors := with_floors(sensors))
    return np.searchsorted(list(names), places_of(sensors, names).levels), list(names.values())


def _hazards(
    hazards: Source, sensors: pd.DataFrame | None, read: ReadOptions | None
) -> tuple[Epicentres, Ints | None]:
    """The points, and the floor of each, or -1 for all floors."""
    table, names = read_hazards(hazards, sensors, read).query("weight > 0"), _floors(sensors)[1]
    columns = table[["x", "y", "weight", "radius"]].to_numpy(float)
    points = hazard_points(columns[:, :2], *columns.T[2:])
    if not names or "floor" not in table:
        return points, None
    named = table["floor"].astype("string").str.removesuffix(".0").replace({"": pd.NA})
    floors = pd.Index(names).get_indexer(pd.Index(named))
    if len(strangers := named[named.notna() & (floors < 0)].unique()):
        raise InputError(f"the hazards name floor {listed(strangers)}, on which no sensor stands")
    return points, floors


def load_site(
    sensors: pd.DataFrame, reach: float | None, hazards: Source | None, read: ReadOptions | None
) -> Site:
    """The site of a frame from `read_sensors`. It says so if it had to choose the reach."""
    require_positions(sensors, "simulating alarms")
    points, floors = (None, None) if hazards is None else _hazards(hazards, sensors, read)
    positions = sensors[["x", "y"]].to_numpy(float)
    site = layout_site(positions, reach, points, _floors(sensors)[0], floors)
    if hazards is None and not site.epicentres.half_sizes.any():
        log.warning(
            "The devices stand at one spot, so every alarm is taken to start there and none goes "
            "undetected. Give hazards to say where alarms start."
        )
    if reach is None:
        log.info(
            f"No reach was given, so it is {site.reach:g} m, which wakes about as many devices "
            "as in the paper. Set reach if you know it."
        )
    return site
