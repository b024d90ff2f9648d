"""What the rest of a history says about each gap: the columns that the corrector learns from."""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Array
from motewise.sensing.fill.gaps import Gaps
from motewise.sensing.fill.guesses import from_like_rounds
from motewise.sensing.series import (
    TINY,
    blur,
    changes,
    contrasts,
    correlation,
    residuals,
    ridge_for,
)

_RANKED, _NEIGHBOURS, _DETAILED = 24, 12, 5
"""The most alike sensors: how many are kept, describe a round, and are described one by one."""

_TREND = 13
"""Rounds on each side. What is slower than this does not decide which sensors are alike."""

_PRIOR = 0.05
"""The weight of a series' whole history beside a window that is full of readings."""

_ANALOGUES, _ANALOGUE_BLOCK = 10, 1000
"""How many like rounds are averaged, and about how many rounds are searched for them."""


class Panel:
    """One quantity's series (n, rounds), completed from several `guesses` at their gaps."""

    def __init__(self, series: Array, guesses: list[Array], day: int) -> None:
        self.seen, self.day = np.isfinite(series), min(day, series.shape[1])
        self.weight = self.seen.astype(np.float32)
        middle = np.median(guesses, axis=0)
        self.guesses = [*guesses, from_like_rounds(middle, ~self.seen)]
        self.values = np.where(self.seen, series, (middle + self.guesses[-1]) / 2)
        self.centred = self.values - self.values.mean(axis=1, keepdims=True)
        self.residual = residuals(self.centred, 0.2 * ridge_for(series))
        """What the other sensors do not explain."""
        trend = blur(self.centred, _TREND) / blur(np.ones(series.shape[1], np.float32), _TREND)
        quick = self.centred - 0.9 * trend
        self.kink = np.zeros_like(self.values)
        self.kink[:, 1:-1] = -np.diff(self.values, 2) / 2
        self.surprise = contrasts(quick, ridge_for(series)) @ self.kink
        """What neither they nor the adjacent rounds explain."""
        self.likeness = correlation(quick)
        np.fill_diagonal(self.likeness, -1)
        order = np.argsort(-self.likeness, axis=1, kind="stable")
        self.ranked = order[:, : min(_RANKED, len(series) - 1)]
        least = 1e-4 * self.values.std() + TINY
        self.usual_surprise, self.usual_residual = (
            np.average(np.abs(each), 1, self.weight, keepdims=True) + least
            for each in (self.surprise, self.residual)
        )

    def nearby(self, values: Array, window: int, usual: Array | float = 0.0) -> Array:
        """The mean of `values` over the readings in a window, leaning on `usual` if few."""
        total = blur(self.weight, window) + _PRIOR
        return np.asarray((blur(values * self.weight, window) + _PRIOR * usual) / total)

    def daily(self, values: Array) -> Array:
        """The mean of `values` over the readings at each round's time of day, shrunk to 0."""
        count, rounds = values.shape
        padding = (0, 0), (0, 0), (0, -rounds % self.day)
        padded = np.pad([values * self.weight, self.weight], padding)
        total, readings = padded.reshape(2, count, -1, self.day).sum(axis=2)
        return np.asarray((total / (readings + 1)).take(np.arange(rounds) % self.day, axis=1))


class Clues:
    """The columns for some gaps of one panel."""

    def __init__(self, panel: Panel, gaps: Gaps) -> None:
        self.panel, self.gaps = panel, gaps
        self.base = gaps.at(panel.values)
        self.line = -gaps.bulge(panel.values)
        self.distances = np.abs([gaps.round - gaps.before, gaps.after - gaps.round])
        usual = panel.usual_surprise
        self.unrest = gaps.at(panel.nearby(np.abs(panel.surprise), 9, usual) + usual) / 2
        growth = np.maximum(panel.usual_residual / usual, 1)[gaps.series, 0]
        self.guesses = [gaps.at(guess) - self.base for guess in panel.guesses]
        scale = self.unrest * np.minimum(np.sqrt(self.distances.min(axis=0)), growth)
        self.scale = (scale + np.std(self.guesses, axis=0)).astype(np.float32)
        """About how wrong `base` will be."""
        ranked = panel.ranked[gaps.series]
        silent = ~panel.seen[ranked, gaps.round[:, None]]
        found = np.take_along_axis(ranked, np.argsort(silent, axis=1, kind="stable"), 1).T
        self.nearest = [*found[:_DETAILED].copy(), *[gaps.series] * (_DETAILED - len(found))]
        """Each gap's most alike sensors, those with a reading first; itself if they are few."""

    def differences(self) -> Iterator[Array]:
        """Other estimates less `base`, and nearby moves. The first is a straight line's."""
        panel, gaps = self.panel, self.gaps
        values, residual = panel.values, panel.residual
        yield from (self.line, self.line + gaps.bend(values), *self.guesses)
        edges = gaps.sides(values)
        yield from (edge - self.base for edge in edges)
        for outward in (1, 2, 4):
            yield from np.subtract(gaps.sides(values, outward=outward), edges)
        yield from (gaps.at(values, shift=shift) - self.base for shift in (-2, -1, 1, 2))
        yield from (*gaps.sides(panel.surprise), *gaps.sides(residual))
        yield from (gaps.at(residual), gaps.bulge(residual))
        for window in (5, 25, 121):
            yield gaps.at(panel.nearby(residual, window) - residual)
        for rows in self.nearest:
            value = gaps.at(values, rows)
            yield from (value - self.base, gaps.bulge(values, rows) + self.line)
            yield from (gaps.at(panel.surprise, rows), gaps.at(residual, rows))
            yield from (gaps.at(values, rows, shift) - value for shift in (-1, 1))
        yield from (*self._network(), *self._other_days(), *self._jumps(), *self._analogues())

    def circumstances(self) -> Iterator[Array]:
        """The gap's length and company, and how lively things are around it."""
        panel, gaps, usual = self.panel, self.gaps, self.panel.usual_surprise
        yield from (*self.distances, self.distances.sum(axis=0), gaps.progress)
        reporting, first = panel.weight.mean(axis=0, keepdims=True), 0 * gaps.series
        yield from (gaps.at(reporting, first, shift) for shift in (-1, 0, 1))
        yield from (*gaps.sides(reporting, first), self.base, np.log(self.scale))
        yield gaps.at(panel.centred) / (panel.centred.std(axis=1) + TINY)[gaps.series]
        yield self.unrest / self.scale
        yield from (each[gaps.series, 0] / self.scale for each in (usual, panel.usual_residual))
        yield gaps.at(panel.nearby(np.abs(panel.surprise), 3, usual)) / self.scale
        yield gaps.at(panel.nearby(np.abs(panel.residual), 25, panel.usual_residual)) / self.scale
        surprises = (np.abs(panel.surprise) / usual * panel.weight).mean(axis=0)
        yield (surprises / (reporting[0] + _PRIOR))[gaps.round]
        yield blur((np.abs(panel.kink) / usual).mean(axis=0), 3)[gaps.round]
        for rows in self.nearest:
            yield from (gaps.at(panel.weight, rows), panel.likeness[gaps.series, rows])
        yield from self._repeats()

    def _network(self) -> Iterator[Array]:
        """Where the whole network stands, and how it moves around the gap."""
        gaps, values = self.gaps, self.panel.values
        yield from np.quantile(values, [0.1, 0.5, 0.9], axis=0)[:, gaps.round] - self.base
        level, first = values.mean(axis=0, keepdims=True), 0 * gaps.series
        yield gaps.bulge(level, first) + self.line
        for outward in (1, 3):
            yield from np.subtract(gaps.sides(level, first, outward), gaps.sides(level, first))

    def _other_days(self) -> Iterator[Array]:
        """What the sensor did at this time on the day before, on the next, and on a mean day."""
        panel, gaps = self.panel, self.gaps
        values, residual = panel.values, panel.residual
        for shift in (-panel.day, panel.day):
            inside = (gaps.round + shift >= 0) & (gaps.round + shift < values.shape[1])
            yield inside * (gaps.at(residual, shift=shift) - gaps.at(residual))
            yield inside * (gaps.bulge(values, shift=shift) + self.line)
        yield gaps.at(panel.daily(residual) - residual)
        for each in (values, residual):
            yield gaps.bulge(np.cumsum(panel.daily(changes(each)), axis=1) - each)

    def _jumps(self) -> Iterator[Array]:
        """The gap's rise, put where alike sensors moved, or where this one moves on most days."""
        panel = self.panel
        moves = np.abs(changes(panel.values))
        activity = (moves / (moves.mean(axis=1, keepdims=True) + TINY)) ** 2
        alike = np.maximum(panel.likeness, 0) ** 4
        alike /= alike.sum(axis=1, keepdims=True) + TINY
        around = alike @ (activity * panel.weight) / (alike @ panel.weight + _PRIOR)
        for pace in (around, panel.daily(activity)):
            yield self.gaps.paced(panel.values, pace + _PRIOR) - self.base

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
            if len(pool) <= _ANALOGUES or not panel.ranked.size:
                continue
            around = panel.centred[panel.ranked[row, :_NEIGHBOURS], span]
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
