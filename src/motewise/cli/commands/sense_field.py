"""`motewise sense replay`, `motewise sense map` and `motewise sense schedule`."""

from math import inf, log10
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import sense
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions

History = Annotated[
    str | None,
    Option(metavar="SHARE", help="The early share of the rounds to learn from; 60% by default."),
]
Folder = Annotated[Path, Option(metavar="DIR", help="Where to write the picture and tables.")]


@sense.command("replay")
@reads_tables
def replay(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    budget: options.Budget = None,
    error: Annotated[
        float | None, Option(metavar="E", help="Poll until the RMS error should be this low.")
    ] = None,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="The headline: fusion-center (default) or learn-to-sense."),
    ] = None,
    history: History = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write plots and their tables here.")
    ] = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """See what polling less would have cost on your history."""
    from motewise.sensing.replay.history import replay_history

    named: dict[str, Any] = {"budget": budget, "error": error, "method": method, "seed": seed}
    given = options.gather_settings(settings, assignments, history_share=history, **named)
    tables = _both(sensors, readings)
    if out:
        from motewise.report.replay_plots import REPLAY_FILES, write_replay

        _check_folder(out, REPLAY_FILES, *tables, settings)
    result = replay_history(*tables, read=read, threads=threads, **given)
    if out:
        write_replay(result, out)
        log.info("Wrote plots and tables to %s.", out)
    if as_json:
        facts = ["rmse", "coverage", "polls_per_round", "saved", "round_robin_polls", "sentence"]
        facts += ["history_rounds", "scored_rounds", "curve_rounds", "table", "curve"]
        show_json({"method": result.settings.method} | {f: getattr(result, f) for f in facts})
        return
    print(f"{result.sentence}\n\nOn the {result.scored_rounds:,} rounds after the history:")
    show_table(result.table)
    if result.curve_rounds:
        print(f"\nRMS error by budget, on the first {result.curve_rounds:,} of them:")
        errors = result.curve.pivot(index="budget", columns="method", values="rmse")
        show_table(errors[list(result.table["method"])].reset_index())


@sense.command("map")
@reads_tables
def map_(
    read: ReadOptions,
    snapshot: Annotated[
        Path | None, Option(metavar="FILE", help="One value a sensor: id,x,y,value.")
    ] = None,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    time: Annotated[
        str | None,
        Option(metavar="T", help="The moment, as in '2025-03-09 14:30'; the latest by default."),
    ] = None,
    grid: Annotated[
        str | None, Option(metavar="SIZE", help="Points a side, as in 100 (default) or 300x150.")
    ] = None,
    sites: Annotated[
        int | None, Option(metavar="K", help="Places for more sensors; 3 by default.")
    ] = None,
    candidates: Annotated[
        Path | None, Option(metavar="FILE", help="Where a new sensor could go: x,y or lon,lat.")
    ] = None,
    out: Folder = Path("motewise-map"),
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Map the field and its uncertainty, with the best places for more sensors."""
    from motewise.report.field_plots import MAP_FILES, write_map
    from motewise.sensing.maps.field import map_field

    given = options.gather_settings(settings, assignments, time=time, grid=grid, sites=sites)
    _check_folder(out, MAP_FILES, snapshot, sensors, readings, candidates, settings)
    result = map_field(
        sensors, readings, snapshot=snapshot, candidates=candidates, read=read, **given
    )
    write_map(result, out)
    log.info("Wrote %s to %s.", ", ".join(MAP_FILES), out)
    lowest, highest = result.span
    if as_json:
        facts = {"time": result.time, "grid": result.settings.grid, "sites": result.sites}
        show_json(facts | {"lowest": lowest, "highest": highest})
        return
    when = "" if result.time is None else f" at {result.time}"
    digits = 5 + int(log10(max(1, abs(highest) / ((highest - lowest) * 10 or inf))))
    print(f"The field{when} runs from {lowest:.{digits}g} to {highest:.{digits}g} at the sensors.")
    if len(result.sites):
        print("\nThe best places for more sensors, and the share of variance that each removes:")
        degrees = result.sites.filter(["lon", "lat"]).map("{:.6f}".format)
        show_table(result.sites[["rank", "x", "y", "gain"]].join(degrees))


@sense.command("schedule")
@reads_tables
def schedule(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    budget: Annotated[
        str | None,
        Option(metavar="REPORTS", help="Reports a round: a count, or a share; 20% by default."),
    ] = None,
    history: History = None,
    out: Folder = Path("motewise-schedule"),
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Give each sensor that cannot be polled a reporting interval, scored by replay."""
    from motewise.report.replay_plots import SCHEDULE_FILES, write_schedule
    from motewise.sensing.reporting.schedule import schedule_reports

    given = options.gather_settings(settings, assignments, budget=budget, history_share=history)
    tables = _both(sensors, readings)
    _check_folder(out, SCHEDULE_FILES, *tables, settings)
    result = schedule_reports(*tables, read=read, **given)
    write_schedule(result, out)
    log.info("Wrote %s to %s.", ", ".join(SCHEDULE_FILES), out)
    if as_json:
        facts = ["rmse", "even_rmse", "even", "reports_per_round", "polls_per_round", "sentence"]
        show_json({fact: getattr(result, fact) for fact in [*facts, "table", "intervals"]})
        return
    print(result.sentence, end="\n\n")
    show_table(result.table)
    print()
    counts = result.intervals.groupby(["interval_rounds", "every"]).size()
    show_table(counts.rename("sensors").reset_index())


def _both(sensors: Path | None, readings: Path | None) -> tuple[Path, Path]:
    if sensors is None or readings is None:
        raise InputError("give both --sensors FILE and --readings FILE")
    return sensors, readings


def _check_folder(folder: Path, names: tuple[str, ...], *inputs: Path | None) -> None:
    from motewise.files.writing import refuse_overwrite

    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"--out {folder} must be a folder, but a file has its name")
    refuse_overwrite([folder / name for name in names], inputs)
