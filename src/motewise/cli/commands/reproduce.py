"""`motewise reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.commands.sweep import Scheduler
from motewise.cli.groups import app
from motewise.cli.terminal import show_json


@app.command("reproduce")
def reproduce(
    quick: Annotated[
        bool, Option("--quick", help="Few runs and points: minutes, with wide intervals.")
    ] = False,
    paper: Annotated[
        str | None, Option(metavar="NAME", help="nnbb or learn-to-sense; both by default.")
    ] = None,
    runs: Annotated[
        int | None, Option(metavar="R", help="Runs of each NNBB point; 100, or 4 if quick.")
    ] = None,
    alarms: Annotated[
        int | None, Option(metavar="T", help="Alarms in each NNBB run; 40,000 by default.")
    ] = None,
    seed: options.Seed = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="For the figures, their data and the finished runs.")
    ] = Path("motewise-reproduce"),
    scheduler: Scheduler = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Redraw both papers' figures and test their claims. Repeat the command to resume."""
    from motewise.experiments.reproduce import reproduce

    given = options.gather_settings(
        None, None, quick=quick, paper=paper, runs=runs, alarms=alarms, seed=seed
    )
    result = reproduce(out, threads=threads, scheduler=scheduler, **given)
    if as_json:
        show_json(result.claims)
    else:
        for (name, kind), rows in result.claims.groupby(["paper", "kind"], sort=False):
            print(f"{name}, {kind}s:")
            for verdict, claim in zip(rows["verdict"], rows["claim"], strict=True):
                print(f"  {verdict:<15}{claim}")
    log.info(f"The measurements and figures are in {result.page}.")
