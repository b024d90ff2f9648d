"""`fill_gaps`: a history back with every gap filled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import joined
from motewise.files.source import Readings, Source
from motewise.readings.quantities import Bounds
from motewise.readings.rounds import round_numbers, usual_step
from motewise.readings.times import DAY, seconds
from motewise.sensing.fill.corrector import Losses
from motewise.sensing.fill.estimate import estimate_gaps
from motewise.sensing.fill.scales import scale_of
from motewise.sensing.records import read_past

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
    """The good readings, unchanged, and an estimate in every other cell.

    In a fleet's log, a quantity that a device never sent stays empty.
    """
    low: pd.DataFrame
    high: pd.DataFrame
    """The 95% interval. At a good reading, both are that reading."""
    filled: pd.DataFrame
    """True where `mean` is an estimate."""
    summary: pd.DataFrame
    """By quantity: the unit, the cells, those filled, and their intervals' mean half width."""

    def table(self) -> pd.DataFrame:
        """A row for each cell: time, id, quantity, unit, value, low, high and filled."""
        frames = {"value": self.mean, "low": self.low, "high": self.high, "filled": self.filled}
        parts = []
        for quantity, unit in self.summary[["quantity", "unit"]].to_numpy():
            own = {name: f[quantity] if f.columns.nlevels > 1 else f for name, f in frames.items()}
            cells = pd.MultiIndex.from_product(
                [*own["value"].axes, [quantity], [unit]], names=["time", "id", "quantity", "unit"]
            )
            parts.append(pd.DataFrame({name: np.ravel(f) for name, f in own.items()}, cells))
        return pd.concat(parts).dropna(subset="value").reset_index()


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
    Each kind of quantity is filled in its own way: see `motewise.sensing.fill.scales`. `sensors`
    may be None.

    >>> import motewise
    >>> readings = motewise.built_in_plant().readings.iloc[:48, :6].copy()
    >>> readings.iloc[20:24, 0] = -127
    >>> filled = motewise.fill_gaps(None, readings)
    >>> int(filled.filled.sum().sum()), bool(filled.mean.iloc[20:24, 0].between(15, 25).all())
    (4, True)
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"setting seed is {seed!r}, but it should be a whole number from 0 up")
    table, quantities = read_past(sensors, readings, read, bounds)
    if empty := [name for name, rounds in quantities.items() if np.isnan(rounds.values).all()]:
        raise InputError(f"there is no good reading of {listed(empty)} to fill from")
    scales = [scale_of(rounds) for rounds in quantities.values()]
    places, day = _grid(seconds(scales[0].rounds.times))
    history = np.full((len(scales), len(table), places[-1] + 1), np.nan, np.float32)
    history[..., places] = [scale.inward() for scale in scales]
    wanted = np.isnan(history) & np.isin(np.arange(places[-1] + 1), places)
    positions = table.reindex(columns=["x", "y"]).to_numpy(float)
    losses = Losses(*map(np.array, zip(*(scale.loss for scale in scales), strict=True)))
    estimates = estimate_gaps(history, wanted, day, losses, positions, int(seed), threads)
    frames, facts = [], []
    for scale, working in zip(scales, estimates[..., places].mT.swapaxes(0, 1), strict=True):
        frames.append(scale.completed(working, table))
        mean, low, high, filled = (part.to_numpy().ravel() for part in frames[-1])
        width = pd.Series(high - low)[filled].mean() / 2
        facts.append((*scale.rounds.quantity[:2], np.isfinite(mean).sum(), filled.sum(), width))
    wide = (joined(dict(zip(quantities, part, strict=True))) for part in zip(*frames, strict=True))
    summary = pd.DataFrame(facts, columns=["quantity", "unit", "cells", "filled", "half_width"])
    return Filled(*(_labelled_as(readings, part) for part in wide), summary)  # type: ignore[call-arg]


def _labelled_as(readings: Readings, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the very labels of a caller's wide frame, in its order."""
    if not isinstance(readings, pd.DataFrame) or frame.columns.nlevels > 1:
        return frame
    names = [str(name) for name in readings.columns]
    if set(names) <= set(frame.columns) and frame.index.equals(readings.index):
        return frame[names].set_axis(readings.columns, axis=1).set_axis(readings.index)
    return frame


def _grid(times: Floats) -> tuple[Ints, int]:
    """Each round's place among evenly spaced ones, and the rounds in the first cycle they resolve.

    The longest outages are cut short where they would make the history too long.
    """
    step, longest = usual_step(times) if len(times) > 1 else DAY, np.inf
    while (places := round_numbers(times, step, longest))[-1] > _STRETCH * len(times):
        longest = (np.diff(places).max() + 1) // 2
    return places, round(next((cycle / step for cycle in _CYCLES if cycle > 3 * step), 1))
