"""A scheme's state after some alarms, as named arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise.alarm.contract import Scheme
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import Layout

State = TypeVar("State")


@dataclass(frozen=True)
class TrainedScheme:
    """A scheme as the first run left it, with all that it takes to go on or to export it.

    >>> from motewise import compare_alarms
    >>> compare_alarms(schemes="mab", alarms=100, runs=1).trained["mab"].alarms_seen
    100
    """

    name: str
    state: Scheme
    ids: tuple[str, ...]
    settings: AlarmSettings
    layout: Layout
    alarms_seen: int
    plug_ins: tuple[str, ...] = ()
    """Which of `receiver` and `traffic` were a user's own, and so are not in a file."""


def flatten(state: Any, prefix: str) -> dict[str, Array]:
    """The arrays and numbers of a (nested) `NamedTuple`, by dotted names."""
    if hasattr(state, "_fields"):
        parts = (flatten(value, f"{prefix}.{name}") for name, value in state._asdict().items())
        return {name: array for part in parts for name, array in part.items()}
    array = np.asarray(state)
    if array.dtype.kind not in "biufc":
        raise InputError("only a scheme that is a NamedTuple of arrays and numbers can be saved")
    return {prefix: array}


def rebuild(kind: type[State], arrays: Mapping[str, Array], prefix: str) -> State:
    """The `NamedTuple` that `flatten` took apart."""
    values = {}
    for name, hint in get_type_hints(kind).items():
        key = f"{prefix}.{name}"
        if name in getattr(kind, "_field_defaults", ()) and not _holds(arrays, key):
            continue  # a field that is younger than the file
        if hasattr(hint, "_fields"):
            values[name] = rebuild(hint, arrays, key)
        else:
            values[name] = arrays[key].copy() if arrays[key].ndim else arrays[key].item()
    return kind(**values)


def _holds(arrays: Mapping[str, Array], key: str) -> bool:
    return any(f"{name}.".startswith(f"{key}.") for name in arrays)
