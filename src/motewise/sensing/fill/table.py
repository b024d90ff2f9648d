"""A group's gaps as rows of one table: the smoothers' estimate, and the clues to its error."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Ints
from motewise.sensing.fill.clues import Clues, Panel
from motewise.sensing.fill.gaps import Gaps
from motewise.sensing.fill.guesses import guess_gaps
from motewise.sensing.fill.smoother import View, smooth
from motewise.sensing.series import TINY, blur, contrasts

_JOINT_VIEW = View(0.5, 0.5)
_SIBLING_WINDOWS = (3, 25)
_MOST_ROWS = 100_000


class History(NamedTuple):
    """Series on evenly spaced rounds, in order of quantity."""

    values: Array
    """(series, rounds), with NaN in the gaps."""
    quantity: Ints
    sensor: Ints
    calendar: Array
    """(k, rounds): the time of day as sines and cosines, the weekday, and the round."""
    day: int
    """The rounds in a day, or in whichever cycle the rounds resolve."""

    def part(self, rows: Ints) -> "History":
        return History(self.values[rows], self.quantity[rows], self.sensor[rows], *self[3:])


class Table(NamedTuple):
    """A row for each gap."""

    series: Ints
    round: Ints
    span: Ints
    """The rounds to the reading before, plus those to the reading after."""
    base: Array
    """The smoothers' estimate."""
    scale: Array
    """About how wrong that is."""
    differences: Array
    """Columns in units of `scale`, so that one model serves calm and lively sensors alike."""
    circumstances: Array

    @classmethod
    def joined(cls, tables: list["Table"]) -> "Table":
        return cls(*map(np.concatenate, zip(*tables, strict=True)))

    def part(self, rows: Ints | Bools) -> "Table":
        return Table(*(field[rows] for field in self))


def tabulate(
    history: History, wanted: Bools, numbers: Ints, random: np.random.Generator
) -> Iterator[Table]:
    """Describe the `wanted` gaps, a limited number at a time. `numbers` name the series."""
    values = history.values
    kinds = [np.flatnonzero(history.quantity == kind) for kind in np.unique(history.quantity)]
    guesses = [guess_gaps(values[rows], random) for rows in kinds]
    if len(kinds) > 1:
        start = np.concatenate([each[0] for each in guesses])
        joint = smooth(start, np.isnan(values), _JOINT_VIEW, random)
        guesses = [[*each, joint[rows]] for rows, each in zip(kinds, guesses, strict=True)]
    panels = [
        Panel(values[rows], each, history.day) for rows, each in zip(kinds, guesses, strict=True)
    ]
    siblings = _siblings(panels, history.sensor)
    for rows, panel in zip(kinds, panels, strict=True):
        for gaps in Gaps.of(wanted[rows], panel.seen).batches(_MOST_ROWS):
            clues, series = Clues(panel, gaps), rows[gaps.series]
            differences = [*clues.differences(), *(gaps.bulge(each, series) for each in siblings)]
            circumstances = [*clues.circumstances(), *history.calendar[:, gaps.round]]
            yield Table(
                numbers[series],
                gaps.round,
                clues.distances.sum(axis=0),
                clues.base,
                clues.scale,
                np.stack(differences, 1, dtype=np.float32) / clues.scale[:, None],
                np.stack([*circumstances, history.quantity[series]], 1, dtype=np.float32),
            )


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
