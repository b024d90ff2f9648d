"""A study's tables, read once, and what the inputs leave to be guessed."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.network import read_gateways, read_links, read_walls
from motewise.files.readings import Quantities, read_network
from motewise.files.sensors import read_hazards, read_sensors
from motewise.plant.building import built_in_building
from motewise.sensing.limits.table import require_clear_limits, with_limits
from motewise.study.scenario import Scenario


@dataclass(frozen=True)
class Inputs:
    """The sensors table holds the limits. The readings keep their error codes, for the audit."""

    sensors: pd.DataFrame
    readings: Quantities
    radio_tables: dict[str, Any]
    """`gateways`, `links` and `walls`, each a frame or None."""
    hazards: pd.DataFrame | None
    built_in: bool

    @property
    def placed(self) -> bool:
        """Whether there are several sensors, and each has a position."""
        return "x" in self.sensors and self.sensors["x"].count() == len(self.sensors) > 1

    @property
    def round_seconds(self) -> float:
        """The usual time between rounds of readings."""
        times = next(iter(self.readings.values())).index.to_series()
        return float(times.diff().median().total_seconds())


def load_inputs(scenario: Scenario) -> Inputs:
    """Read every table, so that bad input is refused before any slow work."""
    tables, read = dict(scenario.tables), scenario.read
    if built_in := tables["sensors"] is None and tables["readings"] is None:
        if any(tables[name] is not None for name in ("gateways", "links", "walls")):
            raise InputError("gateways, links and walls belong to a network; give its sensors too")
        tables |= built_in_building(scenario.settings.seed)._asdict()
    readings: Quantities = {}
    if tables["readings"] is None:
        sensors = read_sensors(tables["sensors"], read)
    else:
        sensors, readings = read_network(
            tables["sensors"], tables["readings"], read, keep_codes=True
        )
    if len(sensors) < 2 and not readings:
        raise InputError("a study needs readings, or at least 2 sensors")
    sensors = with_limits(sensors, tables["limits"], read)
    if readings:
        require_clear_limits(sensors, readings)
    elif "x" not in sensors and tables["links"] is None:
        raise InputError("a study needs readings, or the sensors' positions, or measured links")

    def optional(name: str, reader: Any, *context: Any) -> Any:
        return None if tables[name] is None else reader(tables[name], *context, read)

    radio_tables = {
        "gateways": optional("gateways", read_gateways, sensors),
        "links": optional("links", read_links),
        "walls": optional("walls", read_walls, sensors),
    }
    hazards = optional("hazards", read_hazards, sensors)
    return Inputs(sensors, readings, radio_tables, hazards, built_in)
