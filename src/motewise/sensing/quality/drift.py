"""Drift: a sensor slowly leaves what the other sensors imply for it.

Only a sensor that follows at least two others is judged. It is regressed on the rest of those,
with little weight on the slowest changes, so that a drift cannot be mistaken for part of the
relation. What is left is summed up in a few dozen bins, and every ramp and box is fitted to those.
The best shape counts if it is both large and clear.

A ramp is a drift, and anything sudden is a step. A change that has come back is an event. So is a
ramp that was over early, since it led to the usual level. A change that dwarfs the sensor's earlier
ups and downs within a day is a doubtful step, since a room that fails does that, and a sensor that
ages does not.

A faulty sensor also throws its neighbours' regressions off. So the clearest fault is taken out
before the next is sought.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats
from motewise.sensing.quality.fault import (
    LEAST_PEERS,
    Fault,
    Likeness,
    quantile,
)
from motewise.sensing.series import (
    TINY,
    block_means,
    blur,
    contrasts,
    first_guess,
    in_blocks,
    interpolate,
    mean_of_readings,
    ridge_for,
)

BLOCKS_A_SENSOR, LEAST_BLOCKS, MOST_BLOCKS = 10, 96, 480
"""Relations are fitted to means of rounds. Longer ones suit a drift, but more sensors need more."""

BINS, LEAST_BINS = 48, 16
"""Shapes are fitted to this many medians, which pass over short events."""

SLOWEST, LATE, SLOW_WEIGHT = 5, (0.8, 0.92), 0.14
"""What counts little in a relation: so many cosine terms, and ramps that begin this late. The last
is how little."""

LEAST_SIZE, LEAST_CLARITY = 0.3, 3.2
"""A change must reach so many deviations of the sensor's own readings, and of its wander about the
shape. A deviation is at least two steps of the sensor's resolution."""

SURE_SIZE, SURE = 1.5, 4.4
"""It is doubtful unless it passes the first by this factor, and both by factors with this product.
A sensor with gaps needs more."""

OTHER_SHAPE = 1.7
"""How much better than a slow ramp that goes on to the end any other shape must fit."""

SETTLED, QUICK, PASSING = 2.2, 2.5, 3.3
"""How much larger and clearer a change must be if it has settled, was quick, or has passed, as real
changes do."""

RETURNED, USUAL, DWARFING = 0.4, 0.8, 3.0
"""A change has come back if less than this share of it remains. A level is usual if it holds for
this share of the history. A change dwarfs what the sensor read before at so many deviations."""

SLOW, BRIEF = 0.12, 0.05
"""The shares of the history in which a change is no longer quick, and in which it may yet pass."""

OWN = 0.2
"""Another sensor made a change too if less than this share of it shows between the two."""

CROWD, ABOVE_CROWD = 0.15, 3
"""If this share of the sensors change alike, the places have more likely changed. A change then
stands out at so many times the crowd's."""


def find_drifts(values: Floats, resolution: Floats, day: float) -> tuple[list[Fault], Floats]:
    """The drifts, small steps and events of sensors that have peers, and what the others imply.

    `day` is the number of rounds in a day.
    """
    search = _Search(values, np.maximum(np.nanstd(values, axis=1), 2 * resolution), day)
    for _ in range(len(values) // 2):
        if not search.take_out_clearest():
            break
    residual = search.relation() @ search.mended
    residual -= quantile(residual + 0 * values)[:, None]
    return list(search.faults.values()), search.mended - residual


def with_doubts(changes: list[Fault], values: Floats, has_peers: Bools) -> Iterator[Fault]:
    """The changes that a sensor's two closest peers did not both make, with doubts.

    A change is doubtful if the closest made it too, if the sensor has no peers, or if it is one of
    a crowd of its kind.
    """
    likeness = Likeness(joined := interpolate(values))
    for fault in changes:
        sensor, kind, start, stop, size, doubtful = fault
        sizes = [abs(other.size) for other in changes if other.kind == kind]
        crowd = np.median(sizes) if len(sizes) >= max(CROWD * len(values), LEAST_PEERS) else 0
        apart = joined[sensor] - joined[likeness.ranked(sensor)[:2]]
        before, after = apart[:, : max(start, stop // 10)], apart[:, (start + 2 * stop) // 3 : stop]
        shared = np.abs((after.mean(axis=1) - before.mean(axis=1)) / size) < OWN
        doubtful |= not has_peers[sensor] or shared[0] or abs(size) < ABOVE_CROWD * crowd
        if shared.sum() < 2:
            yield fault._replace(doubtful=bool(doubtful))


@cache
def _shapes(bins: int) -> tuple[Array, ...]:
    """Every change from 0 to 1 (shapes, bins), the bins at its ends, and whether it is a box.

    A ramp rises between its two bins and stays. A box is 1 between them, and then returns.
    """
    first, last = np.triu_indices(bins + 1)
    middle = np.arange(bins)[:, None] + 0.5
    ramps = np.clip((middle - first) / np.maximum(last - first, TINY), 0, 1)
    shapes = np.hstack([ramps, (first < middle) & (middle < last)]).T
    kept = np.append(
        (first < bins - 2) & (last > 2), (first > 0) & (last < bins) & (last > first + 1)
    )
    boxes, pairs = np.divmod(np.flatnonzero(kept), len(first))
    return shapes[kept], first[pairs], last[pairs], boxes > 0


class _Search:
    """A group's series, `mended` of their gaps and of the `faults` found so far, by row."""

    def __init__(self, series: Floats, deviation: Floats, day: float) -> None:
        self.day, self.deviation = day, deviation
        blocks = np.clip(BLOCKS_A_SENSOR * len(series), LEAST_BLOCKS, MOST_BLOCKS)
        self.width, self.mended = -(-series.shape[1] // blocks), first_guess(series).copy()
        self.blocks = block_means(self.mended, self.width)
        self.present = np.isfinite(block_means(series, self.width))
        self.faults: dict[int, Fault] = {}

    def relation(self) -> Floats:
        """The matrix that takes from each series what the others imply."""
        time = np.linspace(0, 1, self.blocks.shape[1])[:, None]
        shapes = np.cos(np.pi * time * range(SLOWEST)), (time - LATE).clip(0)
        slow = np.linalg.qr(np.hstack(shapes))[0]
        centred = self.blocks - self.blocks.mean(axis=1, keepdims=True)
        return contrasts(centred - (1 - SLOW_WEIGHT) * centred @ slow @ slow.T, ridge_for(centred))

    def take_out_clearest(self) -> bool:
        """Mend the change that stands out most, if any does."""
        stride = max(1, round(self.blocks.shape[1] / BINS))
        residual = np.where(self.present, self.relation() @ self.blocks, np.nan)
        levels = quantile(in_blocks(residual, stride))
        bins, weight, each = levels.shape[1], np.isfinite(levels) * 1.0, np.arange(len(levels))
        (shapes, first, last, box), counts = _shapes(bins), weight.sum(axis=1, keepdims=True)

        # Least squares of every shape on every row.
        centred = np.nan_to_num(levels - mean_of_readings(levels, 1))
        means = weight @ shapes.T / counts
        norms = weight @ shapes.T**2 - counts * means**2
        sizes = centred @ shapes.T / np.maximum(norms, TINY) * (norms > 0.5)
        misfit = (centred**2).sum(axis=1, keepdims=True) - sizes**2 * norms
        slow = last - first >= SLOW * bins
        going_on = slow & (last == bins)
        best = np.argmin(misfit * np.where(going_on, 1, OTHER_SHAPE), axis=1)

        # How far each row's best shape was seen to go, beside the slow part of what it leaves.
        size, share = sizes[each, best], means[each, best]
        fit = weight * (shapes[best] - share[:, None]) * size[:, None]
        wander = weight * blur(centred - fit, 3) / (blur(weight, 3) + TINY)
        passing = box[best] | (np.minimum(share, 1 - share) < BRIEF)
        doubt = np.select([passing, ~slow[best], ~going_on[best]], [PASSING, QUICK, SETTLED], 1)
        reached = np.ptp(fit, axis=1) / doubt
        clarity = reached / (LEAST_CLARITY * np.linalg.norm(wander / counts**0.5, axis=1) + TINY)
        largeness = reached / (LEAST_SIZE * self.deviation + TINY)
        passed = (np.minimum(clarity, largeness) > 1) & (counts[:, 0] >= LEAST_BINS)
        passed[list(self.faults)] = False
        if not passed.any():
            return False

        row, width = int(np.argmax(passed * clarity)), stride * self.width
        series, shape = self.mended[row], best[row]
        kind, start, stop = "drift", first[shape] * width, last[shape] * width
        change = np.clip((np.arange(len(series)) - start) / max(stop - start, 1), 0, 1)
        if box[shape] or stop <= start + 2 * width:
            kind, change = "step", shapes[shape].repeat(width)[: len(series)]
            start = int(np.argmax(change >= 0.5))
        rise, ending = size[row] * change.max(), (centred - fit)[row, weight[row] > 0][-2:].mean()
        margin = largeness[row] * clarity[row] * self.present[row].mean()
        # Gaps were guessed with the help of the faults found before, and so hold a share of them.
        echo = max([0, *(abs(one.size) for one in self.faults.values())]) * (~self.present).mean()
        doubtful = largeness[row] < SURE_SIZE or margin < SURE or abs(rise) < echo
        earlier = series[: max(start, len(series) // 4)]
        stop = min(stop, end := len(series))
        if kind == "drift" and share[row] > USUAL:
            self.faults[row] = Fault(row, "event", 0, stop, -rise, True)
        elif box[shape] or ending / rise < RETURNED - 1:
            self.faults[row] = Fault(row, "event", start, stop if box[shape] else end, rise, True)
        else:
            if kind == "drift" and stop - start < self.day and abs(rise) > DWARFING * earlier.std():
                kind, doubtful = "step", True
            self.faults[row] = Fault(row, kind, start, end, rise, doubtful)
        series -= interpolate(levels[[row]])[0].repeat(width)[:end]
        self.blocks[row] = block_means(series[None], self.width)[0]
        return True
