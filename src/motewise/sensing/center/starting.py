"""From a caller's tables to a center's first state."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.limits import MAX_FUSED_SENSORS, require_at_most
from motewise.files.options import ReadOptions
from motewise.files.readings import read_network
from motewise.files.sensors import read_sensors
from motewise.files.source import Readings, Source
from motewise.sensing.alerts.limits import limits_of, require_clear_limits
from motewise.sensing.alerts.rule import AlertState
from motewise.sensing.center.building import Building
from motewise.sensing.center.reporting import devices_of, history_of
from motewise.sensing.center.series import Series
from motewise.sensing.fusion.rounds import start_engine
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.quantities import UNNAMED, Bounds, quantity_of
from motewise.sensing.times import seconds

MAX_QUANTITIES = 64
_MOSTLY = 0.5
_DESCRIPTION = ("id", "x", "y", "lon", "lat", "z", "floor", "zone")


def read_inputs(
    sensors: Source | None,
    history: Readings | None,
    quantities: Iterable[str] | Mapping[str, str] | None,
    read: ReadOptions | None,
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The sensors table, and each quantity's past. The frames share their times, if any."""
    if _is_empty(history):
        if sensors is None:
            raise InputError("a center needs sensors, a history of their readings, or both")
        table = read_sensors(sensors, read)
        past = {UNNAMED: pd.DataFrame(np.empty((0, len(table))), pd.DatetimeIndex([]))}
    else:
        assert history is not None
        table, past = read_network(sensors, history, read)
    if quantities is not None:
        past = _named(past, quantities)
    require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
    require_at_most(len(past), MAX_QUANTITIES, "quantities")
    return table, past


def described(sensors: pd.DataFrame) -> pd.DataFrame:
    """The columns that say which sensor is which, and where it stands."""
    return sensors[[name for name in _DESCRIPTION if name in sensors]]


def start_series(
    settings: CenterSettings,
    building: Building,
    sensors: pd.DataFrame,
    past: dict[str, pd.DataFrame],
    bounds: Bounds | None,
    read: ReadOptions | None,
) -> dict[str, Series]:
    """A fitted engine for each quantity."""
    picked = bool(read and read.quantity)
    require_clear_limits(sensors, past)
    if isinstance(bounds, Mapping) and not picked and (strangers := set(bounds) - set(past)):
        raise InputError("bounds: " + unknown("quantity", str(strangers.pop()), past))
    if len(past) > 1 and not (bounds is None or isinstance(bounds, Mapping)):
        raise InputError(f"bounds does not say which of {listed(past)} it is for; give it by name")
    known = [(quantity_of(frame, bounds), limits_of(sensors, name)) for name, frame in past.items()]
    started: dict[str, Series] = {}
    engine = None
    for (name, frame), (quantity, limits) in zip(past.items(), known, strict=True):
        times = seconds(frame.index)
        devices = devices_of(sensors, name, past)
        readings, logged = history_of(frame, times, devices)
        engine = start_engine(
            settings, building.in_space(), times, readings,
            floors=building.rooms, bounds=(quantity.low, quantity.high), like=engine,
        )  # fmt: skip
        alerts, is_true = AlertState.none(len(sensors)), bool(logged.mean() < _MOSTLY)
        started[name] = Series(quantity, engine, np.array(limits), alerts, is_true)
        started[name].set_devices(devices)
    return started


def _is_empty(history: Any) -> bool:
    if isinstance(history, Mapping):
        return all(map(_is_empty, history.values()))
    return history is None or (isinstance(history, pd.DataFrame) and history.empty)


def _named(
    past: dict[str, pd.DataFrame], quantities: Iterable[str] | Mapping[str, str]
) -> dict[str, pd.DataFrame]:
    """A frame for each stated quantity, which is blank if the history lacks it."""
    names = [quantities] if isinstance(quantities, str) else list(quantities)
    if not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"quantities is {quantities!r}; give their names, or their units by name")
    first = next(iter(past.values()))
    if list(past) == [UNNAMED] and len(names) == 1:
        past = {names[0]: first}
    if len(first) and past.keys().isdisjoint(names):
        raise InputError(f"the history has {listed(past)}, and none of {listed(names)}")
    blank, frames = pd.DataFrame(np.nan, first.index, first.columns), {}
    for name in names:
        frames[name] = frame = past.get(name, blank).copy(deep=False)
        unit = quantities[name] if isinstance(quantities, Mapping) else ""
        frame.attrs = {**frame.attrs, "quantity": name, "unit": unit or frame.attrs.get("unit", "")}
    return frames
