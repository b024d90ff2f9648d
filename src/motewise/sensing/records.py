"""A history made ready for filling or auditing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.limits import MAX_FUSED_SENSORS, require_at_most
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.readings.quantities import Quantity
from motewise.readings.rounds import Rounds
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.quantities import Bounds

MAX_CELLS, _BLOCK = 50_000_000, 1_000_000


def read_past(
    sensors: Source | None, readings: Readings, read: ReadOptions | None, bounds: Bounds | None
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """As `read_rounds`, for a job that needs some readings and holds them all at once."""
    table, quantities = read_rounds(sensors, readings, read, bounds)
    require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
    cells = sum(rounds.frame.size for rounds in quantities.values())
    require_at_most(cells, MAX_CELLS, "rounds x sensors x quantities")
    if not cells:
        raise InputError("the readings are empty")
    for name in bounds if isinstance(bounds, dict) else ():
        if name not in quantities:
            raise InputError(f"bounds: {unknown('quantity', name, quantities)}")
    return table, quantities


def shown_bounds(rounds: Rounds) -> tuple[float, float]:
    """The quantity's range, narrowed to what the readings show."""
    ranges = Ranges.none(rounds.frame.shape[1])
    for block in np.array_split(rounds.values, rounds.values.size // _BLOCK + 1):
        ranges = ranges.after(block)
    return ranges.bounds(rounds.quantity.range)


def least_steps(rounds: Rounds) -> Floats:
    """About the smallest change that each sensor reports: its resolution, or its deadband."""
    moves = (np.abs(np.diff(row[np.isfinite(row)])) for row in rounds.values.T)
    return np.array([np.quantile(m[m > 0], 0.05) if m.any() else 0.0 for m in moves])


# Everything below is going, once its callers use `Rounds`.


@dataclass(frozen=True)
class Record:
    """One quantity's history. Arrays are (sensors, rounds)."""

    quantity: Quantity
    sent: pd.DataFrame
    """What the export held."""
    values: Floats
    """The good readings. If they were logged on change, each is carried on to the next."""
    codes: Bools
    held: Bools
    """Where a value was carried on."""

    @property
    def times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.sent.index)

    @property
    def ids(self) -> "pd.Index[str]":
        return self.sent.columns

    @cached_property
    def heard(self) -> Bools:
        """Where the sensor is known to have been up."""
        return np.isfinite(self.values) | self.codes

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The quantity's range, narrowed to what the readings show."""
        ranges = Ranges.none(len(self.values))
        for rounds in np.array_split(self.values.T, self.values.size // _BLOCK + 1):
            ranges = ranges.after(rounds)
        return ranges.bounds((self.quantity.low, self.quantity.high))

    def least_steps(self) -> Floats:
        """About the smallest change that each sensor reports: its resolution, or its deadband."""
        moves = (np.abs(np.diff(row[np.isfinite(row)])) for row in self.values)
        return np.array([np.quantile(m[m > 0], 0.05) if m.any() else 0.0 for m in moves])

    def frame(self, cells: Array) -> pd.DataFrame:
        """Cells (sensors, rounds) as a frame like the readings."""
        return pd.DataFrame(cells.T, self.sent.index, self.sent.columns, copy=False)


def read_records(
    sensors: Source | None,
    readings: Readings,
    read: ReadOptions | None,
    bounds: Bounds | None,
    *,
    keep_codes: bool,
) -> tuple[pd.DataFrame, list[Record]]:
    """Going: use `read_past`."""
    table, past = read_past(sensors, readings, read, bounds)
    return table, [
        Record(
            r.quantity,
            r.frame,
            r.values.T,
            r.codes.T,
            (np.isnan(r.frame.to_numpy()) & np.isfinite(r.values)).T,
        )
        for r in past.values()
    ]
