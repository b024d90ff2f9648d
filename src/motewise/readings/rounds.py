"""Rounds: a view of one quantity's readings with a row for each time that the network was read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.error_codes import find_error_codes
from motewise.readings.quantities import Quantity
from motewise.readings.times import DAY

if TYPE_CHECKING:
    from motewise.readings.record import Record

MEAN_MONTH = 365.2425 * DAY / 12
"""In seconds."""


@dataclass(frozen=True, eq=False)
class Rounds:
    """One quantity in rounds. Every array is shaped (rounds, sensors), as `frame` is.

    Every job takes `Rounds` where it takes readings, so they can say what a plain frame cannot.

    >>> import motewise, pandas as pd
    >>> log = pd.DataFrame({"a": [4.0, None, 5.0]}, pd.date_range("2024", periods=3))
    >>> rounds = Rounds(log, motewise.Quantity("temperature", "°C"), on_change=True)
    >>> rounds.held()["a"].tolist()
    [4.0, 4.0, 5.0]
    """

    frame: pd.DataFrame
    """Each sensor's mean reading in each round, or the sum of a total.

    A counter, a state and whatever was logged on change have their latest reading instead.
    An error code is never averaged in, but stands here if its round has nothing else.
    """
    quantity: Quantity = Quantity()  # noqa: RUF009
    on_change: bool = False
    """Whether an empty cell means "about as before"."""
    set_aside: pd.DataFrame | None = None
    """By time and id, the error codes that `frame` leaves out; infinity where a sensor was down."""
    record: "Record | None" = field(default=None, repr=False)
    """The readings behind the rounds, or None if they were made from a frame of one's own."""

    def with_frame(self, frame: pd.DataFrame) -> Self:
        """The same quantity with other cells, such as a part of `frame`. It has no `record`."""
        return replace(self, frame=frame, record=None)

    def like(self, cells: np.ndarray) -> pd.DataFrame:
        """An array as a frame with these times and ids."""
        return pd.DataFrame(cells, self.frame.index, self.frame.columns, copy=False)

    @property
    def times(self) -> pd.DatetimeIndex:
        """The time of each round."""
        return pd.DatetimeIndex(self.frame.index)

    @cached_property
    def sent(self) -> pd.DataFrame:
        """As `frame`, but every round in which a sensor sent an error code shows that code."""
        return self.frame.mask(np.isfinite(self._aside), self.like(self._aside))

    @cached_property
    def codes(self) -> Bools:
        """Where a sensor sent an error code."""
        return np.asarray(self._standing_codes | np.isfinite(self._aside))

    @cached_property
    def values(self) -> Floats:
        """The good readings alone, `held`. The transpose is contiguous."""
        return np.asfortranarray(self._carry(self._standing_codes))

    def held(self) -> pd.DataFrame:
        """`frame`, with what was logged on change carried on to the next reading or outage."""
        return self.like(self._carry(False)) if self.on_change else self.frame

    def _carry(self, ended: Bools | bool) -> Floats:
        """The cells without those `ended`, which stop a value that is carried as an outage does."""
        cells = self.frame.to_numpy(float)
        cells = np.where(ended | np.isnan(cells) & ~np.isnan(self._aside), np.inf, cells)
        if self.on_change:
            cells = pd.DataFrame(cells).ffill().to_numpy()
        return np.where(np.isinf(cells), np.nan, cells)

    @cached_property
    def _standing_codes(self) -> Bools:
        return find_error_codes(self.frame.to_numpy(float), self.quantity.range)

    @cached_property
    def _aside(self) -> Floats:
        if self.set_aside is None:
            return np.broadcast_to(np.nan, self.frame.shape)
        return self.set_aside.reindex_like(self.frame).to_numpy()


class EvenRounds(NamedTuple):
    """Evenly spaced rounds."""

    times: Floats
    values: Floats
    """(rounds, sensors), with NaN in the rounds that were skipped."""
    step: float
    rows: Ints
    """The row of each of the original rounds."""


def usual_step(times: Floats) -> float:
    """The median step between times in seconds, or the mean month if they are calendar months."""
    if not len(steps := np.diff(times)):
        return np.nan
    step = float(np.quantile(steps, 0.5, method="lower"))
    return MEAN_MONTH if 29.9 * DAY < step < 31.1 * DAY and np.ptp(steps) else step


def round_numbers(times: Floats, step: float, longest_skip: float = np.inf) -> Ints:
    """Each time's round, counting those that were skipped, up to `longest_skip` at once."""
    strides = np.rint(np.diff(times) / step).clip(1, longest_skip)
    return np.append(0, strides.cumsum()).astype(np.int64)[: len(times)]


def regrid(
    times: Floats, values: Floats, longest_skip: float = np.inf, step: float | None = None
) -> EvenRounds:
    """Rounds (rounds, sensors) at `times` in seconds, spaced evenly at their usual step.

    Skipped rounds become gaps, and a break of more than `longest_skip` rounds is cut short.

    >>> regrid(np.array([0.0, 60, 120, 240]), np.ones((4, 1))).values.ravel().tolist()
    [1.0, 1.0, 1.0, nan, 1.0]
    """
    step = step or usual_step(times)
    rows = round_numbers(times, step, longest_skip)
    if len(times) < 2:
        return EvenRounds(times, values, step, rows)
    grid = np.full((rows[-1] + 1, values.shape[1]), np.nan, values.dtype)
    grid[rows] = values
    return EvenRounds(np.interp(np.arange(len(grid)), rows, times), grid, step, rows)
