"""What the rest of a history says about each gap: the features that the corrector learns from.

A feature has a name, and a value for each gap, or a row of values for each side or neighbour.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Ints
from motewise.sensing.fill.gaps import Gaps
from motewise.sensing.fill.guesses import MIDDLE_VIEW, from_like_rounds, guess_gaps
from motewise.sensing.fill.spectra import smooth
from motewise.sensing.series import (
    TINY,
    blur,
    changes,
    contrasts,
    correlation,
    residuals,
    ridge_for,
)

_RANKED, _NEIGHBOURS = 24, 5
"""Of so many most alike sensors, a gap is described by the first few that have a reading."""

_TREND = 13
"""Rounds on each side. What is slower than this does not decide which sensors are alike."""

_PRIOR = 0.05
"""The weight of a series' whole history beside a window that is full of readings."""

_SHARPNESS = 4
"""Other sensors count as alike by this power of their correlation."""

_PHASES = np.pi / 2 * np.arange(4)[:, None]  # so that each sine has its cosine
_MOST_ROWS = 100_000


class Table(NamedTuple):
    """A row for each gap."""

    series: Ints
    round: Ints
    base: Array
    """The smoothers' estimate."""
    scale: Array
    """About how wrong that is."""
    differences: Array
    """Other estimates less `base`, and nearby moves. They are in units of `scale`, so that one
    model serves calm and lively sensors alike."""
    context: Array
    """The gap's length and company, and how lively things are around it."""

    @classmethod
    def joined(cls, tables: list["Table"]) -> "Table":
        return cls(*map(np.concatenate, zip(*tables, strict=True)))

    def part(self, rows: Ints | Bools) -> "Table":
        return Table(*(field[rows] for field in self))


def tabulate(
    series: Array,
    wanted: Bools,
    numbers: Ints,
    quantity: Ints,
    day: int,
    random: np.random.Generator,
) -> Iterator[Table]:
    """Describe the `wanted` gaps of a group's `series`, a limited number at a time.

    The series are in order of `quantity`, and `numbers` name them. A `day` has so many rounds.
    """
    parts = [np.flatnonzero(quantity == each) for each in np.unique(quantity)]
    guesses = [guess_gaps(series[rows], random) for rows in parts]
    start = np.vstack([each["without jumps"] for each in guesses])
    joint = smooth(start, np.isnan(series), MIDDLE_VIEW, random)
    for rows, each in zip(parts, guesses, strict=True):
        each["with all quantities"] = joint[rows]
        panel = _Panel(series[rows], each, day)
        cells = Gaps.of(wanted[rows], panel.seen)
        for first in range(0, len(cells.series), _MOST_ROWS):
            gaps = Gaps(*(field[first : first + _MOST_ROWS] for field in cells))
            base, scale, differences, context = panel.features(gaps)
            context["quantity"] = quantity[rows][gaps.series]
            columns = _columns(differences) / scale[:, None], _columns(context)
            yield Table(numbers[rows][gaps.series], gaps.round, base, scale, *columns)


def _columns(features: dict[str, Array]) -> Array:
    return np.vstack([*features.values()], dtype=np.float32).T.copy()


class _Panel:
    """One quantity's series (n, rounds), completed from several `guesses` at their gaps."""

    def __init__(self, series: Array, guesses: dict[str, Array], day: int) -> None:
        self.seen, self.day = np.isfinite(series), min(day, series.shape[1])
        self.weight = self.seen.astype(np.float32)
        middle = np.median([*guesses.values()], axis=0)
        self.guesses = guesses | {
            "from like rounds": (like := from_like_rounds(middle, ~self.seen))
        }
        self.values = np.where(self.seen, series, (middle + like) / 2)

    def nearby(self, values: Array, window: int, usual: Array | float = 0.0) -> Array:
        """The mean of `values` over the readings in a window, leaning on `usual` if few."""
        total = blur(self.weight, window) + _PRIOR
        return np.asarray((blur(values * self.weight, window) + _PRIOR * usual) / total)

    def daily(self, values: Array) -> Array:
        """The mean of `values` over the readings at each round's time of day, shrunk to 0."""
        count, rounds = values.shape
        padded = np.pad(
            [values * self.weight, self.weight], ((0, 0), (0, 0), (0, -rounds % self.day))
        )
        total, readings = padded.reshape(2, count, -1, self.day).sum(axis=2)
        return np.asarray((total / (readings + 1))[:, np.arange(rounds) % self.day])

    def features(self, gaps: Gaps) -> tuple[Array, Array, dict[str, Array], dict[str, Array]]:
        """The fields of a `Table`: base, scale, and the differences and the context by name."""
        values, weight, nearby, daily = self.values, self.weight, self.nearby, self.daily
        at, sides, bulge, now = gaps.at, gaps.sides, gaps.bulge, gaps.round
        centred, ridge = values - values.mean(axis=1, keepdims=True), ridge_for(values)
        quick = centred - 0.9 * blur(centred, _TREND) / blur(np.ones_like(values[0]), _TREND)
        # The other sensors do not explain a residual, and the adjacent rounds no innovation either.
        residual = residuals(centred, 0.2 * ridge)
        innovation = contrasts(quick, ridge) @ np.pad(np.diff(values, 2) / -2, ((0, 0), (1, 1)))
        sizes = np.abs([innovation, residual])
        usual = (sizes * weight).sum(2, keepdims=True) / weight.sum(1, keepdims=True)
        usual += 1e-4 * values.std() + TINY
        likeness = correlation(quick) - 2 * np.eye(len(values), dtype=np.float32)

        base, line, edges = at(values), -bulge(values), sides(values)
        guesses = {name: at(guess) - base for name, guess in self.guesses.items()}
        distances = np.abs([now - gaps.before, gaps.after - now])
        volatility = at(nearby(sizes[0], 9, usual[0]) + usual[0]) / 2
        usual_here = usual[:, gaps.series, 0]
        growth = np.minimum(distances.min(axis=0) ** 0.5, (usual_here[1] / usual_here[0]).clip(1))
        scale = (volatility * growth + np.std([*guesses.values()], axis=0)).astype(np.float32)

        ranked = np.argsort(-likeness, kind="stable")[gaps.series, :_RANKED]
        # The sensor itself is last, and stands in where the others are few.
        order = np.argsort(~self.seen[ranked, now[:, None]], kind="stable")
        others = gaps._replace(
            series=np.take_along_axis(ranked, order.take(range(_NEIGHBOURS), 1, mode="clip"), 1).T
        )
        differences = guesses | {
            "straight line": line,
            "edges": edges - base,
            **{f"{k} beyond the edges": sides(values, k) - edges for k in (1, 2, 4)},
            "adjacent rounds": at(values, np.add.outer([-2, -1, 1, 2], now)) - base,
            "innovation at the edges": sides(innovation),
            "residual at the edges": sides(residual),
            "residual": at(residual),
            "residual's bulge": bulge(residual),
            **{f"residual within {k}": at(nearby(residual, k) - residual) for k in (5, 25, 121)},
            "neighbours": others.at(values) - base,
            "neighbours' bulge": others.bulge(values) + line,
            "neighbours' innovation": others.at(innovation),
            "neighbours' residual": others.at(residual),
            **{
                f"neighbours {k} on": others.at(values, now + k) - others.at(values)
                for k in (-1, 1)
            },
            "residual on a mean day": at(daily(residual) - residual),
        }
        for name, each in ("value", values), ("residual", residual):
            differences[f"{name}'s bulge on a mean day"] = bulge(
                daily(changes(each)).cumsum(1) - each
            )
        for shift in -self.day, self.day:
            inside = (now + shift >= 0) & (now + shift < values.shape[1])
            moved = at(residual, now + shift) - at(residual), bulge(values, shift) + line
            differences[f"{shift} rounds on"] = inside * moved
        # The gap's rise is put where alike sensors moved, or where this one moves on most days.
        moves = np.abs(changes(values))
        activity = (moves / (moves.mean(axis=1, keepdims=True) + TINY)) ** 2
        alike = likeness.clip(0) ** _SHARPNESS
        alike /= alike.sum(axis=1, keepdims=True) + TINY
        around = alike @ (activity * weight) / (alike @ weight + _PRIOR)
        differences["jump with the others"] = gaps.paced(values, around + _PRIOR) - base
        differences["jump at its hour"] = gaps.paced(values, daily(activity) + _PRIOR) - base

        # A gateway that serves its cache makes many sensors repeat their readings together.
        known = weight * np.roll(weight, 1, axis=1)
        same = known * (values == np.roll(values, 1, axis=1))
        rate = same.sum(axis=1, keepdims=True) / (known.sum(axis=1, keepdims=True) + 1)
        together = correlation(same - rate * known).clip(0) ** _SHARPNESS
        repeats = at(
            (together @ same + 1e-3 * rate) / (together @ known + 1e-3), np.add.outer([0, 1], now)
        )
        reporting = weight.mean(axis=0)
        context = {
            "rounds to the edges": distances,
            "length": distances.sum(axis=0),
            "progress": gaps.progress,
            "share reporting": reporting.take(
                [now - 1, now, now + 1, gaps.before, gaps.after], mode="clip"
            ),
            "time of day": np.sin(np.outer([1, 1, 2, 2], now / self.day) * 2 * np.pi + _PHASES),
            "round": now / len(reporting),
            "value": base,
            "standard score": at(centred / (centred.std(axis=1, keepdims=True) + TINY)),
            "log scale": np.log(scale),
            "volatility": volatility / scale,
            "usual sizes": usual_here / scale,
            "innovations nearby": at(nearby(sizes[0], 3, usual[0])) / scale,
            "residuals nearby": at(nearby(sizes[1], 25, usual[1])) / scale,
            "innovations of all": ((sizes[0] / usual[0] * weight).mean(0) / (reporting + _PRIOR))[
                now
            ],
            "neighbours reporting": others.at(weight),
            "neighbours' likeness": likeness[gaps.series, others.series],
            "chance of a repeat": repeats,
            "move of a repeat": repeats * (edges - base) / scale,
            "repeats at the edges": sides(same),
            "repeats nearby": at(nearby(same, 25, rate)),
        }
        return base, scale, differences, context
