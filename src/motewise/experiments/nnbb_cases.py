"""The networks and schemes behind the NNBB paper's figures, and what was measured in each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.intervals import mean_interval
from motewise.alarm.settings import AlarmSettings
from motewise.experiments.alarm_runs import alarm_point
from motewise.experiments.runner import run_points
from motewise.experiments.store import RunStore

FULL_LENGTH = 40_000
QUICK_LENGTH = 8_000
GENTLE_RATE = 0.01
_GENTLE = {"nnbb.learning_rate": GENTLE_RATE}
_WIDE = _GENTLE | {"nnbb.hidden": [15, 15]}
_STATIC = {"fading_lasts": 10**9}
_SERIES: dict[str, tuple[str, dict[str, Any]]] = {
    "nnbb": ("nnbb", {}),
    "nnbb-zeroed": ("nnbb", {"nnbb.context": "zero"}),
    "mab": ("mab", {}),
    "mab-slow": ("mab", {"mab.schedule": "harmonic"}),
    "aloha": ("aloha", {}),
    "random": ("random", {}),
    "nnbb-1x10": ("nnbb", {"nnbb.hidden": [10]}),
    "nnbb-2x15": ("nnbb", {"nnbb.hidden": [15, 15]}),
    "nnbb-thompson": ("nnbb-thompson", {}),
    "nnbb-ucb": ("nnbb-ucb", {}),
    "gentle-scaled": ("nnbb", _GENTLE | {"nnbb.context": "scaled"}),
    "gentle-zeroed": ("nnbb", _GENTLE | {"nnbb.context": "zero"}),
    "gentle-1x10-scaled": ("nnbb", _GENTLE | {"nnbb.context": "scaled", "nnbb.hidden": [10]}),
    "gentle-1x10-zeroed": ("nnbb", _GENTLE | {"nnbb.context": "zero", "nnbb.hidden": [10]}),
}
_VARIANTS = [name for name in _SERIES if "thompson" in name or "ucb" in name or "gentle" in name]
_CONTEXT_SERIES: dict[str, tuple[str, dict[str, Any]]] = {
    "wide-scaled": ("nnbb", _WIDE | {"nnbb.context": "scaled"}),
    "wide-zeroed": ("nnbb", _WIDE | {"nnbb.context": "zero"}),
    "static": ("nnbb", _STATIC),
    "static-wide-scaled": ("nnbb", _STATIC | _WIDE | {"nnbb.context": "scaled"}),
}
_SERIES |= _CONTEXT_SERIES
_RIVALS = ("mab", "mab-slow", "aloha", "random")
_KEPT = ("success", "alarm", "curve")
SHAPES = ("nnbb", "nnbb-1x10", "nnbb-2x15")


class Case(NamedTuple):
    """One point of a figure. Figures that hold the same case share its runs."""

    series: str
    devices: int
    channels: int
    reach: float
    alarms: int


@dataclass(frozen=True)
class Design:
    """The values along each axis. The paper's prose fixes only some of them."""

    alarms: int = FULL_LENGTH
    shape_alarms: int = FULL_LENGTH
    """The length of the runs that compare hidden layers, which cost the most."""
    devices: tuple[int, ...] = (10, 20, 30, 40, 50, 60)
    channels: tuple[int, ...] = (2, 3, 4, 5, 6)
    reaches: tuple[float, ...] = (1, 2, 3, 4)
    shape_channels: tuple[int, ...] = (2, 3, 4, 5, 6)

    @classmethod
    def of(cls, quick: bool, alarms: int) -> "Design":
        """The full design, or the fewest points that the paper's claims need."""
        if not quick:
            return cls(alarms, alarms)
        return cls(alarms, min(alarms, QUICK_LENGTH), (10, 20, 60), (2, 4, 5, 6), (1, 3, 4), (5, 6))

    def figures(self) -> dict[str, list[Case]]:
        """Each figure's cases, by the ending of its file's stem."""
        main, usual, short = ("nnbb", "nnbb-zeroed", *_RIVALS), [self.alarms], [self.shape_alarms]
        axes: dict[str, Sequence[Sequence[Any]]] = {
            "figure_5": (main, self.devices, (2, 4, 5), [3], usual),
            "figure_6": (main, (20, 60), self.channels, [3], usual),
            "figure_7": (("nnbb", *_RIVALS), (40, 60), [5], self.reaches, usual),
            "figure_8": ((*SHAPES, *_RIVALS), [40], self.shape_channels, [3], short),
            "figure_9": (SHAPES, [40], (6, 5), [3], short),
            "future_work": ((*main[:2], *_VARIANTS, "aloha"), [60], [4], [3], usual),
            # A zeroed context hides the fading, so one such series serves for both kinds.
            "context": ((*main[:2], *_CONTEXT_SERIES), [10], [2], [3], usual),
        }
        return {name: [Case(*one) for one in product(*axis)] for name, axis in axes.items()}


class Measured(NamedTuple):
    """One case's runs."""

    success: Floats  # (runs,)
    alarms: Ints  # (stretches,): where each stretch of the learning curve ends
    curves: Floats  # (runs, stretches)


def measure(
    cases: Iterable[Case],
    runs: int,
    seed: int,
    store: RunStore,
    threads: int | None = None,
    scheduler: str | None = None,
) -> dict[Case, Measured]:
    """Simulate what `store` lacks."""
    # The long runs first, so that no core is left alone with one at the end.
    distinct = sorted(set(cases), key=lambda case: (case.series in SHAPES[1:], case.channels, case))
    distinct.reverse()
    points = []
    for case in distinct:
        scheme, options = _SERIES[case.series]
        network = {name: value for name, value in case._asdict().items() if name != "series"}
        settings = AlarmSettings.parse(options | network | {"seed": seed})
        points.append(alarm_point(scheme, settings, curve=True))
    measured = {}
    results = run_points(points, runs, store, threads, scheduler)
    for case, rows in zip(distinct, results.rows, strict=True):
        success, alarms, curves = (np.array([row[name] for (row,) in rows]) for name in _KEPT)
        measured[case] = Measured(success, alarms[0], curves)
    return measured


def success_table(
    cases: Iterable[Case], measured: Mapping[Case, Measured], curves: bool = False
) -> pd.DataFrame:
    """A row a case, or for `curves` a row a stretch of its run: mean success and its interval."""
    tables = []
    for case in cases:
        one = measured[case]
        means = mean_interval(one.curves if curves else one.success[:, None])
        columns = case._asdict() | {"runs": len(one.success)}
        columns |= {"alarm": one.alarms} if curves else {}
        columns |= dict(zip(("success", "low", "high"), np.clip(means, 0, 1), strict=True))
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
