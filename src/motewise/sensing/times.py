"""Times as numbers for the engines, and as text for people."""

from typing import Any

import numpy as np
import pandas as pd

DAY = 86_400
"""In seconds."""


def seconds(times: Any) -> Any:
    """Seconds since 1970, to the microsecond, of a `DatetimeIndex` or of NumPy times."""
    return np.asarray(times, "M8[us]").view(np.int64) / 1e6


def moment(time: pd.Timestamp) -> str:
    """A time to the minute, or to the second if it has any, with its zone if it has one."""
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00") + f" {time:%Z}".rstrip()
