"""The file of a saved fusion center. Its keys are spelt out here, and never follow a rename."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.archive import load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.sensing.center.version_1 import upgrade
from motewise.sensing.fusion.adaptation import Adaptation
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.faults.outliers import Outliers
from motewise.sensing.fusion.faults.stuck import Repeats
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.kalman import Gaussian, Prediction
from motewise.sensing.fusion.kriging import Kernels
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.model import Model, Scale
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.silence.state import Silence
from motewise.sensing.fusion.silence.stored import pack, unpack
from motewise.sensing.fusion.tracking import Track

_KIND, _VERSION = "fusion center", 2

_KEYS: dict[Any, str] = {
    Adaptation: "volatility sensor_volatility corrections residuals persistence width "
    "runs errors idle",
    Engine: "settings layout bounds patches costs pollable ledger repeats ranges received history "
    "recent time rounds next_fit stale tracks correlation kernels kernel_readings silence",
    Gaussian: "mean covariance",
    Kernels: "weight frame smooth nugget curvature sill base span",
    Layout: "positions floors",
    Ledger: "waits misses pace coded recheck offered sent blank",
    Model: "scale layout rounds curvature frequencies cycle rates layers mean_variance horizons",
    Outliers: "offset trust streak recheck changes age",
    Patch: "sensors core",
    Prediction: "state readings cross",
    Ranges: "least ties moments",
    Repeats: "last length evidence rate repeats changes",
    Scale: "base span step",
    Track: "model prediction adaptation outliers slow",
}
"""Each record's keys in the file, in the order of its fields."""

_RECORDS: dict[str, Any] = {
    "adaptation": Adaptation, "kernels": Kernels, "ledger": Ledger, "model": Model,
    "outliers": Outliers, "patches": Patch, "prediction": Prediction, "readings": Gaussian,
    "repeats": Repeats, "scale": Scale, "ranges": Ranges, "state": Gaussian, "tracks": Track,
    "layout": Layout,
}  # fmt: skip
"""The record that a key holds, where it holds one or a list of them."""


def save_center(path: PathLike, state: dict[str, Any]) -> None:
    """Write the `sensors` table, the `time`, and `quantities` that each have an `engine`.

    Further keys, at either level, may hold JSON values and arrays.
    """
    time, table = state["time"], state["sensors"]
    cells = table.astype(object).where(table.notna(), None)
    facts = state | {
        "sensors": {name: [str(table[name].dtype), cells[name].tolist()] for name in table},
        "time": time and [time.isoformat(), getattr(time.tz, "key", None)],
        "quantities": [part | {"engine": _plain(part["engine"])} for part in state["quantities"]],
    }
    save_archive(path, _KIND, _VERSION, facts, {})


def load_center(path: PathLike) -> dict[str, Any]:
    """The state that `save_center` wrote, in this version or an earlier one."""
    state, _ = load_archive(path, _KIND, _VERSION, {1: upgrade})
    try:
        table = {name: pd.Series(c, dtype=kind) for name, (kind, c) in state["sensors"].items()}
        for part in state["quantities"]:
            engine = part["engine"] = _built(Engine, part["engine"])
            engine.settings, engine.recent = CenterSettings(**engine.settings), tuple(engine.recent)
            engine.silence = unpack(engine.silence)
        time = state["time"] and pd.Timestamp(state["time"][0], tz=state["time"][1])
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is a damaged {_KIND}") from None
    return state | {"sensors": pd.DataFrame(table), "time": time}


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
