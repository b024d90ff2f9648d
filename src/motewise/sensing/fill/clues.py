"""What the rest of a history says about each gap, as a table for the trees to learn from.

Differences are in units of each gap's own `scale`, so that one set of trees serves calm and
lively sensors, and short and long gaps.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Ints
from motewise.sensing.series import TINY, blur, contrasts, correlation, nearest_readings, ridge_for

NEIGHBOURS, _DETAILED = 12, 5
"""The most alike sensors: how many vote, and how many are described one by one."""

_WINDOWS = (3, 11, 49)
_TREND = 13
"""Rounds on each side. What is slower than this does not decide which sensors are alike."""

_PRIOR = 0.05
"""The weight of a series' whole history beside a window that is full of readings."""

_FILLED = 0.1
"""The weight of a filled cell beside a reading."""

_ANALOGUES, _ANALOGUE_BLOCK = 10, 1000


class Gaps(NamedTuple):
    """Empty cells, in order of series, and the readings on either side of each."""

    series: Ints
    round: Ints
    before: Ints
    after: Ints
    """The rounds of the nearest readings. Beyond a series' ends, both are the same."""
    progress: Array
    """How far the cell is from `before` to `after`."""

    @classmethod
    def of(cls, wanted: Bools, seen: Bools) -> "Gaps":
        series, round_ = np.nonzero(wanted)
        before, after = (side[series, round_] for side in nearest_readings(seen))
        before = np.where(before < 0, after, before)
        after = np.where(after == seen.shape[1], before, after)
        progress = np.clip((round_ - before) / np.maximum(after - before, 1), 0, 1)
        return cls(series, round_, before, after, progress.astype(np.float32))

    def batches(self, size: int) -> Iterator["Gaps"]:
        for start in range(0, len(self.series), size):
            yield Gaps(*(field[start : start + size] for field in self))

    def at(self, values: Array, rows: Ints | None = None, shift: int = 0) -> Array:
        """`values` (n, rounds) at each gap, or in other `rows`, or `shift` rounds later."""
        return self._pick(values, rows, self.round + shift)

    def sides(self, values: Array, rows: Ints | None = None, outward: int = 0) -> list[Array]:
        """`values` at the two nearest readings, or further out."""
        return [
            self._pick(values, rows, at) for at in (self.before - outward, self.after + outward)
        ]

    def bulge(self, values: Array, rows: Ints | None = None, shift: int = 0) -> Array:
        """How far `values` lie above their own straight line across the gap."""
        start, end = (self._pick(values, rows, at + shift) for at in (self.before, self.after))
        return np.asarray(self.at(values, rows, shift) - start - self.progress * (end - start))

    def bend(self, values: Array) -> Array:
        """How far a monotone cubic (Fritsch and Butland's) lies above the straight line."""
        (start, end), (earlier, later) = self.sides(values), self.sides(values, outward=1)
        rise, length, done = end - start, self.after - self.before, self.progress

        def excess(step: Array) -> Array:
            """The cubic's slope at an edge, over the whole gap, less the line's."""
            weighted = (2 + 1 / length.clip(1)) * rise + (length + 2) * step
            mean = 3 * (length + 1) * rise * step / np.where(rise * step > 0, weighted, np.inf)
            return np.asarray(mean - rise)

        return np.asarray(
            done * (1 - done) * ((1 - done) * excess(start - earlier) - done * excess(later - end))
        )

    def _pick(self, values: Array, rows: Ints | None, rounds: Ints) -> Array:
        rows = self.series if rows is None else rows
        count = values.shape[1]
        return np.asarray(values.reshape(-1)[rows * count + np.clip(rounds, 0, count - 1)])


class Panel:
    """One quantity's series (n, rounds), completed by the mean of the smoothers' `guesses`."""

    def __init__(self, series: Array, guesses: list[Array]) -> None:
        self.seen, self.guesses = np.isfinite(series), guesses
        self.weight = self.seen.astype(np.float32)
        self.values = np.ascontiguousarray(np.where(self.seen, series, np.mean(guesses, axis=0)))
        self.centred = self.values - self.values.mean(axis=1, keepdims=True)
        ridge = ridge_for(series)
        self.residual = contrasts(self.centred, 0.2 * ridge) @ self.centred
        """What the other sensors do not explain."""
        trend = blur(self.centred, _TREND) / blur(np.ones(series.shape[1], np.float32), _TREND)
        quick = self.centred - 0.9 * trend
        self.kink = np.zeros_like(self.values)
        self.kink[:, 1:-1] = -np.diff(self.values, 2) / 2
        self.surprise = contrasts(quick, ridge) @ self.kink
        """What neither they nor the adjacent rounds explain."""
        self.likeness = correlation(quick)
        order = np.argsort(3 * np.eye(len(series)) - self.likeness, axis=1, kind="stable")
        self.ranked = order[:, : min(2 * NEIGHBOURS, len(series) - 1)]
        self.neighbours = self.ranked[:, :NEIGHBOURS]
        least = 1e-4 * self.values.std() + TINY
        self.usual_surprise = self._usual(np.abs(self.surprise)) + least
        self.usual_residual = self._usual(np.abs(self.residual)) + least

    def _usual(self, values: Array) -> Array:
        total = self.weight.sum(axis=1, keepdims=True)
        return np.asarray((values * self.weight).sum(axis=1, keepdims=True) / total)

    def nearby(self, values: Array, window: int, usual: Array | float = 0.0) -> Array:
        """The mean of `values` over the readings in a window, leaning on `usual` if few."""
        total = blur(self.weight, window) + _PRIOR
        return np.asarray((blur(values * self.weight, window) + _PRIOR * usual) / total)


class Clues:
    """The table's columns for some gaps of one panel."""

    def __init__(self, panel: Panel, gaps: Gaps) -> None:
        self.panel, self.gaps = panel, gaps
        self.base = gaps.at(panel.values)
        self.line = -gaps.bulge(panel.values)
        self.curve = (self.line + gaps.bend(panel.values)).astype(np.float32)
        self.distances = np.abs([gaps.round - gaps.before, gaps.after - gaps.round])
        usual = panel.usual_surprise
        unrest = panel.nearby(np.abs(panel.surprise), 9, usual)
        self.unrest = gaps.at(unrest + usual) / 2
        growth = np.maximum(panel.usual_residual / usual, 1)[gaps.series, 0]
        self.guesses = [gaps.at(guess) - self.base for guess in panel.guesses]
        self.scale = self.unrest * np.minimum(np.sqrt(self.distances.min(axis=0)), growth)
        self.scale = (self.scale + np.std(self.guesses, axis=0)).astype(np.float32)
        """About how wrong `base` will be."""

    def differences(self, day: int) -> Iterator[Array]:
        """Other estimates less `base`, and nearby moves. A `day` is that many rounds."""
        panel, gaps = self.panel, self.gaps
        values, residual = panel.values, panel.residual
        yield from (*self.guesses, self.line, self.curve)
        edges = gaps.sides(values)
        yield from (edge - self.base for edge in edges)
        for outward in (1, 2, 4):
            yield from np.subtract(gaps.sides(values, outward=outward), edges)
        yield from (gaps.at(values, shift=shift) - self.base for shift in (-2, -1, 1, 2))
        yield from (*gaps.sides(panel.surprise), *gaps.sides(residual), gaps.at(residual))
        for window in (5, 25, 121):
            yield gaps.at(panel.nearby(residual, window)) - gaps.at(residual)
        for shift in (-day, day):
            inside = (gaps.round + shift >= 0) & (gaps.round + shift < values.shape[1])
            yield inside * (gaps.at(residual, shift=shift) - gaps.at(residual))
            yield inside * (gaps.bulge(values, shift=shift) + self.line)
        ordered, count = np.sort(values, axis=0), len(values)
        for rank in (count // 10, count // 2, -1 - count // 10):
            yield ordered[rank, gaps.round] - self.base
        level, first = values.mean(axis=0, keepdims=True), 0 * gaps.series
        yield gaps.bulge(level, first) + self.line
        for outward in (1, 3):
            yield from np.subtract(gaps.sides(level, first, outward), gaps.sides(level, first))
        yield from self._neighbours()
        yield from self._votes()
        yield from self._lagged()
        yield from self._analogues()

    def circumstances(self) -> Iterator[Array]:
        """The gap's length and company, and how lively things are around it."""
        panel, gaps = self.panel, self.gaps
        yield from (*self.distances, self.distances.sum(axis=0), gaps.progress)
        reporting, first = panel.weight.mean(axis=0, keepdims=True), 0 * gaps.series
        yield from (gaps.at(reporting, first, shift) for shift in (-1, 0, 1))
        yield from gaps.sides(reporting, first)
        yield from (self.base, self.scale)
        yield gaps.at(panel.centred) / (panel.centred.std(axis=1) + TINY)[gaps.series]
        usual = panel.usual_surprise
        yield self.unrest / self.scale
        yield usual[gaps.series, 0] / self.scale
        yield panel.usual_residual[gaps.series, 0] / self.scale
        yield gaps.at(panel.nearby(np.abs(panel.residual), 25, panel.usual_residual)) / self.scale
        yield gaps.at(panel.nearby(np.abs(panel.surprise), 3, usual)) / self.scale
        surprises = (np.abs(panel.surprise) / usual * panel.weight).mean(axis=0)
        yield (surprises / (reporting[0] + _PRIOR))[gaps.round]
        yield blur((np.abs(panel.kink) / usual).mean(axis=0), 3)[gaps.round]
        for rows in self._detailed:
            yield gaps.at(panel.weight, rows)
            yield panel.likeness[gaps.series, rows]
        yield from self._repeats()

    @cached_property
    def _detailed(self) -> list[Ints]:
        """Each gap's nearest neighbours, those with a reading first; itself if they are few."""
        ranked = self.panel.ranked[self.gaps.series]
        silent = ~self.panel.seen[ranked, self.gaps.round[:, None]]
        found = np.take_along_axis(ranked, np.argsort(silent, axis=1, kind="stable"), 1).T
        return [found[k].copy() if k < len(found) else self.gaps.series for k in range(_DETAILED)]

    def _neighbours(self) -> Iterator[Array]:
        panel, gaps = self.panel, self.gaps
        for rows in self._detailed:
            value = gaps.at(panel.values, rows)
            yield from (value - self.base, gaps.bulge(panel.values, rows) + self.line)
            yield from (gaps.at(panel.surprise, rows), gaps.at(panel.residual, rows))
            yield from (gaps.at(panel.values, rows, shift) - value for shift in (-1, 1))

    def _votes(self) -> Iterator[Array]:
        """The neighbours' values, weighted by how well each has tracked the sensor lately."""
        panel, gaps = self.panel, self.gaps
        total, shifted, plain = np.zeros((3, len(_WINDOWS), len(self.base)))
        for rows in panel.neighbours.T:
            apart = panel.centred - panel.centred[rows]
            both = panel.weight * np.maximum(panel.weight[rows], _FILLED)
            usual = ((apart**2 * both).sum(axis=1) / both.sum(axis=1))[gaps.series]
            least = 0.01 * usual + (0.01 * self.scale) ** 2
            moments = np.stack([both, apart * both, apart**2 * both])
            present = np.maximum(gaps.at(panel.weight, rows[gaps.series]), _FILLED / 2)
            for k, window in enumerate(_WINDOWS):
                count, offset, square = map(gaps.at, blur(moments, window))
                offset /= count + 0.01
                variance = np.maximum((square + least) / (count + 0.01) - 0.7 * offset**2, least)
                weight = present * (self.scale**2 / variance) ** 2
                total[k] += weight
                shifted[k] += weight * (offset - gaps.at(apart))
                plain[k] += weight * (gaps.at(panel.values, rows[gaps.series]) - self.base)
        yield from (*shifted / (total + TINY), *plain / (total + TINY))
        yield from self.scale * (total + TINY) ** -0.25

    def _lagged(self) -> Iterator[Array]:
        """Regressions on the adjacent rounds too, for what reaches one sensor before another."""
        centred, gaps = self.panel.centred, self.gaps
        padded = np.pad(centred, ((0, 0), (1, 1)), mode="edge")
        stacked = np.concatenate([centred, padded[:, :-2], padded[:, 2:]])
        residual = contrasts(stacked, 0.3 * ridge_for(centred))[: len(centred)] @ stacked
        yield from (gaps.at(residual), *gaps.sides(residual))

    def _analogues(self) -> Iterator[Array]:
        """The sensor's place among its neighbours in the rounds when they read most like now."""
        panel, gaps = self.panel, self.gaps
        found = np.zeros((3, len(self.base)), np.float32)
        blocks = gaps.series * panel.values.shape[1] + gaps.round // _ANALOGUE_BLOCK
        for block in np.split(np.arange(len(blocks)), np.flatnonzero(np.diff(blocks)) + 1):
            row, rounds = gaps.series[block[0]], gaps.round[block]
            start = max(0, rounds[0] - _ANALOGUE_BLOCK // 4)
            span = slice(start, rounds[-1] + _ANALOGUE_BLOCK // 4)
            pool, rounds = np.flatnonzero(panel.seen[row, span]), rounds - start
            if len(pool) <= _ANALOGUES or not panel.neighbours.size:
                continue
            around = panel.centred[panel.neighbours[row], span]
            level = around.mean(axis=0)
            state = (around - 0.8 * level).T
            squares = (state**2).sum(axis=1)
            distance = squares[pool] - 2 * state[rounds] @ state[pool].T
            best = np.argpartition(distance, _ANALOGUES, axis=1)[:, :_ANALOGUES]
            distance = np.abs(np.take_along_axis(distance, best, 1) + squares[rounds, None])
            weights = (distance / self.scale[block, None] ** 2 + 1e-2) ** -2
            weights /= weights.sum(axis=1, keepdims=True) + 1e-30
            for k, own in enumerate([panel.residual[row, span], panel.centred[row, span] - level]):
                found[k, block] = (weights * own[pool[best]]).sum(axis=1) - own[rounds]
            found[2, block] = np.sqrt(distance.min(axis=1))
        yield from found

    def _repeats(self) -> Iterator[Array]:
        """The chance that a reading repeats the one before, as when a gateway serves its cache."""
        panel, gaps = self.panel, self.gaps
        known = panel.weight * np.roll(panel.weight, 1, axis=1)
        same = known * (panel.values == np.roll(panel.values, 1, axis=1))
        rate = same.sum(axis=1, keepdims=True) / (known.sum(axis=1, keepdims=True) + 1)
        together = np.maximum(correlation(same - rate * known), 0) ** 4
        chance = (together @ same + 1e-3 * rate) / (together @ known + 1e-3)
        for shift, edge in enumerate(gaps.sides(panel.values)):
            yield gaps.at(chance, shift=shift)
            yield gaps.at(chance, shift=shift) * (edge - self.base) / self.scale
        yield from gaps.sides(same)
        yield gaps.at(panel.nearby(same, 25, rate))
