"""A simulated building with two floors, three quantities and a few faults, for the study."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise.files.readings import read_readings
from motewise.plant.built_in import simulate_readings, smoothed, wander
from motewise.streams import generator

_FLOOR = np.array([48.0, 30.0])
_COLUMNS, _ROWS = 6, 4
_ROUNDS, _STEP_HOURS = 672, 0.25
_COLD_STORE = (40.0, 15.0)  # it fills the ground floor east and south of this corner
_COLD_CELSIUS, _COLD_LIMIT, _CO2_LIMIT, _OUTDOOR_CO2 = 4.0, 8.0, 1500.0, 420.0
_COLD_HUMIDITY = 84.0
_UNITS = {"temperature": "°C", "humidity": "%", "co2": "ppm"}


class Building(NamedTuple):
    """A building's tables, as the readers return them."""

    sensors: pd.DataFrame
    readings: pd.DataFrame
    walls: pd.DataFrame


def built_in_building(seed: int = 0) -> Building:
    """48 simulated sensors of temperature, humidity and CO2, read every 15 minutes for a week.

    The ground floor is a hall with a cold store, and the floor above has offices. The cold store's
    cooling fails on the last day. One thermometer drifts, another sends an error code, and one
    humidity sensor sticks.

    >>> import motewise
    >>> sensors, readings, walls = motewise.built_in_building()
    >>> readings["co2"].shape
    (672, 48)
    """
    rng = generator(seed, "built-in building")
    sensors = _sensors(rng)
    floors = [floor for _, floor in sensors.groupby("floor")]
    hall, above = (simulate_readings(floor, _ROUNDS, seed=seed) for floor in floors)
    drift = partial(wander, rng, _ROUNDS, _STEP_HOURS, len(sensors))
    hours = np.arange(_ROUNDS)[:, None] * _STEP_HOURS

    working = (abs(hours % 24 - 12.5 - rng.uniform(-1, 1, len(sensors))) < 4.5) & (hours < 120)
    crowd = np.where(sensors["zone"] == "offices", rng.uniform(0.5, 1, len(sensors)), 0.15)
    people = smoothed(working * crowd * np.clip(1 + 0.35 * drift(2), 0, None), 0.8)
    co2 = _OUTDOOR_CO2 + 620 * people + 8 * drift(6) + rng.normal(0, 4, people.shape)

    # The offices are heated to a set point, and feel a little of the hall below.
    celsius = np.hstack([hall, 16 + 0.25 * above]) + 1.5 * people
    cold = (sensors["zone"] == "cold store").to_numpy()
    failed = smoothed(1.0 * (hours > 152), 0.94)
    cycling = 0.3 * np.sin(2 * np.pi * hours / 3) + 0.1 * drift(3)[:, cold]
    celsius[:, cold] = _COLD_CELSIUS + cycling + 9 * failed
    dew_point = 9 + 1.5 * wander(rng, _ROUNDS, _STEP_HOURS, 1, 30) + people + 0.2 * drift(5)
    humidity = 100 * _vapour(dew_point) / _vapour(celsius) + rng.normal(0, 0.15, people.shape)
    humidity[:, cold] = _COLD_HUMIDITY - 5 * cycling + 0.3 * drift(2)[:, cold]

    celsius[:, 9] += np.clip(hours[:, 0] - 72, 0, None) / 96 * 3.5
    celsius[rng.choice(_ROUNDS, 12, replace=False), 30] = -127
    humidity[400:, 38] = humidity[400, 38]
    frames = {}
    for name, values in zip(
        _UNITS, (celsius.round(2), humidity.round(1), co2.round()), strict=True
    ):
        frames[name] = pd.DataFrame(values, hall.index, sensors["id"] + f" ({_UNITS[name]})")
    x, y = _COLD_STORE
    walls = pd.DataFrame({"x1": x, "y1": y, "x2": [x, _FLOOR[0]], "y2": [0, y], "floor": "0"})
    return Building(sensors, read_readings(frames), walls)


def _sensors(rng: np.random.Generator) -> pd.DataFrame:
    cells = np.tile(np.mgrid[:_COLUMNS, :_ROWS].reshape(2, -1).T, (2, 1))
    x, y = ((cells + rng.uniform(0.2, 0.8, cells.shape)) * _FLOOR / (_COLUMNS, _ROWS)).round(1).T
    floor, number = np.divmod(np.arange(len(cells)), _COLUMNS * _ROWS)
    cold = (floor == 0) & (x > _COLD_STORE[0]) & (y < _COLD_STORE[1])
    return pd.DataFrame(
        {
            "id": [f"S{level}{at + 1:02}" for level, at in zip(floor, number, strict=True)],
            "x": x,
            "y": y,
            "floor": floor.astype(str),
            "zone": np.select([cold, floor == 0], ["cold store", "hall"], "offices"),
            "alert_high_temperature": np.where(cold, _COLD_LIMIT, np.nan),
            "alert_high_co2": _CO2_LIMIT,
        }
    )


def _vapour(celsius: Floats) -> Floats:
    """Saturation vapour pressure, up to a factor, by the Magnus formula."""
    return np.asarray(np.exp(17.62 * celsius / (243.12 + celsius)))
