"""`motewise sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import app
from motewise.cli.terminal import show_json, show_table

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on a Dask cluster: its address, or its scheduler file."),
]

Baseline = Annotated[
    str | None,
    Option(metavar="NAME", help="Take paired differences from this one; the first by default."),
]


@app.command("sweep")
def sweep(
    grid: Annotated[
        Path, Argument(metavar="GRID.toml", help="job, runs, [settings], and lists under [grid].")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the tables, the figures and the finished runs.")
    ] = Path("motewise-sweep"),
    baseline: Baseline = None,
    scheduler: Scheduler = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Run a grid of settings to one table. Repeat the command to resume."""
    from motewise.experiments.sweep import sweep

    result = sweep(grid, out=out, baseline=baseline, threads=threads, scheduler=scheduler)
    if as_json:
        show_json(result.runs)
    else:
        show_table(result.summary)
    log.info(f"Each run is a row of {out / 'runs.csv'}. Figures and table.tex are beside it.")
