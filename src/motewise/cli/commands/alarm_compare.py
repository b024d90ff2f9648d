"""`motewise alarm compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise.cli import options
from motewise.cli.commands.sweep import Baseline
from motewise.cli.groups import alarm
from motewise.cli.radio import Gateways, Links, Radio, Receiver, Walls
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions


@alarm.command("compare")
@reads_tables
def compare(
    read: ReadOptions,
    devices: Annotated[
        int | None, Option(metavar="N", help="Devices in the paper's disc; 60 by default.")
    ] = None,
    sensors: options.Sensors = None,
    channels: options.Channels = None,
    schemes: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="From random, aloha, mab, nnbb, nnbb-thompson, nnbb-ucb, adaptive, planned, "
            "arbitrated, or your own as FILE.py:CLASS.",
        ),
    ] = None,
    reach: options.Reach = None,
    snr_db: Annotated[float | None, Option(metavar="DB", help="SNR at 1 m.")] = None,
    slots: Annotated[
        int | None, Option(metavar="K", help="Tries for each alarm: up to 64, or 8 for a plan.")
    ] = None,
    packet_loss: options.PacketLoss = None,
    radio: Radio = None,
    gateways: Gateways = None,
    links: Links = None,
    walls: Walls = None,
    receiver: Receiver = None,
    traffic: Annotated[
        str | None, Option(metavar="FILE.py:CLASS", help="Your own rule for who wakes.")
    ] = None,
    hazards: options.Hazards = None,
    new_hazards: Annotated[
        Path | None, Option(metavar="FILE", help="Hazard points after a change in mid-run.")
    ] = None,
    alarms: Annotated[
        int | None, Option(metavar="T", help="Alarms in a run; 40,000 by default.")
    ] = None,
    runs: options.Runs = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Save the first run's schemes as DIR/NAME.npz.")
    ] = None,
    resume: Annotated[
        Path | None, Option(metavar="PATH", help="Go on from a saved scheme or a folder of them.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write tables, figures and table.tex here.")
    ] = None,
    baseline: Baseline = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Simulate access schemes on the same alarms."""
    from motewise._runtime.paired import choose_baseline, paired_differences
    from motewise.alarm.catalogue import find_schemes
    from motewise.alarm.compare import DEFAULT_SCHEMES, compare_alarms

    model: dict[str, Any] = {"radio.model": radio}
    given = options.gather_settings(
        settings,
        assignments,
        devices=devices,
        channels=channels,
        reach=reach,
        snr_db=snr_db,
        slots=slots,
        alarms=alarms,
        runs=runs,
        seed=seed,
        packet_loss=packet_loss,
        **model,
    )
    tables: dict[str, Any] = {"hazards": hazards, "new_hazards": new_hazards}
    tables |= {"gateways": gateways, "links": links, "walls": walls}
    if out:
        from motewise.files.writing import refuse_overwrite
        from motewise.report.alarm_plots import COMPARISON_FILES, write_comparison

        refuse_overwrite([out / name for name in COMPARISON_FILES], [sensors, *tables.values()])
    if baseline and not resume:
        choose_baseline(baseline, (one.name for one in find_schemes(schemes or DEFAULT_SCHEMES)))
    for folder in filter(None, (save, out)):
        folder.mkdir(parents=True, exist_ok=True)  # a bad path fails now, not after the work
    result = compare_alarms(
        sensors,
        schemes=schemes,
        receiver=receiver,
        traffic=traffic,
        resume=resume,
        read=read,
        threads=threads,
        **(given | tables),
    )
    if save:
        result.save_schemes(save)
    if out:
        write_comparison(result, out, baseline)
    table = result.summary
    if baseline:
        gaps = paired_differences(result.runs, baseline)[["scheme", "difference", "low", "high"]]
        table = table.merge(gaps, on="scheme", how="left", suffixes=("", "_difference"))
    (show_json if as_json else show_table)(table)
