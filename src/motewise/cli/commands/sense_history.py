"""`motewise sense fill` and `motewise sense audit`."""

from pathlib import Path

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import JOB_ARGUMENTS, Given, Option, command, sense
from motewise.cli.terminal import show_json, show_table

_MOST_FINDINGS, _MOST_REMOVABLE = 20, 5


@command(
    sense,
    *options.HISTORY,
    options.output("Where to write the history: .csv or .parquet.", "motewise-filled.csv", "FILE"),
    Option("wide", Path, "FILE", "Also write the values alone, a column a sensor."),
    options.SEED,
    options.THREADS,
    *options.USUAL,
)
def fill(given: Given, out: Path, wide: Path | None, json: bool) -> None:
    """Fill every gap in a history, with intervals and a mark on each filled cell."""
    from motewise.files.writing import write_table
    from motewise.sensing.fill.fill import fill_gaps

    _require_settings(given, "bounds", "seed")
    if out.is_dir() or not out.suffix:
        out /= "filled.csv"
    for path in filter(None, (out, wide)):
        if path.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise InputError(f"cannot write {path}: give a name that ends in .csv or .parquet")
    if wide and wide.resolve() == out.resolve():
        raise InputError("--wide and --out name the same file")
    given.protect([out, wide])
    result = fill_gaps(**given)
    write_table(result.table(), out)
    if wide:
        values = result.mean
        if values.columns.nlevels > 1:
            values = values.set_axis([" ".join(pair[::-1]) for pair in values.columns], axis=1)
        write_table(values.reset_index(allow_duplicates=True), wide)
    log.info("Wrote the filled history to %s.", out)
    summary = result.summary
    cells, filled = (int(summary[name].sum()) for name in ("cells", "filled"))
    if json:
        show_json({"cells": cells, "filled": filled, "out": out, "quantities": summary})
        return
    print(f"Filled {filled:,} of {cells:,} cells.\n")
    blank = [name for name in ("quantity", "unit") if summary[name].isin(["value", ""]).all()]
    show_table(summary.drop(columns=blank).rename(columns={"half_width": "mean interval, +-"}))


@command(
    sense,
    *options.HISTORY,
    options.output("Where to write the page and tables.", "motewise-audit"),
    options.THREADS,
    *options.USUAL,
)
def audit(given: Given, out: Path, json: bool) -> None:
    """Find the faulty sensors in a history, and those that could be removed."""
    from motewise.report.audit_page import AUDIT_FILES, removable_table, write_audit
    from motewise.sensing.audit.audit import audit_sensors

    _require_settings(given, "bounds", "ranking")
    given.protect(out / name for name in AUDIT_FILES)
    result = audit_sensors(**given)
    write_audit(result, out)
    log.info("Wrote %s to %s.", ", ".join(AUDIT_FILES), out)
    if json:
        facts = ("sentence", "findings", "outages", "removable")
        show_json({fact: getattr(result, fact) for fact in facts})
        return
    print(result.sentence)
    shown = result.serious.head(_MOST_FINDINGS)
    for number, (what, action) in enumerate(shown[["what", "action"]].to_numpy(), 1):
        print(f"\n{number}. {what}\n   {action}")
    if rest := len(result.findings) - len(shown):
        print(f"\nFindings that matter less: {rest:,}, in {out / AUDIT_FILES[1]}.")
    if len(result.removable):
        print("\nThe sensors that would be missed least, and the RMS error over those removed:")
        show_table(removable_table(result).head(_MOST_REMOVABLE))


def _require_settings(given: Given, *known: str) -> None:
    if strange := sorted(given.keys() - JOB_ARGUMENTS - {*known}):
        raise InputError(unknown("setting", strange[0], known))
