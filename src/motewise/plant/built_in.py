"""A simulated production hall, for trying Motewise without files."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise.streams import generator

_HALL = np.array([48.0, 30.0])
_COLUMNS, _ROWS = 10, 6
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
    cells = np.mgrid[:_COLUMNS, :_ROWS].reshape(2, -1).T
    jitter = generator(seed, "built-in layout").uniform(0.15, 0.85, cells.shape)
    x, y = ((cells + jitter) * _HALL / (_COLUMNS, _ROWS)).round(1).T
    sensors = pd.DataFrame(
        {"id": [f"T{number + 1:02}" for number in range(len(x))], "x": x, "y": y}
    )
    return Plant(sensors, simulate_readings(sensors, seed=seed))


def simulate_readings(
    sensors: pd.DataFrame, rounds: int = 672, step: str = "15min", seed: int = 0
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

    drift = partial(wander, rng, rounds, step_hours)

    def footprints(centres: Floats, widths: Floats | float) -> Floats:
        """(centres, sensors): how much of each source a sensor feels."""
        distances = np.linalg.norm(positions[:, None] - centres, axis=2)
        return np.asarray(np.exp(-0.5 * (distances / widths) ** 2).T)

    daylight = np.sin(2 * np.pi * (hours[:, None] - 8) / 24)
    weather = 19 + 1.5 * daylight + 0.8 * drift(1, 25)
    sun = np.maximum(daylight, 0) * (2 + 0.6 * drift(1, 8)) * np.exp(-positions[:, 1] / 6)
    on_shift = (hours[:, None] - rng.uniform(5, 9, len(_MACHINES))) % 24 < 14
    load = np.clip(0.15 + 0.6 * on_shift + 0.3 * drift(len(_MACHINES), 4), 0, 1.2)
    warmth = smoothed(load * _MACHINES[:, 2], np.exp(-step_hours / 0.7))
    heat = warmth @ footprints(_MACHINES[:, :2], _MACHINES[:, 3])
    draughts = 0.25 * drift(30, 2) @ footprints(rng.random((30, 2)) * _HALL, 4.0)
    own = rng.normal(0, 0.15, len(positions)) + rng.normal(0, 0.05, heat.shape)
    field = weather + sun + heat + draughts + own
    return pd.DataFrame(field.round(2), times, pd.Index(sensors["id"], name="id"))


def wander(
    rng: np.random.Generator, rounds: int, step_hours: float, series: int, memory_hours: float
) -> Floats:
    """(rounds, series): noise of unit variance that forgets at this pace."""
    kept = np.exp(-step_hours / memory_hours)
    shocks = rng.standard_normal((rounds, series))
    shocks[1:] *= np.sqrt((1 + kept) / (1 - kept))
    return smoothed(shocks, kept)


def smoothed(series: Array, kept: float) -> Floats:
    """Each column through a first-order lag that keeps this share of its value each round."""
    return pd.DataFrame(series).ewm(alpha=1 - kept, adjust=False).mean().to_numpy()
