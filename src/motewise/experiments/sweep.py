"""A grid of settings, run to one tidy table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.intervals import mean_interval
from motewise._runtime.paired import choose_baseline, paired_differences
from motewise._runtime.progress import log
from motewise._runtime.settings import Settings, nested
from motewise.alarm.catalogue import BUILT_IN
from motewise.experiments.alarm_runs import prepare_alarms
from motewise.experiments.digests import digest
from motewise.experiments.grid import Grid, dotted
from motewise.experiments.points import Point, Rows
from motewise.experiments.runner import run_points
from motewise.experiments.store import RunStore
from motewise.experiments.sweep_files import SweepFiles
from motewise.files.toml import read_toml
from motewise.files.writing import PathLike, refuse_overwrite, write_table
from motewise.report.estimate_plots import plot_estimates
from motewise.report.paper import paper_files, write_for_paper
from motewise.sensing.quantities import UNNAMED

_HEADLINES = {"alarm compare": "success", "sense compare": "cost", "sense replay": "rmse"}
_FILES = ("runs.csv", "summary.csv", *paper_files("summary", "differences"))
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
        combinations = list(parsed.combinations())
        points, settings = zip(*(_prepare(parsed, one, files) for one in combinations), strict=True)
        _check_baseline(parsed, combinations)
    except InputError as error:
        raise InputError(f"{file}: {error}" if file else str(error)) from None
    targets = [] if out is None else [Path(out, name) for name in _FILES]
    refuse_overwrite(targets, [file, *files.tables])

    with RunStore(out) as store:
        results = run_points(points, parsed.runs_each, store, threads, scheduler)
    runs, summary = _tables(parsed, combinations, settings, results.rows)
    measure = _HEADLINES[parsed.job]
    labels = _compared_first(summary, parsed.baseline)
    differences = paired_differences(
        runs, parsed.baseline, measure=measure, compared=labels[0], within=labels[1:]
    )
    if out is not None:
        for table, target in zip((runs, summary), targets, strict=False):
            write_table(table, target)
        tables = {"summary": summary, "differences": differences}
        figures = {
            name: plot_estimates(table, labels, measure, summary) for name, table in tables.items()
        }
        if figures["summary"] is None:
            log.info("There are too many points for a figure; draw yours from summary.csv.")
        write_for_paper(Path(out), summary.drop(columns="runs"), differences, measure, **figures)
    return Sweep(runs, summary, results.reused, differences)


def _check_baseline(grid: Grid, combinations: Sequence[Mapping[str, Any]]) -> None:
    """Refuse an unknown baseline before any work, where the grid names all that is compared."""
    named = [{name: grid.fixed[name] for name in _COMPARED if name in grid.fixed}, *combinations]
    if any(name in one for one in named for name in _COMPARED):
        choose_baseline(grid.baseline, (_cell(value) for one in named for value in one.values()))


def _compared_first(summary: pd.DataFrame, baseline: object) -> list[str]:
    """The columns that tell points apart. The first holds the baseline, or else the rivals."""
    labels = list(summary.columns[: list(summary).index("runs")])

    def rank(name: str) -> tuple[bool, ...]:
        values = set(summary[name].map(str))
        return str(baseline) not in values, len(values) == 1, name not in _COMPARED

    first = min(labels, key=rank)
    return [first, *(name for name in labels if name != first)]


def _prepare(grid: Grid, varied: Mapping[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    prepare = prepare_alarms
    if grid.job != "alarm compare":  # slow to import
        from motewise.experiments.sensing_runs import prepare_comparison, prepare_replay

        prepare = prepare_comparison if grid.job == "sense compare" else prepare_replay
    where = ", ".join(f"{name} = {_cell(value)}" for name, value in varied.items())
    values = {**grid.fixed, **varied}
    if "radio" in values:  # short for its model, which must not displace the rest of the group
        values["radio.model"] = values.pop("radio")
    try:
        point, settings = prepare(nested(values), files)
    except InputError as error:
        raise InputError(f"{error} (at {where})" if where else str(error)) from None
    return replace(point, label=where), settings


def _cell(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return f"frame {digest(value)[:8]}"
    if isinstance(value, list | tuple):
        return json.dumps(value, default=str)
    return value if isinstance(value, int | float | np.number | None) else str(value)


def _tables(
    grid: Grid,
    combinations: Sequence[Mapping[str, Any]],
    settings: Sequence[Settings],
    results: Sequence[Sequence[Rows]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    measured = pd.DataFrame(
        {"point": point, "run": run} | row
        for point, runs in enumerate(results)
        for run, rows in enumerate(runs)
        for row in rows
    )
    described = pd.DataFrame(
        _settings_row({**grid.fixed, **varied}, one)
        for varied, one in zip(combinations, settings, strict=True)
    )
    gapped = described.columns[described.isna().any()]
    described[gapped] = described[gapped].convert_dtypes()  # a gap must not turn 60 into 60.0
    runs = described.loc[measured["point"]].reset_index(drop=True)
    if "method" in runs and "method" in measured:
        measured["method"] = measured["method"].fillna(runs["method"])
    runs[measured.columns] = measured
    varying = [name for varied in combinations for name in varied]
    named = ["quantity", "unit"] if set(runs.get("quantity", ())) - {UNNAMED} else []
    labels = list(dict.fromkeys([*varying, *runs.columns.intersection([*_COMPARED, *named])]))
    headline = _HEADLINES[grid.job]
    others = measured.columns.difference(["point", "run", "run_seed", *_ROW_NAMES], sort=False)
    measures = list(dict.fromkeys([headline, *others]))
    order = dict.fromkeys([*labels, "seed", "run", *measures, *measured, *described])
    return runs[list(order)].drop(columns="point"), _summary(runs, labels, measures)


def _settings_row(given: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Every setting that applies, with its default where none was given."""
    row = dotted(settings.model_dump(exclude={"runs"}))
    if "scheme" in given:
        unused = set(BUILT_IN) - {given["scheme"].lower().partition("-")[0]}
        row = {name: row[name] for name in row if name.partition(".")[0] not in unused}
    if "sensors" in given:
        row.pop("devices", None)
    return {name: _cell(value) for name, value in {**given, **row}.items()}


def _summary(runs: pd.DataFrame, labels: list[str], measures: list[str]) -> pd.DataFrame:
    keys = ["point", *runs.columns.intersection(_ROW_NAMES)]
    groups = runs.groupby(keys, sort=False, dropna=False)
    summary = groups.head(1)[labels].reset_index(drop=True)
    # Each group has one row in each run, so the headline's values form a table (runs, groups).
    order = np.argsort(groups.ngroup().to_numpy(), kind="stable")
    headline = runs[measures[0]].to_numpy(float)[order].reshape(len(summary), -1).T
    summary["runs"] = len(headline)
    summary[measures[0]], summary["low"], summary["high"] = mean_interval(headline)
    summary["low"] = summary["low"].clip(lower=0)
    summary["high"] = summary["high"].clip(upper=1 if measures[0] == "success" else None)
    return summary.join(groups[measures[1:]].mean().reset_index(drop=True))
