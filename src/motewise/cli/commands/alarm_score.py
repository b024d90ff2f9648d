"""`motewise alarm score`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from motewise._runtime.errors import InputError
from motewise.cli import options
from motewise.cli.groups import alarm
from motewise.cli.radio import Gateways, Links, Radio, Receiver, Walls
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions


@alarm.command("score")
@reads_tables
def score(
    read: ReadOptions,
    plan: Annotated[Path, Argument(metavar="PLAN.csv", help="Any plan: id,slot,channel.")],
    sensors: options.Sensors = None,
    reach: options.Reach = None,
    hazards: options.Hazards = None,
    radio: Radio = None,
    gateways: Gateways = None,
    links: Links = None,
    walls: Walls = None,
    receiver: Receiver = None,
    slots: options.Slots = None,
    packet_loss: options.PacketLoss = None,
    seed: options.Seed = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Compute how a plan fares on a layout."""
    import pandas as pd

    from motewise.alarm.plan.result import score_facts
    from motewise.alarm.plan.score import score_plan

    chosen = {"reach": reach, "slots": slots, "packet_loss": packet_loss, "seed": seed}
    named = {"radio.model": radio, "receiver": receiver}
    given = options.gather_settings(settings, assignments, (), **chosen, **named)
    if sensors is None:
        raise InputError("give the plan's layout with --sensors FILE")
    tables: dict[str, Any] = {"gateways": gateways, "links": links, "walls": walls}
    facts = score_facts(score_plan(sensors, plan, hazards=hazards, read=read, **tables, **given))
    if as_json:
        show_json(facts)
    else:
        show_table(pd.DataFrame(facts.items(), columns=["figure", "value"], dtype=object))
