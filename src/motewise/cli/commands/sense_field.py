"""`motewise sense replay` and `motewise sense schedule`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, command, sense
from motewise.cli.terminal import show_json, show_table

if TYPE_CHECKING:
    import pandas as pd

    from motewise.sensing.replay.history import Replay
    from motewise.sensing.reporting.schedule import Schedule

_REPLAYING = (
    *options.HISTORY,
    options.BUDGET,
    Option(
        "error", list[str], "E", "The RMS error to aim for; for several quantities, NAME=E each."
    ),
    options.LIMITS,
    Option(
        "device", str, "MODEL", "The devices' model, such as zigbee or netvox-r718a, or a file."
    ),
    Option(
        "loss", str, "SHARE", "The messages that are lost; by default what frame counters show."
    ),
    Option(
        "history",
        str,
        "SHARE",
        "The early share of the rounds to learn from; 60% by default.",
        "history_share",
    ),
)


@command(
    sense,
    *_REPLAYING,
    Option(
        "method", str, "NAME", "fusion-center (default), learn-to-sense, on-change or predictor."
    ),
    options.WALLS,
    options.output("Also write plots and their tables here."),
    options.SEED,
    options.THREADS,
    *options.USUAL,
)
def replay(given: Given, error: list[str] | None, out: Path | None, json: bool) -> None:
    """See what sending fewer readings would have cost on your history."""
    from motewise.sensing.replay.history import replay_history

    if out:
        from motewise.report.replay_plots import REPLAY_FILES, write_replay

        given.protect(out / name for name in REPLAY_FILES)
    result = replay_history(**given | _errors(error))
    if out:
        log.info("Wrote %s to %s.", ", ".join(write_replay(result, out)), out)
        _export(result, out)
    if json:
        _show_json(result, ["round_robin_polls", "retunes_per_round", "curve_rounds", "curve"])
        return
    print(f"{result.sentence}\n\nOn the {result.scored_rounds:,} rounds after the history:")
    _show_scores(result)
    if result.curve_rounds:
        print(f"\nRMS error by budget, on the first {result.curve_rounds:,} of them:")
        errors = result.curve.pivot(index=["quantity", "budget"], columns="method", values="rmse")
        _show(errors[list(result.table["method"].unique())].reset_index())


@command(
    sense,
    *_REPLAYING,
    Option("method", str, "NAME", "on-change (default), predictor or timed."),
    options.output("Where to write the picture and tables.", "motewise-schedule"),
    *options.USUAL,
)
def schedule(given: Given, error: list[str] | None, out: Path, json: bool) -> None:
    """Choose each sensor's deadband and heartbeat, or its interval, scored by replay."""
    from motewise.report.replay_plots import SCHEDULE_FILES, write_schedule
    from motewise.sensing.reporting.schedule import schedule_reports

    given.protect(out / name for name in SCHEDULE_FILES)
    result = schedule_reports(**given | _errors(error))
    log.info("Wrote %s to %s.", ", ".join(write_schedule(result, out)), out)
    _export(result, out)
    if json:
        own = ["messages_now", "even_rmse", "even", "reports_per_round", "devices", "downlinks"]
        _show_json(result, [*own, "years_gained", "worthwhile", "headline", "action"])
        return
    print(result.headline, " ".join(result.sentences), result.action, sep="\n\n", end="\n\n")
    _show_scores(result)
    print()
    rules = result.intervals.groupby(["quantity", "unit", "reports"], sort=False)
    spread = {"sensors": ("id", "size"), "narrowest": ("deadband", "min")}
    spread |= {"widest": ("deadband", "max"), "longest_silence_s": ("heartbeat", "max")}
    _show(rules.agg(**spread).reset_index().dropna(axis=1, how="all"))


def _errors(errors: list[str] | None) -> dict[str, Any]:
    if not errors:
        return {}
    if all("=" in one for one in errors):
        pairs = (one.rpartition("=") for one in errors)
        return {"error": {name.strip(): error for name, _, error in pairs}}
    if len(errors) > 1:
        raise InputError("give --error once, or as NAME=E for each quantity")
    return {"error": errors[0]}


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
