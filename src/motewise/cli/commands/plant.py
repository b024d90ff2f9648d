"""`motewise plant`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise.cli import options
from motewise.cli.groups import app
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions


@app.command("plant")
@reads_tables
def plant(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    schemes: Annotated[
        str, Option(metavar="A,B", help="As in alarm compare, and also tdma.")
    ] = "planned",
    policy: Annotated[
        str, Option(metavar="NAME", help="fusion-center, learn-to-sense, round-robin or all.")
    ] = "fusion-center",
    channels: options.Channels = None,
    slots: options.Slots = None,
    reach: options.Reach = None,
    hazards: options.Hazards = None,
    budget: options.Budget = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the tables and plots here.")
    ] = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Simulate alarms and polls on the same air: delivery, latency and battery life."""
    from motewise.plant.compare import simulate_plant

    alarm = {"channels": channels, "slots": slots, "reach": reach, "seed": seed}
    named: dict[str, Any] = {f"alarm.{name}": value for name, value in alarm.items()}
    given = options.gather_settings(settings, assignments, budget=budget, **named)
    if out:
        from motewise.files.writing import refuse_overwrite
        from motewise.report.plant_plots import PLANT_FILES, write_plant

        refuse_overwrite([out / name for name in PLANT_FILES], [sensors, readings, hazards])
    result = simulate_plant(
        sensors,
        readings,
        schemes=schemes,
        policy=policy,
        hazards=hazards,
        read=read,
        threads=threads,
        **given,
    )
    if out:
        write_plant(result, out)
    if as_json:
        show_json(result.summary)
    else:
        show_table(result.summary.astype(object).set_index("scheme").T.reset_index(names=""))
