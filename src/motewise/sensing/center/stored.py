"""The file of a saved fusion center. Its keys are spelt out here, and never follow a rename."""

from functools import cache
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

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
from motewise.sensing.fusion.silence import habits
from motewise.sensing.fusion.silence.censored import Belief
from motewise.sensing.fusion.silence.devices import Devices, Memory
from motewise.sensing.fusion.silence.dynamics import Dynamics
from motewise.sensing.fusion.silence.features import Trail
from motewise.sensing.fusion.silence.learning import Learnt
from motewise.sensing.fusion.silence.predictor import Predictor
from motewise.sensing.fusion.silence.state import Silence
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
    # Of the sensors that report on change:
    Belief: "mean covariance volatility",
    Devices: "deadband heartbeat predictor",
    Dynamics: "scale level reach gains cycle noise habits",
    habits.Habits: "quantiles likeness by_level by_move",
    Learnt: "groups home step frequencies dynamics weights resolution rounds",
    Memory: "value time forecast latest means",
    Predictor: "unit step origin period cycle limits hidden output",
    Silence: "devices memory forecasts time learnt trail needless",
    Trail: "belief jumps ages activity since middle",
}
"""Each record's keys in the file, in the order of its fields."""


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
        series = {one.quantity.name: one for one in _built(tuple[Series, ...], facts["quantities"])}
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


@cache
def _fields(record: type) -> list[tuple[str, str, Any]]:
    """The key, name and type of each field that is stored. Caches come after them."""
    pairs = zip(_KEYS[record].split(), get_type_hints(record).items(), strict=False)
    return [(key, name, kind) for key, (name, kind) in pairs]


def _plain(value: Any) -> Any:
    record: type = type(value)
    if record in _KEYS:
        return {key: _plain(getattr(value, name)) for key, name, _ in _fields(record)}
    if isinstance(value, tuple):
        is_rows = value and isinstance(value[0], np.ndarray) and value[0].ndim == 1
        return np.array(value) if is_rows else list(map(_plain, value))
    return value.model_dump() if isinstance(value, CenterSettings) else value


def _built(kind: Any, plain: Any) -> Any:
    """The inverse of `_plain`, for a value of this type."""
    if get_origin(kind) is tuple:
        return tuple(_built(get_args(kind)[0], item) for item in plain)
    if not isinstance(plain, dict):
        return plain
    if kind is CenterSettings:
        return CenterSettings(**plain)
    record = (*get_args(kind), kind)[0]  # an optional record's type is a union
    return record(*(_built(own, plain[key]) for key, _, own in _fields(record)))
