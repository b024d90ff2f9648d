"""`motewise plant`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise.cli import options
from motewise.cli.groups import app
from motewise.cli.radio import Gateways, Links, Radio, Receiver, Walls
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
        str, Option(metavar="A,B", help="As in alarm compare, and also csma, tsch and tdma.")
    ] = "planned,csma,tsch,tdma",
    policy: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Polls by fusion-center, learn-to-sense or round-robin; or unasked reports: "
            "on-change, predictor, timed or all.",
        ),
    ] = "fusion-center",
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="The plan to follow, instead of a new one.")
    ] = None,
    channels: options.Channels = None,
    slots: options.Slots = None,
    reach: options.Reach = None,
    hazards: options.Hazards = None,
    radio: Radio = None,
    gateways: Gateways = None,
    links: Links = None,
    walls: Walls = None,
    receiver: Receiver = None,
    packet_loss: options.PacketLoss = None,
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

    named: dict[str, Any] = {"channels": channels, "slots": slots, "reach": reach, "seed": seed}
    named |= {"packet_loss": packet_loss, "radio.model": radio, "receiver": receiver}
    tables: dict[str, Any] = {"hazards": hazards, "gateways": gateways, "links": links}
    tables |= {"walls": walls, "plan": plan}
    given = options.gather_settings(settings, assignments, budget=budget, **named)
    if out:
        from motewise.files.writing import refuse_overwrite
        from motewise.report.plant_plots import PLANT_FILES, write_plant

        refuse_overwrite(
            [out / name for name in PLANT_FILES], [sensors, readings, *tables.values()]
        )
    result = simulate_plant(
        sensors,
        readings,
        schemes=schemes,
        policy=policy,
        read=read,
        threads=threads,
        **(given | tables),
    )
    if out:
        write_plant(result, out)
    if as_json:
        show_json(result.summary)
    else:
        from motewise.report.plant_text import plant_tables, verdict

        for part in plant_tables(result):
            show_table(part)
            print()
        print(verdict(result))
