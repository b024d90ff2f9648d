"""`motewise alarm plan`, `score`, `links` and `export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, alarm, command
from motewise.cli.terminal import show_json, show_table


@command(
    alarm,
    options.SENSORS,
    *options.ALARM_SITE,
    options.file("keep", "Add devices to this plan; move none of its own.", "PLAN.csv"),
    options.file("log", "An alarm log, time,tag, in place of a layout."),
    Option("window", float, "SECONDS", "The length of an incident; 1 by default."),
    Option("group", str, "COLUMN", "Keep the log's runs or sites apart."),
    options.CHANNELS,
    Option("target", float, "P", "Use the fewest channels that deliver this share, as in 0.9999."),
    options.SLOTS,
    options.DEADLINE,
    options.flag("multi_channel", "Let a device use several channels at once."),
    options.output(
        "The plan; its page and other files go beside it.", "motewise-plan/plan.csv", "PLAN.csv"
    ),
    options.THREADS,
    *options.USUAL,
)
def plan(given: Given, out: Path, json: bool) -> None:
    """Design the network's access plan: in slots, or on LoRaWAN in delays."""
    from motewise.alarm.plan.design import plan_alarms
    from motewise.alarm.plan.result import AlarmPlan
    from motewise.report.lorawan_page import LORAWAN_ENDINGS, lorawan_findings, schemes_table
    from motewise.report.plan_page import TAGS_ENDING, plan_files, save_plan
    from motewise.report.plan_text import plan_findings, robustness_table

    given.protect(plan_files(out, [TAGS_ENDING, *LORAWAN_ENDINGS]))
    result = plan_alarms(**given)
    log.info(f"Wrote {', '.join(map(str, save_plan(result, out)))}.")
    if isinstance(result, AlarmPlan):
        findings, warnings = plan_findings(result), plan_findings(result, warnings=True)
        table = robustness_table(result)
    else:
        findings, table = lorawan_findings(result), schemes_table(result)
        warnings = findings if result.coverage.out_of_range or not result.recommended else []
    if json:
        for warning in warnings:
            log.warning(warning)
        show_json(result.summary())
    else:
        print(*findings, "", sep="\n")
        show_table(table)


@command(
    alarm,
    options.SENSORS._replace(default=...),
    *options.ALARM_SITE,
    options.SLOTS,
    options.DEADLINE,
    *options.USUAL,
)
def score(
    given: Given,
    plan: Annotated[Path, Argument(metavar="PLAN.csv", help="Any plan, in slots or in delays.")],
    json: bool,
) -> None:
    """Compute how a plan fares on a layout."""
    import pandas as pd

    from motewise.alarm.plan.lorawan.result import BurstScore
    from motewise.alarm.plan.result import score_facts
    from motewise.alarm.plan.score import score_plan

    found = score_plan(plan=plan, **given)
    facts = found.facts() if isinstance(found, BurstScore) else score_facts(found)
    if json:
        show_json(facts)
    else:
        show_table(pd.DataFrame(facts.items(), columns=["figure", "value"], dtype=object))


@command(
    alarm,
    options.HISTORY[1]._replace(help="A LoRaWAN server's log."),
    options.JSON,
    *options.READING,
)
def links(given: Given, json: bool) -> None:
    """Report each LoRaWAN device's delivery, margin and airtime, and what each gateway does."""
    from motewise.alarm.survey import survey_links
    from motewise.report.lorawan_page import survey_findings, survey_tables

    survey = survey_links(**given)
    if json:
        show_json({name: getattr(survey, name) for name in ("devices", "gateways", "radio")})
    else:
        print(*survey_findings(survey), sep="\n")
        for table in survey_tables(survey):
            print()
            show_table(table)


@command(
    alarm,
    options.output("Where the C goes.", "firmware"),
    Option("name", str, "PREFIX", "Of files and C names; DIR_SOURCE by default."),
    Option("vectors", int, "COUNT", "Decisions in the self-test; 1,000 by default."),
    options.JSON,
    *options.READING,
)
def export(
    given: Given,
    source: Annotated[
        Path, Argument(metavar="PLAN.csv|SCHEME.npz", help="From alarm plan, or compare --save.")
    ],
    out: Path,
    json: bool,
) -> None:
    """Write a plan or a trained scheme as C for the devices."""
    import pandas as pd

    from motewise.firmware.export import export_firmware

    facts = asdict(export_firmware(source, out, **given))
    if json:
        show_json(facts)
    else:
        header, runtime, *_ = facts.pop("files")
        show_table(pd.DataFrame([facts]))
        log.info(f"A device needs {header} and {runtime}. All the .c files make the self-test.")
