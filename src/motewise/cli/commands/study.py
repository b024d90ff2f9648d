"""`motewise study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from motewise.cli import options
from motewise.cli.groups import app
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json
from motewise.files.options import ReadOptions


@app.command("study")
@reads_tables
def study(
    read: ReadOptions,
    scenario: Annotated[
        Path | None, Argument(metavar="[SCENARIO.toml]", help="A file of paths and settings.")
    ] = None,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    channels: options.Channels = None,
    reach: options.Reach = None,
    hazards: options.Hazards = None,
    budget: options.Budget = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where the report, plan and tables go.")
    ] = Path("motewise-study"),
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Both jobs on one network, as one report. With no input, a built-in plant."""
    from motewise.study.findings import findings, recommendation
    from motewise.study.running import study_scenario
    from motewise.study.scenario import load_scenario
    from motewise.study.writing import check_folder, write_study

    alarm = {"alarm.channels": channels, "alarm.reach": reach}
    given = options.gather_settings(
        None, assignments, ["schemes"], budget=budget, seed=seed, **alarm
    )
    tables = {"sensors": sensors, "readings": readings, "hazards": hazards}
    loaded = load_scenario(scenario, tables, read, given)
    check_folder(loaded, out)
    result = study_scenario(loaded, threads)
    report = write_study(result, out, keep=scenario)
    advice, found = recommendation(result), findings(result)
    if as_json:
        facts = {"recommendation": advice, "findings": found, "designs": result.plant.summary}
        show_json({"report": report} | facts)
    else:
        print(" ".join(advice), *found, f"Report: {report}", sep="\n\n")
