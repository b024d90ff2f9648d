"""`fill_gaps`: a history back with every gap filled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import joined
from motewise.files.source import Readings, Source
from motewise.sensing.fill.estimate import Units, estimate_gaps
from motewise.sensing.fill.table import History
from motewise.sensing.quantities import Bounds, column_for
from motewise.sensing.records import Record, read_records
from motewise.sensing.times import DAY, seconds

_CYCLES = (DAY, 7 * DAY, 365.25 * DAY)
_STRETCH = 3
"""Skipped rounds may make a history at most this many times as long."""


@dataclass(frozen=True)
class Filled:
    """A history without gaps. Each frame is shaped as `read_readings` gives the readings.

    With several quantities the columns are (quantity, id), as in `filled.mean["co2"]`.

    >>> import motewise
    >>> filled = motewise.fill_gaps(None, motewise.built_in_plant().readings)
    >>> list(filled.table())
    ['time', 'id', 'quantity', 'unit', 'value', 'low', 'high', 'filled']
    """

    mean: pd.DataFrame
    """The good readings, unchanged, and an estimate in every other cell."""
    low: pd.DataFrame
    high: pd.DataFrame
    """The 95% interval. At a good reading, both are that reading."""
    filled: pd.DataFrame
    """True where `mean` is an estimate."""
    summary: pd.DataFrame
    """By quantity: the unit, the cells, those filled, and their intervals' mean half width."""

    def table(self) -> pd.DataFrame:
        """A row for each cell: time, id, quantity, unit, value, low, high and filled."""
        parts = []
        for quantity, unit in self.summary[["quantity", "unit"]].to_numpy():
            mean, low, high, filled = (
                frame[quantity] if frame.columns.nlevels > 1 else frame
                for frame in (self.mean, self.low, self.high, self.filled)
            )
            rounds, ids = mean.shape
            cells = {"value": mean, "low": low, "high": high, "filled": filled}
            names = {"id": mean.columns.take(np.tile(np.arange(ids), rounds))}
            parts.append(
                pd.DataFrame(
                    {"time": mean.index.repeat(ids), **names, "quantity": quantity, "unit": unit}
                    | {name: frame.to_numpy().ravel() for name, frame in cells.items()}
                )
            )
        return pd.concat(parts, ignore_index=True)


@one_thread()
def fill_gaps(
    sensors: Source | None,
    readings: Readings,
    *,
    bounds: Bounds | None = None,
    seed: int = 0,
    threads: int | None = None,
    read: ReadOptions | None = None,
) -> Filled:
    """Fill every gap from both sides, and from the other sensors and quantities.

    Error codes count as gaps. No estimate leaves `bounds`, or else the quantity's known range.
    `sensors` may be None.

    >>> import motewise
    >>> readings = motewise.built_in_plant().readings.iloc[:48, :6].copy()
    >>> readings.iloc[20:24, 0] = -127
    >>> filled = motewise.fill_gaps(None, readings)
    >>> int(filled.filled.sum().sum()), bool(filled.mean.iloc[20:24, 0].between(15, 25).all())
    (4, True)
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"setting seed is {seed!r}, but it should be a whole number from 0 up")
    table, records = read_records(sensors, readings, read, bounds, keep_codes=False)
    if empty := [record.quantity.name for record in records if np.isnan(record.values).all()]:
        raise InputError(f"there is no good reading of {listed(empty)} to fill from")
    units = [Units(record.values[np.isfinite(record.values)]) for record in records]
    history, places = _history(records, units)
    wanted = np.zeros(history.values.shape, bool)
    wanted[:, places] = np.isnan(history.values[:, places])
    positions = table.reindex(columns=["x", "y"]).to_numpy(float)
    estimates = estimate_gaps(history, wanted, units, positions, int(seed), threads)
    frames: list[dict[str, pd.DataFrame]] = [{}, {}, {}, {}]
    facts = []
    for kind, (record, unit) in enumerate(zip(records, units, strict=True)):
        working = estimates[:, history.quantity == kind][:, :, places]
        cells = _completed(record, unit, working, table)
        filled = np.isnan(record.values) | record.held
        for part, values in zip(frames, (*cells, filled), strict=True):
            part[record.quantity.name] = record.frame(values)
        width = (cells[2] - cells[1])[filled].mean() / 2 if filled.any() else np.nan
        facts.append((*record.quantity[:2], filled.size, filled.sum(), width))
    names = ["quantity", "unit", "cells", "filled", "half_width"]
    mean, low, high, marks = (_labelled_as(readings, joined(part)) for part in frames)
    return Filled(mean, low, high, marks, pd.DataFrame(facts, columns=names))


def _labelled_as(readings: Readings, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the very labels of a caller's wide frame, in its order."""
    if not isinstance(readings, pd.DataFrame) or frame.columns.nlevels > 1:
        return frame
    names = [str(name) for name in readings.columns]
    if set(names) <= set(frame.columns) and frame.index.equals(readings.index):
        return frame[names].set_axis(readings.columns, axis=1).set_axis(readings.index)
    return frame


def _history(records: list[Record], units: list[Units]) -> tuple[History, Ints]:
    """The records on evenly spaced rounds, and the place of each of their rounds there."""
    times, count = records[0].times, len(records[0].values)
    spacing = np.diff(seconds(times))
    step = float(np.median(spacing)) if len(spacing) else DAY
    strides = np.maximum(np.round(spacing / step), 1).astype(np.int64)
    while strides.sum() > _STRETCH * len(times):
        strides = np.minimum(strides, (strides.max() + 1) // 2)
    places = np.concatenate([[0], np.cumsum(strides)])
    values = np.full((count * len(records), places[-1] + 1), np.nan, np.float32)
    for kind, (record, unit) in enumerate(zip(records, units, strict=True)):
        values[kind * count : (kind + 1) * count, places] = unit.inward(record.values)
    cycle = next((cycle for cycle in _CYCLES if cycle > 3 * step), step)
    local = seconds(times.tz_localize(None))
    angles = np.outer([1, 2], 2 * np.pi * local / cycle)
    calendar = np.zeros((6, values.shape[1]), np.float32)
    calendar[:, places] = (
        *np.sin(angles),
        *np.cos(angles),
        times.day_of_week,
        places / places[-1:].clip(1),
    )
    quantity, sensor = np.divmod(np.arange(len(values)), count)
    return History(values, quantity, sensor, calendar, round(cycle / step)), places


def _completed(record: Record, units: Units, working: Array, sensors: pd.DataFrame) -> Floats:
    """Mean, low and high (3, sensors, rounds) in the quantity's own unit."""
    gaps, quantity = np.isnan(record.values), record.quantity
    if record.codes.any():
        log.warning(f"Error codes in {quantity.name}, taken for gaps: {record.codes.sum():,}.")
    if unheard := list(record.ids[np.flatnonzero(gaps.all(axis=1))]):
        log.warning(
            f"No good reading of {quantity.name} from {listed(unheard)}: filled from the "
            "other sensors alone, with wide intervals."
        )
    cells = np.array([record.values] * 3)
    cells[:, gaps] = np.clip(units.outward(working[:, gaps]), *record.bounds)
    if record.held.any():
        band = column_for(sensors, "deadband", quantity.name)
        band = np.where(np.isnan(band), record.least_steps(), band)[np.nonzero(record.held)[0]]
        held = record.values[record.held]
        cells[1, record.held] = np.maximum(held - band, np.minimum(held, record.bounds[0]))
        cells[2, record.held] = np.minimum(held + band, np.maximum(held, record.bounds[1]))
    return cells
