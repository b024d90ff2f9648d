"""`motewise sweep` and `motewise reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, app, command
from motewise.cli.terminal import show_json, show_table

_RUNNING = (
    Option("scheduler", str, "ADDRESS", "Run on a Dask cluster: its address or scheduler file."),
    options.THREADS,
    options.JSON,
)
_OUT = "For the tables, the figures and the finished runs."


@command(app, options.output(_OUT, "motewise-sweep"), options.BASELINE, *_RUNNING)
def sweep(
    given: Given,
    grid: Annotated[
        Path, Argument(metavar="GRID.toml", help="job, runs, [settings], and lists under [grid].")
    ],
    json: bool,
) -> None:
    """Run a grid of settings to one table. Repeat the command to resume."""
    from motewise.experiments.sweep import sweep

    result = sweep(grid, **given)
    if json:
        show_json(result.runs)
    else:
        show_table(result.summary)
    runs = given["out"] / "runs.csv"
    log.info(f"Each run is a row of {runs}. Figures and table.tex are beside it.")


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
def reproduce(given: Given, json: bool) -> None:
    """Redraw both papers' figures and test their claims. Repeat the command to resume."""
    from motewise.experiments.reproduce import reproduce

    result = reproduce(**given)
    if json:
        show_json(result.claims)
    else:
        for (name, kind), rows in result.claims.groupby(["paper", "kind"], sort=False):
            print(f"{name}, {kind}s:")
            for verdict, claim in zip(rows["verdict"], rows["claim"], strict=True):
                print(f"  {verdict:<15}{claim}")
    log.info(f"The measurements and figures are in {result.page}.")
