"""A group's gaps as rows of one table: the smoothers' estimate, and the clues to its error."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Ints
from motewise.sensing.fill.clues import Clues, Gaps, Panel
from motewise.sensing.fill.smoother import View, smooth
from motewise.sensing.series import TINY, blur, contrasts

VIEWS = (View(0.5, 1.0), View(1.0, 0.5), View(0.0, 0.5), View(0.25, 0.0))
_JOINT_VIEW = (View(0.5, 0.5),)
_SIBLING_WINDOWS = (3, 25)
_MOST_ROWS = 150_000


class History(NamedTuple):
    """Series on evenly spaced rounds, in order of quantity."""

    values: Array
    """(series, rounds), with NaN in the gaps."""
    quantity: Ints
    sensor: Ints
    calendar: Array
    """(k, rounds): the time of day, of the week, and of the history."""
    day: int
    """The rounds in a day, or in whichever cycle the rounds resolve."""

    def part(self, rows: Ints) -> "History":
        return History(self.values[rows], self.quantity[rows], self.sensor[rows], *self[3:])


class Table(NamedTuple):
    """A row for each gap. The first column of `clues` numbers the series across all groups."""

    series: Ints
    round: Ints
    base: Array
    curve: Array
    """Monotone cubic interpolation, less `base`."""
    scale: Array
    clues: Array

    @classmethod
    def joined(cls, tables: list["Table"]) -> "Table":
        return cls(*map(np.concatenate, zip(*tables, strict=True)))


def tabulate(
    history: History, wanted: Bools, numbers: Ints, random: np.random.Generator
) -> Iterator[Table]:
    """Describe the `wanted` gaps, a limited number at a time. `numbers` name the series."""
    kinds = [np.flatnonzero(history.quantity == kind) for kind in np.unique(history.quantity)]
    joint = smooth(history.values, _JOINT_VIEW, random) if len(kinds) > 1 else []
    panels = []
    for rows in kinds:
        guesses = smooth(history.values[rows], VIEWS, random) + [guess[rows] for guess in joint]
        panels.append(Panel(history.values[rows], guesses))
    siblings = _siblings(panels, history.sensor)
    for rows, panel in zip(kinds, panels, strict=True):
        for gaps in Gaps.of(wanted[rows], panel.seen).batches(_MOST_ROWS):
            clues, series = Clues(panel, gaps), rows[gaps.series]
            differences = chain(
                clues.differences(history.day), (gaps.bulge(each, series) for each in siblings)
            )
            columns = chain(
                (numbers[series], history.quantity[series], *history.calendar[:, gaps.round]),
                clues.circumstances(),
                (column / clues.scale for column in differences),
            )
            table = np.column_stack([column.astype(np.float32) for column in columns])
            yield Table(numbers[series], gaps.round, clues.base, clues.curve, clues.scale, table)


def _siblings(panels: list[Panel], sensor: Ints) -> Array:
    """What a sensor's other quantities imply for each series: their values, then their residuals.

    An open window cools one room and dries it, which the other rooms cannot show.
    """
    if len(panels) == 1:
        return np.empty((0, len(sensor), 0))
    values = np.concatenate([panel.centred for panel in panels])
    residuals = np.concatenate([panel.residual for panel in panels])
    implied = np.zeros((2 * len(_SIBLING_WINDOWS), *values.shape), np.float32)
    for rows in (np.flatnonzero(sensor == each) for each in np.unique(sensor)):
        for k, own in enumerate([values[rows], residuals[rows]]):
            for j, window in enumerate(_SIBLING_WINDOWS):
                moves = own - blur(own, window)
                moves = moves[:, window:-window] if moves.shape[1] > 4 * window else np.diff(own)
                implied[2 * k + j, rows] = own - contrasts(moves + TINY, 0.05) @ own
    return implied
