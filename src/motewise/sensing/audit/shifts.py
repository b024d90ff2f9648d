"""Drifts and steps: lasting changes in how a sensor stands to the others.

Each sensor is regressed on the others, with little weight on the slowest changes, so that a drift
cannot be mistaken for part of the relation. Ramps and steps are then fitted to what is left. A
faulty sensor also throws its neighbours' regressions off. So the clearest fault is taken out before
the next is sought, and each is judged again once all are out.
"""

import numpy as np
from scipy.fft import dct

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.audit.fault import Fault, in_blocks, quantile
from motewise.sensing.audit.shapes import fit_shapes, locate
from motewise.sensing.series import TINY, Group, contrasts, first_guess, mean_of_readings, ridge_for

_BLOCKS_A_SENSOR, _LEAST_BLOCKS, _MOST_BLOCKS = 10, 96, 480
"""Relations are fitted to means of rounds. Longer ones suit a drift, but more sensors need more."""

_BINS, _LEAST_BINS = 48, 16
"""Shapes are fitted to this many medians, which pass over short events."""

_SLOWEST, _SLOW_WEIGHT = 4, 0.2
"""The cosine terms that count little in a relation, and how little."""

_LEAST_SIZE, _LEAST_CLARITY = 0.5, 3.25
"""Of a change: in deviations of the sensor's own readings, and of its wander about the shape."""

_SURE = 1.4
"""A change is doubtful unless it passes both of those by this factor."""


def find_shifts(values: Floats, group: Group, expected: Floats) -> list[Fault]:
    """The drifts and steps in a group's core. It writes what the others imply into `expected`."""
    usable = np.isfinite(values[group.members]).sum(axis=1) >= 2 * _LEAST_BINS
    members, core = group.members[usable], group.core[usable]
    if len(members) < 3 or values.shape[1] < _LEAST_BLOCKS:
        return []
    search, rows = _Search(values[members]), np.arange(len(members))
    for _ in range(len(rows) // 2):
        if not search.take_out_clearest(np.setdiff1d(rows, list(search.faults))):
            break
    for row in list(search.faults):
        search.put_back(row)
        search.take_out_clearest(rows[[row]])
    residual = search.relation()[core] @ search.mended
    residual -= quantile(np.where(search.seen[core], residual, np.nan))[:, None]
    expected[members[core]] = search.mended[core] - residual
    return [f._replace(sensor=int(members[row])) for row, f in search.faults.items() if core[row]]


class _Search:
    """A group's series, `mended` of their gaps and of the `faults` found so far, by row."""

    def __init__(self, series: Floats) -> None:
        self.seen, self.guess = np.isfinite(series), first_guess(series)
        self.deviation, self.mended = np.nanstd(series, axis=1), self.guess.copy()
        blocks = np.clip(_BLOCKS_A_SENSOR * len(series), _LEAST_BLOCKS, _MOST_BLOCKS)
        self.width = -(-series.shape[1] // int(blocks))
        self.blocks = self._means(self.mended)
        self.present: Bools = np.isfinite(self._means(series))
        self.faults: dict[int, Fault] = {}

    def relation(self) -> Floats:
        """The matrix that takes from each series what the others imply."""

        def fitted(blocks: Floats) -> Floats:
            waves = dct(blocks, norm="ortho")
            waves[:, 0] = 0
            waves[:, :_SLOWEST] *= _SLOW_WEIGHT
            return contrasts(waves, ridge_for(waves))

        relation, present = fitted(self.blocks), self.present
        # Guesses in a long gap say nothing of how that sensor stands to the others.
        for row in np.flatnonzero(present.mean(axis=1) < 0.9 * present.any(axis=0).mean()):
            relation[row] = fitted(self.blocks[:, present[row]])[row]
        return relation

    def take_out_clearest(self, rows: Ints) -> bool:
        """Mend the change that stands out most in these rows, if any does."""
        relation, stride = self.relation()[rows], max(1, round(self.blocks.shape[1] / _BINS))
        residual = np.where(self.present[rows], relation @ self.blocks, np.nan)
        levels = quantile(in_blocks(residual, stride))
        fits = fit_shapes(levels)
        clarity = fits.reached / (_LEAST_CLARITY * fits.wander + TINY)
        margin = np.minimum(clarity, fits.reached / (_LEAST_SIZE * self.deviation[rows] + TINY))
        passed = (margin > 1) & (np.isfinite(levels).sum(axis=1) >= _LEAST_BINS)
        if not passed.any():
            return False
        best = int(np.argmax(passed * clarity))
        row = int(rows[best])
        own = np.where(self.seen[row], relation[best] @ self.mended, np.nan)
        fault, change = locate(
            own, fits.shape[best], fits.size[best], levels.shape[1], stride * self.width
        )
        self.faults[row] = fault._replace(doubtful=bool(margin[best] < _SURE))
        self._mend(row, change)
        return True

    def put_back(self, row: int) -> None:
        del self.faults[row]
        self._mend(row, 0.0)

    def _mend(self, row: int, change: Floats | float) -> None:
        self.mended[row] = self.guess[row] - change
        self.blocks[row] = self._means(self.mended[row, None])[0]

    def _means(self, series: Floats) -> Floats:
        return mean_of_readings(in_blocks(series, self.width), 2)[..., 0]
