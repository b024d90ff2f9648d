"""`motewise sweep` and `motewise reproduce`."""

from pathlib import Path

import motewise
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, app, command
from motewise.cli.terminal import Output

_RUNNING = (
    Option("scheduler", str, "ADDRESS", "Run on a Dask cluster: its address or scheduler file."),
    options.THREADS,
    options.JSON,
)
_OUT = "For the tables, the figures and the finished runs."


@command(
    app,
    options.argument(
        "grid", "GRID.toml", "A file with job, runs, [settings], and lists in [grid]."
    ),
    options.output(_OUT, "motewise-sweep"),
    options.BASELINE,
    *_RUNNING,
)
def sweep(given: Given, grid: Path) -> Output:
    """Run a grid of settings to one table. Repeat the command to resume."""
    result = motewise.sweep(grid, **given)
    log.info(f"Each run is a row of {given['out']}/runs.csv. Figures and table.tex are beside it.")
    return result.runs, result.summary


@command(
    app,
    options.flag("quick", "Few runs and points: minutes, with wide intervals."),
    Option("paper", str, "NAME", "nnbb or learn-to-sense; both by default."),
    Option("runs", int, "R", "Runs of each NNBB point; 100, or 4 if quick."),
    Option("alarms", int, "T", "Alarms in each NNBB run; 40,000 by default."),
    options.SEED,
    options.output(_OUT, "motewise-reproduce"),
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
