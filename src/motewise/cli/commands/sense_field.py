"""`motewise sense replay` and `motewise sense schedule`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import sense
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from motewise.sensing.replay.history import Replay
    from motewise.sensing.reporting.schedule import Schedule

History = Annotated[
    str | None,
    Option(metavar="SHARE", help="The early share of the rounds to learn from; 60% by default."),
]
Error = Annotated[
    list[str] | None,
    Option(metavar="E", help="The RMS error to aim for; for several quantities, NAME=E each."),
]


@sense.command("replay")
@reads_tables
def replay(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    budget: Annotated[
        str | None,
        Option(metavar="COUNT", help="Polls or messages a round, or a share; 20% by default."),
    ] = None,
    error: Error = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME", help="fusion-center (default), learn-to-sense, on-change or predictor."
        ),
    ] = None,
    limits: options.Limits = None,
    walls: options.Walls = None,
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
    """See what sending fewer readings would have cost on your history."""
    from motewise.sensing.replay.history import replay_history

    named: dict[str, Any] = {"budget": budget, "error": _errors(error), "method": method}
    given = options.gather_settings(
        settings, assignments, history_share=history, seed=seed, **named
    )
    inputs = sensors, readings, limits, walls, settings
    if out:
        from motewise.report.replay_plots import REPLAY_FILES, write_replay

        _check_folder(out, REPLAY_FILES, inputs)
    result = replay_history(
        sensors,
        _required(readings),
        limits=limits,
        walls=walls,
        read=read,
        threads=threads,
        **given,
    )
    if out:
        log.info("Wrote %s to %s.", ", ".join(write_replay(result, out)), out)
        _export(result, out)
    if as_json:
        _show_json(result, ["round_robin_polls", "retunes_per_round", "curve_rounds", "curve"])
        return
    print(f"{result.sentence}\n\nOn the {result.scored_rounds:,} rounds after the history:")
    _show_scores(result)
    if result.curve_rounds:
        print(f"\nRMS error by budget, on the first {result.curve_rounds:,} of them:")
        errors = result.curve.pivot(index=["quantity", "budget"], columns="method", values="rmse")
        _show(errors[list(result.table["method"].unique())].reset_index())


@sense.command("schedule")
@reads_tables
def schedule(
    read: ReadOptions,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    budget: Annotated[
        str | None,
        Option(metavar="COUNT", help="Messages a round, or a share; 20% by default."),
    ] = None,
    error: Error = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="on-change (default), predictor or timed.")
    ] = None,
    limits: options.Limits = None,
    history: History = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the picture and tables.")
    ] = Path("motewise-schedule"),
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Choose each sensor's deadband and heartbeat, or its interval, scored by replay."""
    from motewise.report.replay_plots import SCHEDULE_FILES, write_schedule
    from motewise.sensing.reporting.schedule import schedule_reports

    named: dict[str, Any] = {"budget": budget, "error": _errors(error), "method": method}
    given = options.gather_settings(settings, assignments, history_share=history, **named)
    _check_folder(out, SCHEDULE_FILES, (sensors, readings, limits, settings))
    result = schedule_reports(sensors, _required(readings), limits=limits, read=read, **given)
    log.info("Wrote %s to %s.", ", ".join(write_schedule(result, out)), out)
    _export(result, out)
    if as_json:
        _show_json(result, ["messages_now", "even_rmse", "even", "reports_per_round"])
        return
    print(result.sentence, end="\n\n")
    _show_scores(result)
    print()
    rules = result.intervals.groupby(["quantity", "unit", "reports"], sort=False)
    spread = {"sensors": ("id", "size"), "narrowest": ("deadband", "min")}
    spread |= {"widest": ("deadband", "max"), "longest_silence_s": ("heartbeat", "max")}
    _show(rules.agg(**spread).reset_index().dropna(axis=1, how="all"))


def _errors(given: list[str] | None) -> str | dict[str, str] | None:
    if not given or (len(given) == 1 and "=" not in given[0]):
        return given[0] if given else None
    if not all("=" in one for one in given):
        raise InputError("give --error once, or as NAME=E for each quantity")
    return {name.strip(): error for name, _, error in (one.rpartition("=") for one in given)}


def _required(readings: Path | None) -> Path:
    if readings is None:
        raise InputError("give --readings FILE")
    return readings


def _check_folder(folder: Path, names: tuple[str, ...], inputs: tuple[Path | None, ...]) -> None:
    from motewise.files.writing import refuse_overwrite

    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"--out {folder} must be a folder, but a file has its name")
    refuse_overwrite([folder / name for name in names], inputs)


def _export(result: "Replay | Schedule", folder: Path) -> None:
    if result.method == "predictor":
        from motewise.firmware.predictor import export_predictor

        for export in export_predictor(result, folder / "firmware"):
            size = f": {export.flash_bytes} bytes of flash and {export.ram_bytes} of RAM"
            log.info("Wrote %s%s.", export.files[1], size if export.flash_bytes else "")


def _show(table: "pd.DataFrame") -> None:
    """Without the columns that say nothing: an unknown unit, or a quantity with no name."""
    names = table.filter(["quantity", "unit"])
    said = names.loc[:, ~names.isin(["", "value"]).all()]
    show_table(said.join(table.drop(columns=names.columns)))


def _show_scores(result: "Replay | Schedule") -> None:
    _show(result.table if result.polls_per_round else result.table.drop(columns="polls_per_round"))
    if len(result.alerts):
        print("\nAlerts, against what the sensors really read:")
        _show(result.alerts)


def _show_json(result: "Replay | Schedule", own: list[str]) -> None:
    facts = ["method", "rmse", "coverage", "polls_per_round", "messages_per_round", "saved"]
    facts += ["sentence", "table", "alerts", "intervals", "history_rounds", "scored_rounds", *own]
    quantities = result.quantities
    first = {"quantity": quantities.index[0], "unit": quantities["unit"].iloc[0]}
    shown = first | {fact: getattr(result, fact) for fact in facts}
    show_json(shown | {"quantities": quantities.to_dict("index")})
