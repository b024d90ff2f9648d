"""`motewise sense fill` and `motewise sense audit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import sense
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions

_MOST_FINDINGS, _MOST_REMOVABLE = 20, 5


@sense.command("fill")
@reads_tables
def fill(
    read: ReadOptions,
    readings: options.Readings = None,
    sensors: options.Sensors = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="Where to write the history: .csv or .parquet.")
    ] = Path("motewise-filled.csv"),
    wide: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the values alone, a column a sensor.")
    ] = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Fill every gap in a history, with intervals and a mark on each filled cell."""
    from motewise.files.writing import refuse_overwrite, write_table
    from motewise.sensing.fill.fill import fill_gaps

    given = _settings(settings, assignments, ["bounds", "seed"], seed=seed)
    if out.is_dir() or not out.suffix:
        out /= "filled.csv"
    for path in filter(None, (out, wide)):
        if path.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise InputError(f"cannot write {path}: give a name that ends in .csv or .parquet")
    if wide and wide.resolve() == out.resolve():
        raise InputError("--wide and --out name the same file")
    refuse_overwrite([out, wide], (sensors, readings, settings))
    result = fill_gaps(sensors, _required(readings), threads=threads, read=read, **given)
    write_table(result.table(), out)
    if wide:
        values = result.mean
        if values.columns.nlevels > 1:
            values = values.set_axis([" ".join(pair[::-1]) for pair in values.columns], axis=1)
        write_table(values.reset_index(allow_duplicates=True), wide)
    log.info("Wrote the filled history to %s.", out)
    summary = result.summary
    cells, filled = (int(summary[name].sum()) for name in ("cells", "filled"))
    if as_json:
        show_json({"cells": cells, "filled": filled, "out": out, "quantities": summary})
        return
    print(f"Filled {filled:,} of {cells:,} cells.\n")
    blank = [name for name in ("quantity", "unit") if summary[name].isin(["value", ""]).all()]
    show_table(summary.drop(columns=blank).rename(columns={"half_width": "mean interval, +-"}))


@sense.command("audit")
@reads_tables
def audit(
    read: ReadOptions,
    readings: options.Readings = None,
    sensors: options.Sensors = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the page and tables.")] = Path(
        "motewise-audit"
    ),
    threads: options.Threads = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Find the faulty sensors in a history, and those that could be removed."""
    from motewise.files.writing import refuse_overwrite
    from motewise.report.audit_page import AUDIT_FILES, removable_table, write_audit
    from motewise.sensing.audit.audit import audit_sensors

    given = _settings(settings, assignments, ["bounds", "ranking"])
    refuse_overwrite([out / name for name in AUDIT_FILES], (sensors, readings, settings))
    result = audit_sensors(sensors, _required(readings), threads=threads, read=read, **given)
    write_audit(result, out)
    log.info("Wrote %s to %s.", ", ".join(AUDIT_FILES), out)
    if as_json:
        facts = ("sentence", "findings", "outages", "removable")
        show_json({fact: getattr(result, fact) for fact in facts})
        return
    print(result.sentence)
    shown = result.findings[~result.findings["minor"]].head(_MOST_FINDINGS)
    for number, (what, action) in enumerate(shown[["what", "action"]].to_numpy(), 1):
        print(f"\n{number}. {what}\n   {action}")
    if rest := len(result.findings) - len(shown):
        print(f"\nFindings that matter less: {rest:,}, in {out / AUDIT_FILES[1]}.")
    if len(result.removable):
        print("\nThe sensors that would be missed least, and the RMS error over those removed:")
        show_table(removable_table(result).head(_MOST_REMOVABLE))


def _settings(
    file: Path | None, assignments: list[str] | None, known: list[str], **named: Any
) -> dict[str, Any]:
    given = options.gather_settings(file, assignments, known, **named)
    if strange := [name for name in given if name not in known]:
        raise InputError(unknown("setting", strange[0], known))
    return given


def _required(readings: Path | None) -> Path:
    if readings is None:
        raise InputError("give the history with --readings FILE")
    return readings
