"""A grid of settings, run to one tidy table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.intervals import choose_baseline, mean_interval, paired_differences
from motewise._runtime.progress import log, notes_once
from motewise._runtime.settings import merged
from motewise.alarm.catalogue import BUILT_IN
from motewise.experiments.alarm_runs import prepare_alarms
from motewise.experiments.grid import Grid, SweepFiles, dotted
from motewise.experiments.runner import Point, Rows, Runner, digest
from motewise.experiments.store import open_store
from motewise.files.toml import read_toml
from motewise.files.writing import PathLike, refuse_overwrite
from motewise.readings.quantities import UNNAMED
from motewise.report.paper import latex_table, plot_estimates, result_files, write_results

_HEADLINES = {"alarm compare": "success", "sense compare": "cost", "sense replay": "rmse"}
_FILES = ("runs", "summary", "differences"), ("summary", "differences")  # tables, then figures
_COMPARED = ["scheme", "method"]
_ROW_NAMES = ["method", "quantity", "unit"]  # what tells the rows of one run apart


@dataclass(frozen=True)
class Sweep:
    """What `sweep` measured.

    >>> grid = {"settings": {"alarms": 200}, "grid": {"scheme": ["random", "aloha"]}}
    >>> sweep(grid).differences[["scheme", "baseline"]].values.tolist()
    [['aloha', 'random']]
    """

    runs: pd.DataFrame
    """A row a run: the values that vary, `seed`, `run`, the measures, then all other settings."""
    summary: pd.DataFrame
    """A row a point: the values that vary, the mean measures, and the first one's 95% interval."""
    reused: int
    """Runs that an earlier sweep had done."""
    differences: pd.DataFrame
    """Each point's first measure less the baseline's, run by run, with its 95% interval."""


def sweep(
    grid: PathLike | Mapping[str, Any],
    *,
    out: PathLike | None = None,
    baseline: str | float | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Run every combination of a grid file's settings, or of a dictionary of the same shape.

    With `out`, each run is kept in that folder as it ends, so that a repeated call does only what
    is missing, and the tables and figures are written there. `baseline` overrides the grid's.
    `scheduler` is the address of a Dask scheduler, or its scheduler file; the numbers are the same
    as on `threads`.

    >>> grid = {"scheme": ["aloha"], "channels": [2, 4]}
    >>> result = sweep({"settings": {"alarms": 200}, "grid": grid})
    >>> result.summary["success"].is_monotonic_increasing
    True
    """
    file = None if isinstance(grid, Mapping) else Path(grid)
    values = grid if isinstance(grid, Mapping) else read_toml(grid)
    files = SweepFiles(file.parent if file else Path())
    try:
        parsed = Grid.parse(values if baseline is None else {**values, "baseline": baseline})
        combinations = parsed.points()
        with notes_once():
            prepared = [_prepare(parsed, varied, files) for varied in combinations]
        _check_baseline(parsed, combinations)
    except InputError as error:
        raise InputError(f"{file}: {error}" if file else str(error)) from None
    if out is not None:
        refuse_overwrite(result_files(out, *_FILES), [file, *files.tables])
    points, described = zip(*prepared, strict=True)

    with open_store(out) as store:
        results, reused = Runner(store, threads, scheduler).run(points, parsed.runs_each)
    measure = _HEADLINES[parsed.job]
    varying = [name for varied in combinations for name in varied]
    runs, summary = _tables(measure, varying, pd.DataFrame(described), results)
    labels = _compared_first(summary, parsed.baseline)
    differences = paired_differences(
        runs, parsed.baseline, measure=measure, compared=labels[0], within=labels[1:]
    )
    if out is not None:
        figures = [plot_estimates(one, labels, measure, summary) for one in (summary, differences)]
        if figures[0] is None:
            log.info("There are too many points for a figure; draw yours from summary.csv.")
        latex = latex_table(summary.drop(columns="runs"), differences, measure=measure)
        write_results(out, *_FILES, runs, summary, differences, *figures, latex=latex)
    return Sweep(runs, summary, reused, differences)


def _check_baseline(grid: Grid, combinations: Sequence[Mapping[str, Any]]) -> None:
    """Refuse an unknown baseline before any work, where the grid names all that is compared."""
    shared = [grid.settings[name] for name in _COMPARED if name in grid.settings]
    if shared or any(name in varied for varied in combinations for name in _COMPARED):
        values = (value for varied in combinations for value in varied.values())
        choose_baseline(grid.baseline, map(_cell, [*shared, *values]))


def _compared_first(summary: pd.DataFrame, baseline: object) -> list[str]:
    """The columns that tell points apart. The first holds the baseline, or else the rivals."""
    labels = list(summary.columns[: list(summary).index("runs")])

    def rank(name: str) -> tuple[bool, ...]:
        values = set(summary[name].map(str))
        return str(baseline) not in values, len(values) == 1, name not in _COMPARED

    first = min(labels, key=rank)
    return [first, *(name for name in labels if name != first)]


def _prepare(grid: Grid, varied: dict[str, Any], files: SweepFiles) -> tuple[Point, dict[str, Any]]:
    """A point, and every setting that applies to it, with its default where none was given."""
    prepare = prepare_alarms
    if grid.job != "alarm compare":  # slow to import
        from motewise.experiments.sensing_runs import prepare_comparison, prepare_replay

        prepare = prepare_comparison if grid.job == "sense compare" else prepare_replay
    where = ", ".join(f"{name} = {_cell(value)}" for name, value in varied.items())
    given = grid.settings | varied
    values = dict(given)
    if "radio" in values:  # short for its model, which must not displace the rest of the group
        values["radio.model"] = values.pop("radio")
    try:
        point, settings = prepare(merged(values), files)
    except InputError as error:
        raise InputError(f"{error} (at {where})" if where else str(error)) from None
    # Of the schemes' groups of settings, only the point's own applies. A layout has no `devices`.
    unused = {"runs", *BUILT_IN} - {given.get("scheme", "").lower().partition("-")[0]}
    row = dotted(
        settings.model_dump(exclude=unused | {"devices"} if "sensors" in given else unused)
    )
    return replace(point, label=where), {name: _cell(one) for name, one in (given | row).items()}


def _cell(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return f"frame {digest(value)[:8]}"
    if isinstance(value, list | tuple):
        return json.dumps(value, default=str)
    return value if isinstance(value, int | float | np.number | None) else str(value)


def _tables(
    headline: str, varying: list[str], described: pd.DataFrame, results: list[list[Rows]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs and their summary. `described` holds each point's settings."""
    measured = pd.DataFrame(
        {"point": point, "run": run} | row
        for point, runs in enumerate(results)
        for run, rows in enumerate(runs)
        for row in rows
    )
    gapped = described.columns[described.isna().any()]
    described[gapped] = described[gapped].convert_dtypes()  # a gap must not turn 60 into 60.0
    runs = described.loc[measured["point"]].reset_index(drop=True)
    if "method" in runs and "method" in measured:
        measured["method"] = measured["method"].fillna(runs["method"])
    runs[measured.columns] = measured
    named = ["quantity", "unit"] if set(runs.get("quantity", ())) - {UNNAMED} else []
    labels = list(dict.fromkeys([*varying, *runs.columns.intersection([*_COMPARED, *named])]))
    others = measured.columns.difference(["point", "run", "run_seed", *_ROW_NAMES], sort=False)
    measures = list(dict.fromkeys([headline, *others]))
    order = dict.fromkeys([*labels, "seed", "run", *measures, *measured, *described])
    groups = runs.groupby(
        ["point", *runs.columns.intersection(_ROW_NAMES)], sort=False, dropna=False
    )
    summary = groups.head(1)[labels].reset_index(drop=True).assign(runs=len(results[0]))
    # Each group has one row in each run, so the headline's values form a table (runs, groups).
    values = runs.assign(group=groups.ngroup()).pivot(index="run", columns="group", values=headline)
    summary[headline], low, high = mean_interval(values.to_numpy(float))
    summary["low"], summary["high"] = (
        low.clip(0),
        high.clip(0, 1 if headline == "success" else None),
    )
    summary = summary.join(groups[measures[1:]].mean().reset_index(drop=True))
    return runs[list(order)].drop(columns="point"), summary
