"""`motewise alarm plan`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise._runtime.progress import log as notes
from motewise.cli import options
from motewise.cli.groups import alarm
from motewise.cli.radio import Gateways, Links, Radio, Receiver, Walls
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions


@alarm.command("plan")
@reads_tables
def plan(
    read: ReadOptions,
    sensors: options.Sensors = None,
    reach: options.Reach = None,
    hazards: options.Hazards = None,
    radio: Radio = None,
    gateways: Gateways = None,
    links: Links = None,
    walls: Walls = None,
    receiver: Receiver = None,
    keep: Annotated[
        Path | None,
        Option(metavar="PLAN.csv", help="Add devices to this plan; move none of its own."),
    ] = None,
    log: Annotated[
        Path | None, Option(metavar="FILE", help="An alarm log, time,tag, in place of a layout.")
    ] = None,
    window: Annotated[
        float | None, Option(metavar="SECONDS", help="The length of an incident; 1 by default.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep the log's runs or sites apart.")
    ] = None,
    channels: options.Channels = None,
    target: Annotated[
        float | None,
        Option(metavar="P", help="Use the fewest channels that deliver this share, as in 0.9999."),
    ] = None,
    slots: options.Slots = None,
    packet_loss: options.PacketLoss = None,
    multi_channel: Annotated[
        bool | None, Option("--multi-channel", help="Let a device use several channels at once.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="PLAN.csv", help="The plan; its page and map are written beside it.")
    ] = Path("motewise-plan/plan.csv"),
    seed: options.Seed = None,
    threads: options.Threads = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Design the network's access plan; two slots by default."""
    from motewise.alarm.plan.design import plan_alarms
    from motewise.files.writing import refuse_overwrite
    from motewise.report.plan_page import plan_files, save_plan
    from motewise.report.plan_text import plan_findings, plan_warnings, robustness_table

    tables: dict[str, Any] = {"gateways": gateways, "links": links, "walls": walls}
    tables |= {"hazards": hazards, "log": log, "keep": keep}
    refuse_overwrite(plan_files(out, log is not None), [sensors, settings, *tables.values()])
    given = options.gather_settings(
        settings,
        assignments,
        (),
        **{"radio.model": radio},
        receiver=receiver,
        reach=reach,
        window=window,
        group=group,
        channels=channels,
        target=target,
        slots=slots,
        packet_loss=packet_loss,
        multi_channel=multi_channel,
        seed=seed,
    )
    result = plan_alarms(sensors, read=read, threads=threads, **tables, **given)
    notes.info(f"Wrote {', '.join(map(str, save_plan(result, out)))}.")
    if as_json:
        for warning in plan_warnings(result):
            notes.warning(warning)
        show_json(result.summary())
    else:
        print(*plan_findings(result), "", sep="\n")
        show_table(robustness_table(result))
