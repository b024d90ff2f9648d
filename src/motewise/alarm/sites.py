"""From a user's tables to the site that the alarm engine works on."""

import pandas as pd

from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.sensors import read_hazards
from motewise.files.source import Source
from motewise.network.site import Epicentres, Site, hazard_points, layout_site


def load_hazards(
    hazards: Source | None, sensors: pd.DataFrame | None, read: ReadOptions | None
) -> Epicentres | None:
    """The hazard points of a table, if there is one."""
    if hazards is None:
        return None
    table = read_hazards(hazards, sensors, read)
    columns = table[["x", "y", "weight", "radius"]].to_numpy(float)
    return hazard_points(columns[:, :2], columns[:, 2], columns[:, 3])


def load_site(
    sensors: pd.DataFrame, reach: float | None, hazards: Source | None, read: ReadOptions | None
) -> Site:
    """The site of a frame from `read_sensors`. It says so if it had to choose the reach."""
    positions = sensors[["x", "y"]].to_numpy(float)
    site = layout_site(positions, reach, load_hazards(hazards, sensors, read))
    if hazards is None and not site.epicentres.half_sizes.any():
        log.warning(
            "The devices stand at one spot, so every alarm is taken to start there and none goes "
            "undetected. Say where alarms start with --hazards."
        )
    if reach is None:
        log.info(
            f"No reach was given, so it is {site.reach:g} m, which wakes about as many devices "
            "as in the paper. Set yours with --reach."
        )
    return site
