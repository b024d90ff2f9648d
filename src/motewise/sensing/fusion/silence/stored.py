"""The state of `Silence` under the keys that a saved center has for it."""

from typing import Any

from motewise.sensing.fusion.silence.censored import Belief
from motewise.sensing.fusion.silence.devices import Devices, Memory
from motewise.sensing.fusion.silence.dynamics import Dynamics
from motewise.sensing.fusion.silence.features import Trail
from motewise.sensing.fusion.silence.habits import Habits
from motewise.sensing.fusion.silence.learning import Learnt
from motewise.sensing.fusion.silence.predictor import Predictor
from motewise.sensing.fusion.silence.state import Silence

_RECORDS: dict[str, tuple[Any, str]] = {
    "silence": (Silence, "devices memory forecasts time learnt trail needless"),
    "devices": (Devices, "deadband heartbeat predictor"),
    "predictor": (Predictor, "unit step origin period cycle limits hidden output"),
    "memory": (Memory, "value time forecast latest means"),
    "learnt": (Learnt, "groups home step frequencies dynamics weights resolution rounds"),
    "dynamics": (Dynamics, "scale level reach gains cycle noise habits"),
    "habits": (Habits, "quantiles likeness by_level by_move"),
    "trail": (Trail, "belief jumps ages activity since middle"),
    "belief": (Belief, "mean covariance volatility"),
}
"""The record that each key holds, and that record's keys in the order of its fields."""


def pack(value: Any, key: str = "silence") -> Any:
    """A `Silence`, or the part of one under `key`, as JSON values and arrays."""
    if value is None or key not in _RECORDS:
        return value
    return {k: pack(part, k) for k, part in zip(_RECORDS[key][1].split(), value, strict=True)}


def unpack(value: Any, key: str = "silence") -> Any:
    """The inverse of `pack`."""
    if value is None or key not in _RECORDS:
        return tuple(value) if isinstance(value, list) else value
    record, keys = _RECORDS[key]
    return record(*(unpack(value[k], k) for k in keys.split()))
