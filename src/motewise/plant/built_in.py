"""A simulated production hall, and a building of two floors, for trying Motewise without files."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise.streams import generator

_HALL = np.array([48.0, 30.0])
_PLANT_GRID, _BUILDING_GRID = (10, 6), (6, 4)
_ROUNDS, _STEP_HOURS = 672, 0.25
_COLD_STORE = (40.0, 15.0)  # it fills the ground floor east and south of this corner
_COLD_CELSIUS, _COLD_LIMIT, _CO2_LIMIT, _OUTDOOR_CO2 = 4.0, 8.0, 1500.0, 420.0
_COLD_HUMIDITY = 84.0
UNITS = {"temperature": "°C", "humidity": "%", "co2": "ppm"}
"""The building's quantities, with the units that its frame of readings cannot hold."""
# x, y, degrees of heat at full load, and the metres over which it is felt
_MACHINES = np.array([[9, 8, 7, 5], [22, 22, 9, 6], [38, 9, 6, 4.5], [41, 24, 4, 4]])


class Plant(NamedTuple):
    """A network's tables, as the readers return them."""

    sensors: pd.DataFrame
    readings: pd.DataFrame


def built_in_plant(seed: int = 0) -> Plant:
    """60 simulated thermometers in a 48 x 30 m hall, read every 15 minutes for a week.

    >>> import motewise
    >>> sensors, readings = motewise.built_in_plant()
    >>> readings.shape
    (672, 60)
    """
    x, y = _scattered(generator(seed, "built-in layout"), _PLANT_GRID, 1, 0.15)
    sensors = pd.DataFrame(
        {"id": [f"T{number + 1:02}" for number in range(len(x))], "x": x, "y": y}
    )
    return Plant(sensors, simulate_readings(sensors, seed=seed))


def simulate_readings(
    sensors: pd.DataFrame, rounds: int = _ROUNDS, step: str = "15min", seed: int = 0
) -> pd.DataFrame:
    """The built-in hall's temperatures, with the hall stretched over any table of id, x and y.

    The field is the sum of the weather, the sun on one wall, four machines that work in shifts,
    draughts, and each sensor's own offset and noise.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": [0, 9], "y": [0, 4]})
    >>> motewise.simulate_readings(sensors, rounds=96).shape
    (96, 2)
    """
    rng = generator(seed, "built-in plant")
    places = sensors[["x", "y"]].to_numpy(float)
    positions = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9) * _HALL
    times = pd.date_range("2025-03-03", periods=rounds, freq=step, name="time")
    step_hours = pd.Timedelta(step) / pd.Timedelta("1h")
    hours = np.arange(rounds) * step_hours

    drift = partial(_wander, rng, rounds, step_hours)

    def footprints(centres: Floats, widths: Floats | float) -> Floats:
        """(centres, sensors): how much of each source a sensor feels."""
        distances = np.linalg.norm(positions[:, None] - centres, axis=2)
        return np.asarray(np.exp(-0.5 * (distances / widths) ** 2).T)

    daylight = np.sin(2 * np.pi * (hours[:, None] - 8) / 24)
    weather = 19 + 1.5 * daylight + 0.8 * drift(1, 25)
    sun = np.maximum(daylight, 0) * (2 + 0.6 * drift(1, 8)) * np.exp(-positions[:, 1] / 6)
    on_shift = (hours[:, None] - rng.uniform(5, 9, len(_MACHINES))) % 24 < 14
    load = np.clip(0.15 + 0.6 * on_shift + 0.3 * drift(len(_MACHINES), 4), 0, 1.2)
    warmth = _smoothed(load * _MACHINES[:, 2], np.exp(-step_hours / 0.7))
    heat = warmth @ footprints(_MACHINES[:, :2], _MACHINES[:, 3])
    draughts = 0.25 * drift(30, 2) @ footprints(rng.random((30, 2)) * _HALL, 4.0)
    own = rng.normal(0, 0.15, len(positions)) + rng.normal(0, 0.05, heat.shape)
    field = weather + sun + heat + draughts + own
    return pd.DataFrame(field.round(2), times, pd.Index(sensors["id"], name="id"))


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
    hall, above = (simulate_readings(floor, seed=seed) for _, floor in sensors.groupby("floor"))
    drift = partial(_wander, rng, _ROUNDS, _STEP_HOURS, len(sensors))
    hours = np.arange(_ROUNDS)[:, None] * _STEP_HOURS

    working = (abs(hours % 24 - 12.5 - rng.uniform(-1, 1, len(sensors))) < 4.5) & (hours < 120)
    crowd = np.where(sensors["zone"] == "offices", rng.uniform(0.5, 1, len(sensors)), 0.15)
    people = _smoothed(working * crowd * np.clip(1 + 0.35 * drift(2), 0, None), 0.8)
    co2 = _OUTDOOR_CO2 + 620 * people + 8 * drift(6) + rng.normal(0, 4, people.shape)

    # The offices are heated to a set point, and feel a little of the hall below.
    celsius = np.hstack([hall, 16 + 0.25 * above]) + 1.5 * people
    cold = (sensors["zone"] == "cold store").to_numpy()
    failed = _smoothed(1.0 * (hours > 152), 0.94)
    cycling = 0.3 * np.sin(2 * np.pi * hours / 3) + 0.1 * drift(3)[:, cold]
    celsius[:, cold] = _COLD_CELSIUS + cycling + 9 * failed
    dew_point = 9 + 1.5 * _wander(rng, _ROUNDS, _STEP_HOURS, 1, 30) + people + 0.2 * drift(5)
    humidity = 100 * _vapour(dew_point) / _vapour(celsius) + rng.normal(0, 0.15, people.shape)
    humidity[:, cold] = _COLD_HUMIDITY - 5 * cycling + 0.3 * drift(2)[:, cold]

    celsius[:, 9] += np.clip(hours[:, 0] - 72, 0, None) / 96 * 3.5
    celsius[rng.choice(_ROUNDS, 12, replace=False), 30] = -127
    humidity[400:, 38] = humidity[400, 38]
    columns = pd.MultiIndex.from_product([list(UNITS), sensors["id"]], names=["quantity", "id"])
    readings = np.hstack([celsius.round(2), humidity.round(1), co2.round()])
    x, y = _COLD_STORE
    walls = pd.DataFrame({"x1": x, "y1": y, "x2": [x, _HALL[0]], "y2": [0, y], "floor": "0"})
    return Building(sensors, pd.DataFrame(readings, hall.index, columns), walls)


def _sensors(rng: np.random.Generator) -> pd.DataFrame:
    x, y = _scattered(rng, _BUILDING_GRID, 2, 0.2)
    floor, number = np.divmod(np.arange(len(x)), len(x) // 2)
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
    return np.exp(17.62 * celsius / (243.12 + celsius))


def _scattered(
    rng: np.random.Generator, grid: tuple[int, int], floors: int, margin: float
) -> Floats:
    """x and y of a sensor in each cell of a grid on each floor, a `margin` clear of its edges."""
    cells = np.tile(np.indices(grid).reshape(2, -1).T, (floors, 1))
    return (
        np.asarray((cells + rng.uniform(margin, 1 - margin, cells.shape)) * _HALL / grid).round(1).T
    )


def _wander(
    rng: np.random.Generator, rounds: int, step_hours: float, series: int, memory_hours: float
) -> Floats:
    """(rounds, series): noise of unit variance that forgets at this pace."""
    kept = np.exp(-step_hours / memory_hours)
    shocks = rng.standard_normal((rounds, series))
    shocks[1:] *= np.sqrt((1 + kept) / (1 - kept))
    return _smoothed(shocks, kept)


def _smoothed(series: Array, kept: float) -> Floats:
    """Each column through a first-order lag that keeps this share of its value each round."""
    return pd.DataFrame(series).ewm(alpha=1 - kept, adjust=False).mean().to_numpy()
