"""`motewise alarm compare` and `motewise alarm check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from motewise.cli import options
from motewise.cli.command import Given, Option, alarm, command
from motewise.cli.terminal import show_json, show_table

_SCHEMES = (
    "From random, aloha, mab, nnbb, nnbb-thompson, nnbb-ucb, adaptive, planned, arbitrated, "
    "or your own as FILE.py:CLASS."
)


@command(
    alarm,
    Option("devices", int, "N", "Devices in the paper's disc; 60 by default."),
    options.SENSORS,
    options.CHANNELS,
    Option("schemes", str, "A,B", _SCHEMES),
    Option("snr_db", float, "DB", "SNR at 1 m."),
    Option("slots", int, "K", "Tries for each alarm: up to 64, or 8 for a plan."),
    *options.ALARM_SITE,
    Option("traffic", str, "FILE.py:CLASS", "Your own rule for who wakes."),
    options.file("new_hazards", "Hazard points after a change in mid-run."),
    Option("alarms", int, "T", "Alarms in a run; 40,000 by default."),
    Option("runs", int, "R", "Independent runs."),
    Option("save", Path, "DIR", "Save the first run's schemes as DIR/NAME.npz."),
    options.file("resume", "Go on from a saved scheme or a folder of them.", "PATH"),
    options.output("Write tables, figures and table.tex here."),
    options.BASELINE,
    options.THREADS,
    *options.USUAL,
)
def compare(
    given: Given, save: Path | None, out: Path | None, baseline: str | None, json: bool
) -> None:
    """Simulate access schemes on the same alarms."""
    from motewise._runtime.paired import choose_baseline, paired_differences
    from motewise.alarm.catalogue import find_schemes
    from motewise.alarm.compare import DEFAULT_SCHEMES, compare_alarms

    if out:
        from motewise.report.alarm_plots import COMPARISON_FILES, write_comparison
        from motewise.report.paper import result_files

        given.protect(result_files(out, *COMPARISON_FILES))
    if baseline and "resume" not in given:
        schemes = find_schemes(given.get("schemes") or DEFAULT_SCHEMES)
        choose_baseline(baseline, (one.name for one in schemes))
    for folder in filter(None, (save, out)):
        folder.mkdir(parents=True, exist_ok=True)  # a bad path fails now, not after the work
    result = compare_alarms(**given)
    if save:
        result.save_schemes(save)
    if out:
        write_comparison(result, out, baseline)
    table = result.summary
    if baseline:
        gaps = paired_differences(result.runs, baseline)[["scheme", "difference", "low", "high"]]
        table = table.merge(gaps, on="scheme", how="left", suffixes=("", "_difference"))
    (show_json if json else show_table)(table)


@command(alarm, *options.SETTINGS, options.JSON)
def check(
    given: Given,
    scheme: Annotated[str, Argument(metavar="FILE.py:CLASS", help="Or a built-in scheme's name.")],
    json: bool,
) -> None:
    """Check that a scheme keeps the contract. The status is 1 if it does not."""
    from motewise.alarm.conformance import examine_scheme

    findings = examine_scheme(scheme, **given)
    if json:
        show_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            print(f"{finding.check:<12}{finding.outcome:<9}{finding.detail}")
    raise Exit(int(any(finding.outcome == "failed" for finding in findings)))
