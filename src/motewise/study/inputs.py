"""A study's tables, read once."""

from typing import Any, NamedTuple

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.network import read_gateways, read_links, read_walls
from motewise.files.readings import read_rounds
from motewise.files.sensors import read_hazards, read_sensors
from motewise.plant.built_in import UNITS, built_in_building
from motewise.readings.quantities import describe
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.sensing.limits.table import require_clear_limits, with_limits
from motewise.study.scenario import Scenario


class Inputs(NamedTuple):
    """The sensors table holds the limits."""

    sensors: pd.DataFrame
    readings: dict[str, Rounds]
    site: dict[str, Any]
    """`gateways`, `links` and `walls`, each a frame or None."""
    hazards: pd.DataFrame | None
    built_in: bool

    @property
    def placed(self) -> bool:
        """Whether there are several sensors, and each has a position."""
        return "x" in self.sensors and self.sensors["x"].count() == len(self.sensors) > 1

    @property
    def times(self) -> pd.DatetimeIndex:
        """Of the rounds of readings."""
        return next(iter(self.readings.values())).times

    @property
    def round_seconds(self) -> float:
        """The usual time between them."""
        return usual_step(seconds(self.times))


def load_inputs(scenario: Scenario) -> Inputs:
    """Read every table, so that bad input is refused before any slow work."""
    tables = {name: table for name, table in scenario.tables.items() if table is not None}
    if built_in := tables.keys().isdisjoint(["sensors", "readings"]):
        if tables.keys() & {"gateways", "links", "walls"}:
            raise InputError("gateways, links and walls belong to a network; give its sensors too")
        tables |= built_in_building(scenario.settings.seed)._asdict()
        frame = tables["readings"]
        tables["readings"] = {
            name: Rounds(frame[name], describe(name, unit)) for name, unit in UNITS.items()
        }
    read = scenario.read
    if "readings" in tables:
        sensors, readings = read_rounds(tables.get("sensors"), tables["readings"], read)
    else:
        sensors, readings = read_sensors(tables["sensors"], read), {}
        if len(sensors) < 2:
            raise InputError("a study needs readings, or at least 2 sensors")
    sensors = with_limits(sensors, tables.get("limits"), read)
    if readings:
        require_clear_limits(sensors, readings)
    elif "x" not in sensors and "links" not in tables:
        raise InputError("a study needs readings, or the sensors' positions, or measured links")

    def optional(name: str, reader: Any, *context: Any) -> Any:
        return reader(tables[name], *context, read) if name in tables else None

    site = {
        "gateways": optional("gateways", read_gateways, sensors),
        "links": optional("links", read_links),
        "walls": optional("walls", read_walls, sensors),
    }
    return Inputs(sensors, readings, site, optional("hazards", read_hazards, sensors), built_in)
