"""The commands under `motewise sense`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

import motewise
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.progress import log
from motewise.cli.command import JOB_ARGUMENTS, Given, Option, add_group, command
from motewise.cli.options import (
    BUDGET,
    DEVICE,
    HISTORY,
    HISTORY_SHARE,
    JSON,
    LIMITS,
    READINGS,
    SEED,
    SENSORS,
    THREADS,
    USUAL,
    WALLS,
    output,
)
from motewise.cli.terminal import Output, show

if TYPE_CHECKING:
    import pandas as pd

sense = add_group("sense", "Know the field from few readings: audit, fill, map, schedule.")

_MOST_FINDINGS, _MOST_REMOVABLE, _MOST_NOTES = 20, 5, 20


@command(
    sense,
    *HISTORY,
    output("Where to write the history: .csv or .parquet.", "motewise-filled.csv", "FILE"),
    Option("--wide FILE", Path, "Also write the values alone, a column a sensor."),
    SEED,
    THREADS,
    *USUAL,
)
def fill(given: Given, out: Path, wide: Path | None) -> Output:
    """Fill every gap in a history, with intervals and a mark on each filled cell."""
    _require_settings(given, "bounds", "seed")
    if out.is_dir() or not out.suffix:
        out /= "filled.csv"
    for path in filter(None, (out, wide)):
        if path.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise InputError(f"cannot write {path}: give a name that ends in .csv or .parquet")
    if wide and wide.resolve() == out.resolve():
        raise InputError("--wide and --out name the same file")
    given.protect([out, wide])
    result = motewise.fill_gaps(**given)
    motewise.write_table(result.table(), out)
    if wide:
        values = result.mean
        if values.columns.nlevels > 1:
            values = values.set_axis([" ".join(pair[::-1]) for pair in values.columns], axis=1)
        motewise.write_table(values.reset_index(allow_duplicates=True), wide)
    log.info("Wrote the filled history to %s.", out)
    summary = result.summary
    cells, filled = (int(summary[name].sum()) for name in ("cells", "filled"))
    yield {"cells": cells, "filled": filled, "out": out, "quantities": summary}
    yield f"Filled {filled:,} of {cells:,} cells.\n"
    yield _named(summary).rename(columns={"half_width": "mean interval, +-"})


@command(
    sense,
    *HISTORY,
    output("Where to write the page and tables.", "motewise-audit"),
    THREADS,
    *USUAL,
)
def audit(given: Given, out: Path) -> Output:
    """Find the faulty sensors in a history, and those that could be removed."""
    from motewise.report.audit_page import AUDIT_FILES, removable_table

    _require_settings(given, "bounds", "ranking")
    given.protect(AUDIT_FILES, out)
    result = motewise.audit_sensors(**given)
    motewise.write_audit(result, out)
    log.info("Wrote %s to %s.", ", ".join(AUDIT_FILES), out)
    yield _facts(result, "sentence", "findings", "outages", "removable")
    yield result.sentence
    shown = result.serious.head(_MOST_FINDINGS)
    for number, (what, action) in enumerate(shown[["what", "action"]].to_numpy(), 1):
        yield f"\n{number}. {what}\n   {action}"
    if rest := len(result.findings) - len(shown):
        yield f"\nFindings that matter less: {rest:,}, in {out / AUDIT_FILES[1]}."
    if len(result.removable):
        yield "\nThe sensors that would be missed least, and the RMS error over those removed:"
        yield removable_table(result).head(_MOST_REMOVABLE)


def _require_settings(given: Given, *known: str) -> None:
    if strange := sorted(given.keys() - JOB_ARGUMENTS - {*known}):
        raise InputError(unknown("setting", strange[0], known))


@command(
    sense,
    Option("--snapshot FILE", Path, "One value a sensor: id,x,y,value."),
    SENSORS,
    READINGS,
    Option("--time T", str, "The moment, as in '2025-03-09 14:30'; the latest by default."),
    Option("--grid SIZE", str, "Points a side, as in 100 (default) or 300x150."),
    Option("--sites K", int, "Places for more sensors; 3 by default."),
    Option("--candidates FILE", Path, "Where a new sensor could go: x,y or lon,lat."),
    WALLS,
    LIMITS,
    output("Where to write the picture and tables.", "motewise-map"),
    *USUAL,
)
def map_(given: Given, out: Path) -> Output:
    """Map the field and its uncertainty, with the best places for more sensors."""
    from motewise.report.field_plots import MAP_FILES, map_sentence, sensor_notes, write_map

    given.protect(MAP_FILES, out)
    result = motewise.map_field(**given)
    log.info("Wrote %s to %s.", ", ".join(write_map(result, out)), out)
    maps = [
        {"quantity": part.quantity.name, "unit": part.quantity.unit, "floor": part.floor}
        | _span(part)
        for part in result.parts()
    ]
    span = _span(result) if len(result.quantities) == 1 else {}
    yield _facts(result, "time", "sites") | span | {"grid": result.settings.grid, "maps": maps}
    for part in result.parts():
        notes = sensor_notes(part, part.sensors["id"], _MOST_NOTES, part.quantity.unit)
        yield "\n  ".join([map_sentence(part), *notes])
    if len(result.sites):
        yield "\nThe best places for more sensors, and the share of variance that each removes:"
        degrees = result.sites.filter(["lon", "lat"]).map("{:.6f}".format)
        columns = ["quantity", "rank", "floor", "x", "y", "gain"]
        yield result.sites.filter(columns).join(degrees)


def _span(field: "motewise.FieldMap") -> dict[str, float]:
    return dict(zip(("lowest", "highest"), field.span, strict=True))


_REPLAYING = (
    *HISTORY,
    BUDGET,
    Option(
        "--error E", list[str], "The RMS error to aim for; for several quantities, NAME=E each."
    ),
    LIMITS,
    DEVICE,
    Option("--loss SHARE", str, "The messages that are lost; by default what frame counters show."),
    HISTORY_SHARE,
)


@command(
    sense,
    *_REPLAYING,
    Option(
        "--method NAME", str, "fusion-center (default), learn-to-sense, on-change or predictor."
    ),
    WALLS,
    output("Also write plots and their tables here."),
    SEED,
    THREADS,
    *USUAL,
)
def replay(given: Given, error: list[str] | None, out: Path | None) -> Output:
    """See what sending fewer readings would have cost on your history."""
    if out:
        from motewise.report.replay_plots import REPLAY_FILES, write_replay

        given.protect(REPLAY_FILES, out)
    result = motewise.replay_history(**given | _errors(error))
    if out:
        log.info("Wrote %s to %s.", ", ".join(write_replay(result, out)), out)
        _export(result, out)
    yield _replayed(result, "round_robin_polls", "retunes_per_round", "curve_rounds", "curve")
    yield f"{result.sentence}\n\nOn the {result.scored_rounds:,} rounds after the history:"
    yield from _scores(result)
    if result.curve_rounds:
        yield f"\nRMS error by budget, on the first {result.curve_rounds:,} of them:"
        errors = result.curve.pivot(index=["quantity", "budget"], columns="method", values="rmse")
        yield _named(errors[list(result.table["method"].unique())].reset_index())


@command(
    sense,
    *_REPLAYING,
    Option("--method NAME", str, "on-change (default), predictor or timed."),
    output("Where to write the picture and tables.", "motewise-schedule"),
    *USUAL,
)
def schedule(given: Given, error: list[str] | None, out: Path) -> Output:
    """Choose each sensor's deadband and heartbeat, or its interval, scored by replay."""
    from motewise.report.replay_plots import SCHEDULE_FILES, write_schedule

    given.protect(SCHEDULE_FILES, out)
    result = motewise.schedule_reports(**given | _errors(error))
    log.info("Wrote %s to %s.", ", ".join(write_schedule(result, out)), out)
    _export(result, out)
    own = ["messages_now", "even_rmse", "even", "reports_per_round", "devices", "downlinks"]
    yield _replayed(result, *own, "years_gained", "worthwhile", "headline", "action")
    yield f"{result.headline}\n\n{' '.join(result.sentences)}\n\n{result.action}\n"
    yield from _scores(result)
    yield ""
    rules = result.intervals.groupby(["quantity", "unit", "reports"], sort=False)
    spread = {"sensors": ("id", "size"), "narrowest": ("deadband", "min")}
    spread |= {"widest": ("deadband", "max"), "longest_silence_s": ("heartbeat", "max")}
    yield _named(rules.agg(**spread).reset_index().dropna(axis=1, how="all"))


def _errors(errors: list[str] | None) -> dict[str, Any]:
    if not errors:
        return {}
    if all("=" in one for one in errors):
        pairs = (one.rpartition("=") for one in errors)
        return {"error": {name.strip(): error for name, _, error in pairs}}
    if len(errors) > 1:
        raise InputError("give --error once, or as NAME=E for each quantity")
    return {"error": errors[0]}


def _export(result: "motewise.Replay | motewise.Schedule", folder: Path) -> None:
    if result.method == "predictor":
        for export in motewise.export_predictor(result, folder / "firmware"):
            size = f": {export.flash_bytes} bytes of flash and {export.ram_bytes} of RAM"
            log.info("Wrote %s%s.", export.files[1], size if export.flash_bytes else "")


def _named(table: "pd.DataFrame") -> "pd.DataFrame":
    """Without the columns that say nothing: an unknown unit, or a quantity with no name."""
    is_blank = table.filter(["quantity", "unit"]).isin(["", "value"]).all()
    return table.drop(columns=is_blank.index[is_blank])


def _scores(result: "motewise.Replay | motewise.Schedule") -> Output:
    yield _named(result.table.drop(columns=[] if result.polls_per_round else "polls_per_round"))
    if len(result.alerts):
        yield "\nAlerts, against what the sensors really read:"
        yield _named(result.alerts)


def _facts(result: object, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _replayed(result: "motewise.Replay | motewise.Schedule", *own: str) -> dict[str, Any]:
    facts = ["method", "rmse", "coverage", "polls_per_round", "messages_per_round", "saved"]
    facts += ["sentence", "table", "alerts", "intervals", "history_rounds", "scored_rounds"]
    quantities = result.quantities
    return _facts(result, *facts, *own) | {
        "quantity": quantities.index[0],
        "unit": quantities["unit"].iloc[0],
        "quantities": quantities.to_dict("index"),
    }


_FIELDS = (
    SENSORS,
    READINGS,
    Option("--field FILE.py:NAME", str, "Your own function(positions, rng) that draws a field."),
    Option("--fields R", int, "Unseen fields, or later rounds, to score."),
    Option("--quick", bool, "Train and score on fewer fields."),
    SEED,
    THREADS,
    *USUAL,
)


@command(
    sense,
    Option("--methods A,B", str, "Only these methods; all eight by default."),
    Option("--sampler FILE.py:CLASS", list[str], "Add your own; may be repeated.", "samplers"),
    Option("--policy FILE", Path, "A policy from `sense train`, instead of training."),
    output("Also write plots and their tables here."),
    *_FIELDS,
)
def compare(given: Given, out: Path | None) -> Output:
    """Compare Learn to Sense's samplers on synthetic fields or on your history."""
    if out:
        from motewise.report.paper import result_files
        from motewise.report.samplers import SAMPLER_FILES, write_samplers

        given.protect(result_files(out, *SAMPLER_FILES))
    result = motewise.compare_samplers(**given)
    if out:
        write_samplers(result, out)
        log.info("Wrote plots and tables to %s.", out)
    return result.table, result.table


@command(sense, output("Where to save the policy.", "motewise-policy.npz", "FILE"), *_FIELDS)
def train(given: Given, out: Path) -> Output:
    """Train Learn to Sense's meta-learner, score it on unseen fields and save it."""
    given.protect([out])
    result = motewise.train_sampler(out=out, **given)
    log.info("Saved the policy to %s.", out)
    return result.table, result.table


@command(sense, Option("sampler FILE.py:CLASS", str, "Your sampler.", default=...), JSON)
def check(given: Given, json: bool) -> None:
    """Check that a sampler keeps the contract. The status is 1 if it does not."""
    try:
        motewise.check_sampler(given["sampler"])
    except AssertionError as fault:
        outcome, detail = "failed", str(fault)
    else:
        outcome, detail = "passed", "it keeps the contract"
    show([{"outcome": outcome, "detail": detail}, f"{outcome}: {detail}"], json)
    raise Exit(int(outcome == "failed"))
