"""The times at which a history's readings were outside their limits."""

from typing import Any

import numpy as np
import pandas as pd

from motewise.files.readings import Quantities
from motewise.sensing.alerts.limits import limits_of

_COLUMNS = ["id", "quantity", "unit", "limit", "worst", "start", "end", "ongoing", "rounds"]


def find_excursions(sensors: pd.DataFrame, readings: Quantities) -> pd.DataFrame:
    """A row for each sensor and limit that it crossed, with those still outside first.

    `start` and `end` are those of the latest excursion. `worst` and `rounds` cover them all.
    """
    rows = []
    for name, frame in readings.items():
        for sign, limits in zip((-1, 1), limits_of(sensors, name), strict=True):
            crossed = (sign * (frame.to_numpy() - limits) > 0).any(axis=0)
            for at in map(int, np.flatnonzero(crossed)):
                facts = _excursion(frame.iloc[:, at].dropna(), limits[at], sign)
                rows.append((frame.columns[at], name, frame.attrs.get("unit", ""), *facts))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"ongoing": bool})
    return table.sort_values(["ongoing", "rounds"], ascending=False, ignore_index=True)


def _excursion(series: "pd.Series[float]", limit: float, sign: int) -> tuple[Any, ...]:
    excess = sign * (series.to_numpy() - limit)
    outside = np.flatnonzero(excess > 0)
    first = outside[np.diff(outside, prepend=-2) > 1][-1]
    start, end = series.index[[first, outside[-1]]]
    return limit, series.iloc[int(excess.argmax())], start, end, excess[-1] > 0, len(outside)
