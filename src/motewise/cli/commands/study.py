"""`motewise study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from motewise.cli import options
from motewise.cli.groups import app
from motewise.cli.radio import Gateways, Links, Radio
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
    gateways: Gateways = None,
    links: Links = None,
    walls: options.Walls = None,
    limits: options.Limits = None,
    radio: Radio = None,
    budget: options.Budget = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where the report, plan and tables go.")
    ] = Path("motewise-study"),
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """From your files to one report of what to do. With no input, a built-in building."""
    from motewise.study.findings import findings
    from motewise.study.guesses import guesses
    from motewise.study.running import study_scenario
    from motewise.study.scenario import load_scenario
    from motewise.study.writing import check_folder, write_study

    alarm = {"alarm.channels": channels, "alarm.reach": reach, "alarm.radio.model": radio}
    given = options.gather_settings(
        None, assignments, ["schemes"], budget=budget, seed=seed, **alarm
    )
    tables = {"sensors": sensors, "readings": readings, "hazards": hazards}
    tables |= {"gateways": gateways, "links": links, "walls": walls, "limits": limits}
    loaded = load_scenario(scenario, tables, read, given)
    check_folder(loaded, out)
    result = study_scenario(loaded, threads)
    report = write_study(result, out, keep=scenario)
    found = findings(result)
    if as_json:
        show_json(
            {
                "report": report,
                "findings": [f"{one.title} {one.text}" for one in found],
                "recommendation": [one.action for one in found],
                "guessed": guesses(result),
                "left_out": result.left_out,
                "designs": result.plant.summary if result.plant else [],
            }
        )
    else:
        numbered = (f"{rank}. {one}" for rank, one in enumerate(found, 1))
        print(*numbered, *result.left_out, f"Report: {report}", sep="\n\n")
