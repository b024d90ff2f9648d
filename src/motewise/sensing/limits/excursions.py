"""The times at which a history's readings were outside their limits."""

import numpy as np
import pandas as pd

from motewise.readings.rounds import Rounds
from motewise.sensing.limits.table import limits_of
from motewise.sensing.quality.fault import runs

_COLUMNS = ["id", "quantity", "unit", "limit", "worst", "start", "end", "ongoing", "rounds"]


def find_excursions(sensors: pd.DataFrame, quantities: dict[str, Rounds]) -> pd.DataFrame:
    """A row for each sensor and limit that it crossed, with those still outside first.

    An excursion is an unbroken run of readings outside; a gap does not end it. `start` and `end`
    are those of the latest excursion. `worst` and `rounds` cover them all.
    """
    rows = []
    for name, rounds in quantities.items():
        for sign, limits in zip((-1, 1), limits_of(sensors, name), strict=True):
            excess = rounds.like(sign * (rounds.values - limits))
            for at in np.flatnonzero(excess.max() > 0).tolist():
                own = excess.iloc[:, at].dropna()
                start, stop = runs(own.to_numpy() > 0)[-1]
                worst = np.nanmax(sign * rounds.values[:, at]) * sign
                facts = *own.index[[start, stop - 1]], stop == len(own), (own > 0).sum()
                rows.append((own.name, name, rounds.quantity.unit, limits[at], worst, *facts))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"ongoing": bool})
    return table.sort_values(["ongoing", "rounds"], ascending=False, ignore_index=True)
