"""The engine's state as named arrays and JSON, and back."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from motewise._runtime.arrays import Array
from motewise.sensing.fusion.belief import Belief, Forecast, Wildness
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.faults import Repeats
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.learning import Track
from motewise.sensing.fusion.ledger import Ledger
from motewise.sensing.fusion.model import Model, Scale
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.signs import Signs
from motewise.sensing.fusion.snapshot import Kernels

_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        Belief, CenterSettings, Engine, Forecast, Kernels, Ledger, Model, Patch, Repeats, Scale,
        Signs, Track, Wildness,
    )
}  # fmt: skip


def pack(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` in JSON's terms. Its arrays are moved to `arrays`."""
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, CenterSettings):
        parts = value.model_dump()
    elif is_dataclass(value):
        parts = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
    elif hasattr(value, "_asdict"):
        parts = value._asdict()
    elif isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        return {"rows": pack(np.array(value), arrays)}
    elif isinstance(value, tuple):
        return [pack(item, arrays) for item in value]
    else:
        return value.item() if isinstance(value, np.generic) else value
    packed = {name: pack(part, arrays) for name, part in parts.items()}
    return {"record": type(value).__name__, "parts": packed}


def unpack(packed: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `pack`. It builds nothing but the engine's own records."""
    if isinstance(packed, list):
        return tuple(unpack(item, arrays) for item in packed)
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return arrays[packed["array"]]
    if "rows" in packed:
        return tuple(unpack(packed["rows"], arrays))
    parts = {name: unpack(part, arrays) for name, part in packed["parts"].items()}
    return _RECORDS[packed["record"]](**parts)
