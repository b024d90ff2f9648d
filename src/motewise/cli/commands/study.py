"""`motewise study`."""

from pathlib import Path
from typing import Annotated

import typer

from motewise.cli import options
from motewise.cli.command import Given, Option, app, command
from motewise.cli.terminal import show_json


@command(
    app,
    options.SENSORS,
    options.READINGS,
    *(
        option._replace(keyword=f"alarm.{option.keyword or option.name}")
        for option in (options.CHANNELS, options.REACH, options.RADIO)
    ),
    options.DEADLINE,
    options.HAZARDS,
    options.GATEWAYS,
    options.LINKS,
    options.WALLS,
    options.LIMITS,
    options.BUDGET,
    Option("device", str, "MODEL", "The devices' model, such as zigbee or netvox-r718a."),
    options.SEED,
    options.output("Where the report, plan and tables go.", "motewise-study"),
    options.THREADS,
    options.SET,
    options.JSON,
    *options.READING,
    allowed=["schemes"],
)
def study(
    given: Given,
    scenario: Annotated[
        Path | None, typer.Argument(metavar="[SCENARIO.toml]", help="A file of paths and settings.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="The first date or time.")
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", metavar="TIME", help="The last; a date includes its whole day."),
    ] = None,
    *,
    out: Path,
    threads: int | None,
    json: bool,
) -> None:
    """From your files to one report of what to do. With no input, a simulated LoRaWAN site."""
    from motewise.study.advice import advise, guesses
    from motewise.study.running import study_scenario
    from motewise.study.scenario import TABLES, load_scenario
    from motewise.study.writing import check_folder, write_study

    tables = {name: given.pop(name, None) for name in TABLES}
    given |= {name: date for name, date in {"start": start, "end": end}.items() if date}
    loaded = load_scenario(scenario, tables, given.pop("read"), given)
    check_folder(loaded, out)
    result = study_scenario(loaded, threads)
    report = write_study(result, out, keep=scenario)
    found = advise(result)
    if json:
        show_json(
            {
                "report": report,
                "findings": [f"{one.title} {one.text}" for one in found],
                "recommendation": [one.action for one in found],
                "guessed": guesses(result),
                "left_out": result.left_out,
                "designs": result.designs if result.designs is not None else [],
            }
        )
    else:
        numbered = (f"{rank}. {one}" for rank, one in enumerate(found, 1))
        print(*result.premises, *numbered, *result.left_out, f"Report: {report}", sep="\n\n")
