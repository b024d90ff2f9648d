"""`motewise sweep` and `motewise reproduce`."""

from pathlib import Path

import motewise
from motewise._runtime.progress import log
from motewise.cli.command import Given, Option, app, command
from motewise.cli.options import BASELINE, JSON, SEED, THREADS, output
from motewise.cli.terminal import Output

_RUNNING = (
    Option("--scheduler ADDRESS", str, "Run on a Dask cluster: its address or scheduler file."),
    THREADS,
    JSON,
)
_OUT = "For the tables, the figures and the finished runs."


@command(
    app,
    Option(
        "grid GRID.toml",
        Path,
        "A file with job, runs, [settings], and lists in [grid].",
        default=...,
    ),
    output(_OUT, "motewise-sweep"),
    BASELINE,
    *_RUNNING,
)
def sweep(given: Given, grid: Path) -> Output:
    """Run a grid of settings to one table. Repeat the command to resume."""
    result = motewise.sweep(grid, **given)
    log.info(f"Each run is a row of {given['out']}/runs.csv. Figures and table.tex are beside it.")
    return result.runs, result.summary


@command(
    app,
    Option("--quick", bool, "Few runs and points: minutes, with wide intervals."),
    Option("--paper NAME", str, "nnbb or learn-to-sense; both by default."),
    Option("--runs R", int, "Runs of each NNBB point; 100, or 4 if quick."),
    Option("--alarms T", int, "Alarms in each NNBB run; 40,000 by default."),
    SEED,
    output(_OUT, "motewise-reproduce"),
    *_RUNNING,
)
def reproduce(given: Given) -> Output:
    """Redraw both papers' figures and test their claims. Repeat the command to resume."""
    result = motewise.reproduce(**given)
    log.info(f"The measurements and figures are in {result.page}.")
    yield result.claims
    for (name, kind), rows in result.claims.groupby(["paper", "kind"], sort=False):
        yield f"{name}, {kind}s:"
        yield from (f"  {row.verdict:<15}{row.claim}" for row in rows.itertuples())
