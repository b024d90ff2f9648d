"""The commands under `motewise alarm`."""

from dataclasses import asdict
from pathlib import Path

from typer import Exit

import motewise
from motewise._runtime.progress import log
from motewise.cli.command import Given, Option, add_group, command
from motewise.cli.options import (
    ALARM_SITE,
    BASELINE,
    CHANNELS,
    DEADLINE,
    HISTORY,
    JSON,
    READING,
    SENSORS,
    SETTINGS,
    SLOTS,
    THREADS,
    USUAL,
    output,
)
from motewise.cli.terminal import Output, show

alarm = add_group("alarm", "Get alarms through a shared radio: plan, compare, export.")


@command(
    alarm,
    SENSORS,
    *ALARM_SITE,
    Option("--keep PLAN.csv", Path, "Add devices to this plan; move none of its own."),
    Option("--log FILE", Path, "An alarm log, time,tag, in place of a layout."),
    Option("--window SECONDS", float, "The length of an incident; 1 by default."),
    Option("--group COLUMN", str, "Keep the log's runs or sites apart."),
    CHANNELS,
    Option("--target P", float, "Use the fewest channels that deliver this share, as in 0.9999."),
    SLOTS,
    DEADLINE,
    Option("--multi-channel", bool, "Let a device use several channels at once."),
    output(
        "The plan; its page and other files go beside it.", "motewise-plan/plan.csv", "PLAN.csv"
    ),
    THREADS,
    *USUAL,
)
def plan(given: Given, out: Path, json: bool) -> Output:
    """Design the network's access plan: in slots, or on LoRaWAN in delays."""
    from motewise.report.lorawan_page import LORAWAN_ENDINGS, lorawan_findings, schemes_table
    from motewise.report.plan_page import TAGS_ENDING, plan_files, save_plan
    from motewise.report.plan_text import plan_findings, robustness_table

    given.protect(plan_files(out, [TAGS_ENDING, *LORAWAN_ENDINGS]))
    result = motewise.plan_alarms(**given)
    log.info(f"Wrote {', '.join(map(str, save_plan(result, out)))}.")
    if isinstance(result, motewise.AlarmPlan):
        findings, warnings = plan_findings(result), plan_findings(result, warnings=True)
        table = robustness_table(result)
    else:
        findings, table = lorawan_findings(result), schemes_table(result)
        warnings = findings if result.coverage.out_of_range or not result.recommended else []
    for warning in warnings if json else ():
        log.warning(warning)
    return result.summary(), *findings, "", table


@command(
    alarm,
    Option("plan PLAN.csv", Path, "Any plan, in slots or in delays.", default=...),
    SENSORS,
    *ALARM_SITE,
    SLOTS,
    DEADLINE,
    *USUAL,
)
def score(given: Given) -> Output:
    """Compute how a plan fares on a layout."""
    import pandas as pd

    facts = motewise.score_plan(given.pop("sensors", None), **given).facts()
    return facts, pd.DataFrame(facts.items(), columns=["figure", "value"], dtype=object)


@command(
    alarm,
    HISTORY[1]._replace(help="A LoRaWAN server's log."),
    JSON,
    *READING,
)
def links(given: Given) -> Output:
    """Report each LoRaWAN device's delivery, margin and airtime, and what each gateway does."""
    from motewise.report.lorawan_page import survey_findings, survey_tables

    survey = motewise.survey_links(**given)
    yield {name: getattr(survey, name) for name in ("devices", "gateways", "radio")}
    yield from survey_findings(survey)
    for table in survey_tables(survey):
        yield from ("", table)


@command(
    alarm,
    Option("source PLAN.csv|SCHEME.npz", Path, "From alarm plan, or compare --save.", default=...),
    output("Where the C goes.", "firmware"),
    Option("--name PREFIX", str, "The start of file and C names; DIR_SOURCE by default."),
    Option("--vectors COUNT", int, "Decisions in the self-test; 1,000 by default."),
    JSON,
    *READING,
)
def export(given: Given, source: Path, out: Path) -> Output:
    """Write a plan or a trained scheme as C for the devices."""
    import pandas as pd

    facts = asdict(motewise.export_firmware(source, out, **given))
    yield facts
    header, runtime, *_ = facts.pop("files")
    yield pd.DataFrame([facts])
    log.info(f"A device needs {header} and {runtime}. All the .c files make the self-test.")


@command(
    alarm,
    Option("--devices N", int, "Devices in the paper's disc; 60 by default."),
    SENSORS,
    CHANNELS,
    Option(
        "--schemes A,B",
        str,
        "From random, aloha, mab, nnbb, nnbb-thompson, nnbb-ucb, adaptive, planned, arbitrated, "
        "or your own as FILE.py:CLASS.",
    ),
    Option("--snr-db DB", float, "SNR at 1 m."),
    Option("--slots K", int, "Tries for each alarm: up to 64, or 8 for a plan."),
    *ALARM_SITE,
    Option("--traffic FILE.py:CLASS", str, "Your own rule for who wakes."),
    Option("--new-hazards FILE", Path, "Hazard points after a change in mid-run."),
    Option("--alarms T", int, "Alarms in a run; 40,000 by default."),
    Option("--runs R", int, "Independent runs."),
    Option("--save DIR", Path, "Save the first run's schemes as DIR/NAME.npz."),
    Option("--resume PATH", Path, "Go on from a saved scheme or a folder of them."),
    output("Write tables, figures and table.tex here."),
    BASELINE,
    THREADS,
    *USUAL,
)
def compare(given: Given, save: Path | None, out: Path | None, baseline: str | None) -> Output:
    """Simulate access schemes on the same alarms."""
    from motewise._runtime.intervals import choose_baseline, paired_differences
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
    return table, table


@command(
    alarm,
    Option("scheme FILE.py:CLASS", str, "Your scheme, or a built-in one.", default=...),
    *SETTINGS,
    JSON,
)
def check(given: Given, scheme: str, json: bool) -> None:
    """Check that a scheme keeps the contract. The status is 1 if it does not."""
    from motewise.alarm.conformance import examine_scheme

    findings = examine_scheme(scheme, **given)
    lines = (f"{one.check:<12}{one.outcome:<9}{one.detail}" for one in findings)
    show([[one._asdict() for one in findings], *lines], json)
    raise Exit(int(any(finding.outcome == "failed" for finding in findings)))
