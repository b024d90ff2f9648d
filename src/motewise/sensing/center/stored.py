"""The file of a saved fusion center. Its keys are spelt out here, and never follow a rename."""

from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError
from motewise.files.archive import load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.sensing.alerts.rule import AlertState
from motewise.sensing.center.series import Series
from motewise.sensing.center.version_1 import upgrade
from motewise.sensing.fusion.adaptation import Adaptation, Habits
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.faults.outliers import Outliers
from motewise.sensing.fusion.faults.stuck import Repeats
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.kalman import Gaussian, Prediction
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.model import Model, Origin, Scale
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.silence.state import Silence
from motewise.sensing.fusion.silence.stored import pack, unpack
from motewise.sensing.fusion.spatial.kriging import Kernels
from motewise.sensing.fusion.tracking import Track
from motewise.sensing.fusion.trend import Trend
from motewise.sensing.quantities import Quantity

_KIND, _VERSION = "fusion center", 2

_WALLS = ("x1", "y1", "x2", "y2", "floor")

_KEYS: dict[Any, str] = {
    Adaptation: "volatility persistence width corrections habits",
    AlertState: "active calm_rounds",
    Engine: "settings layout bounds patches ledger repeats ranges received history recent time "
    "rounds next_fit stale tracks correlation kernels kernel_readings silence",
    Gaussian: "mean covariance",
    Habits: "volatility signs runs bias",
    Kernels: "weight frame smooth nugget curvature sill base span",
    Layout: "positions floors",
    Ledger: "waits misses pace coded recheck offered sent blank",
    Model: "scale layout rounds curvature frequencies cycle rates layers mean_variance horizons "
    "origin",
    Origin: "level scatter deviation",
    Outliers: "offset trust streak recheck changes age reading",
    Patch: "sensors core",
    Prediction: "state readings cross",
    Quantity: "name unit low high",
    Ranges: "least ties moments",
    Repeats: "last length evidence rate repeats changes",
    Scale: "base span step",
    Series: "quantity engine limits alerts true_history",
    Track: "model prediction adaptation outliers trend idle",
    Trend: "level swing",
}
"""Each record's keys in the file, in the order of its fields."""

_RECORDS: dict[str, Any] = {
    "adaptation": Adaptation, "alerts": AlertState, "engine": Engine, "habits": Habits,
    "kernels": Kernels, "layout": Layout, "ledger": Ledger, "model": Model, "outliers": Outliers,
    "patches": Patch, "prediction": Prediction, "quantity": Quantity, "ranges": Ranges,
    "readings": Gaussian, "repeats": Repeats, "scale": Scale, "state": Gaussian, "tracks": Track,
    "trend": Trend, "origin": Origin,
}  # fmt: skip
"""The record that a key holds, where it holds one or a list of them."""


class Saved(NamedTuple):
    """All that a center holds."""

    sensors: pd.DataFrame
    walls: pd.DataFrame | None
    costs: Floats
    pollable: Bools
    time: pd.Timestamp | None
    series: dict[str, Series]


def save_center(path: PathLike, saved: Saved) -> None:
    sensors, walls, costs, pollable, time, series = saved
    facts = {
        "sensors": _columns(sensors),
        "walls": None if walls is None else _columns(walls.filter(_WALLS)),
        "costs": costs,
        "pollable": pollable,
        "time": time and [time.isoformat(), getattr(time.tz, "key", None)],
        "quantities": _plain(tuple(series.values())),
    }
    save_archive(path, _KIND, _VERSION, facts, {})


def load_center(path: PathLike) -> Saved:
    """What `save_center` wrote, in this version or an earlier one."""
    facts, _ = load_archive(path, _KIND, _VERSION, {1: upgrade})
    try:
        series = {one.quantity.name: one for one in _built(Series, facts["quantities"])}
        for engine in (one.engine for one in series.values()):
            engine.settings, engine.recent = CenterSettings(**engine.settings), tuple(engine.recent)
            engine.silence = unpack(engine.silence)
        time = facts["time"] and pd.Timestamp(facts["time"][0], tz=facts["time"][1])
        sensors, walls = _frame(facts["sensors"]), facts["walls"] and _frame(facts["walls"])
        return Saved(sensors, walls, facts["costs"], facts["pollable"], time, series)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is a damaged {_KIND}") from None


def _columns(table: pd.DataFrame) -> dict[Any, Any]:
    cells = table.astype(object).where(table.notna(), None)
    return {name: [str(table[name].dtype), cells[name].tolist()] for name in table}


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(c, dtype=kind) for name, (kind, c) in columns.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, Silence):
        return pack(value)
    if keys := _KEYS.get(type(value)):
        names = [f.name for f in fields(value) if f.init] if is_dataclass(value) else value._fields
        return {k: _plain(getattr(value, n)) for k, n in zip(keys.split(), names, strict=True)}
    if isinstance(value, tuple):
        is_rows = value and isinstance(value[0], np.ndarray)
        return np.array(value) if is_rows else list(map(_plain, value))
    return value.model_dump() if isinstance(value, CenterSettings) else value


def _built(record: Any, plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(_built(record, item) for item in plain)
    if record is None or not isinstance(plain, dict):
        return plain
    return record(*(_built(_RECORDS.get(key), plain[key]) for key in _KEYS[record].split()))
