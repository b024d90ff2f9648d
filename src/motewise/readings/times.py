"""Times as numbers for the engines, and as text for people."""

from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array

DAY = 86_400
"""In seconds."""


def ticks(times: Any) -> Array:
    """Microseconds since 1970, of a `DatetimeIndex` or of NumPy times."""
    return np.asarray(times, "M8[us]").view(np.int64)


def seconds(times: Any) -> Any:
    """The same in seconds."""
    return ticks(times) / 1e6


def ascends(numbers: Array, strictly: bool = False) -> bool:
    """Whether numbers are in order."""
    return bool((np.greater if strictly else np.greater_equal)(numbers[1:], numbers[:-1]).all())


def distinct(times: pd.DatetimeIndex) -> tuple[Array, pd.DatetimeIndex]:
    """Each time's position among the sorted, distinct times, and those times."""
    if not (len(times) and ascends(moments := ticks(times))):
        position, ordered = pd.factorize(times, sort=True)
        return position, pd.DatetimeIndex(ordered)
    first = np.flatnonzero(np.append(True, moments[1:] != moments[:-1]))
    lengths = np.diff(first, append=len(times))
    return np.arange(len(first), dtype=np.int32).repeat(lengths), times[first]


def moment(time: pd.Timestamp) -> str:
    """A time to the minute, or to the second if it has any, with its zone if it has one."""
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00") + f" {time:%Z}".rstrip()
