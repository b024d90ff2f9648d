"""The words and files of a LoRaWAN plan, and of a survey of links. The sentences are templates."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from motewise._runtime.formatting import number, percent
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.survey import LinkSurvey
from motewise.files.writing import PathLike, write_table, write_text
from motewise.report.pages import render_page
from motewise.report.plan_text import coverage_finding, gateways_table, paragraphs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LORAWAN_ENDINGS = ".png", "-devices.csv", "-chirpstack.js", "-things-stack.sh"
_HEADINGS = {"margin_db": "margin (dB)", "airtime_s_a_day": "airtime (s a day)"}
_TITLES = {
    "lorawan": "as shipped",
    "lorawan-tuned": "best stock settings",
    "random-delay": "random delay",
    "random-delay-csma": "random delay, listening",
    "planned": "plan",
}


def lorawan_findings(plan: LorawanPlan) -> list[str]:
    """What a burst loses today comes first, and what to do comes last."""
    coverage = coverage_finding(plan.coverage, short_range=False)
    return paragraphs("lorawan_findings.txt", plan=plan, coverage=coverage)


def survey_findings(survey: LinkSurvey) -> list[str]:
    """Delivery first, then weak links, airtime, and the gateway that is needed most."""
    return paragraphs("survey_findings.txt", survey=survey)


def schemes_table(plan: LorawanPlan) -> pd.DataFrame:
    """`LorawanPlan.schemes` as people read it."""
    rows = plan.schemes.rename(_TITLES)
    shares = (
        rows[["missed", "miss"]].map(percent).set_axis(["messages late", "alarms unheard"], axis=1)
    )
    return shares.assign(
        **{"airtime (ms)": rows["airtime_ms"].map(number), "settings": rows["settings"]}
    ).reset_index()


def survey_tables(survey: LinkSurvey) -> list[pd.DataFrame]:
    """The devices and the gateways as people read them."""
    devices = survey.devices.drop(columns=["thinned", "restarts", "payload_bytes"])
    for name in ("delivery", "duty_cycle", "margin_db", "uplinks_per_hour", "airtime_s_a_day"):
        devices[name] = devices[name].map(percent if name[0] == "d" else number)
    tables = devices, survey.gateways.drop(columns="dependents")
    return [
        table.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))
        for table in tables
    ]


def plot_spreads(plan: LorawanPlan) -> "Figure":
    """`plot_against_spread` for a plan and its random delay."""
    return plot_against_spread(plan.spreads, plan.air.network.radio.detection_ms)


def plot_against_spread(spreads: pd.DataFrame, detection_ms: float) -> "Figure":
    """The share of messages that each scheme misses, against the spread of detection."""
    from motewise.report.figures import GREY, new_figure

    figure, (axes,) = new_figure(size=(5.6, 4))
    for name, missed in (100 * spreads).rename(columns=_TITLES).items():
        axes.semilogx(missed, marker="o", label=name, clip_on=False)
    axes.axvline(detection_ms, color=GREY, ls=":", label="the stated spread")
    axes.set_yscale("symlog", linthresh=0.01)
    axes.set(xlabel="Spread of detection (ms)", ylabel="Messages late", ylim=(0, 100))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter("{x:g}%")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def write_server_settings(plan: LorawanPlan, plug_in: PathLike, script: PathLike) -> None:
    """The best settings for devices as sold: an ADR plug-in, and commands for The Things Stack."""
    rows = plan.stock.assign(word=plan.stock["id"].map(shlex.quote))
    for template, target in (("adr_plugin.js", plug_in), ("things_stack.sh", script)):
        write_text(render_page(template, plan=plan, rows=rows.to_dict("records")) + "\n", target)


def write_lorawan_plan(plan: LorawanPlan, files: list[Path]) -> list[Path]:
    """The table, the page, and the files with the `LORAWAN_ENDINGS`."""
    from motewise.report.figures import save_figure

    table, page, picture, devices, *settings = files
    write_table(plan.table, table)
    write_table(plan.devices.merge(plan.stock), devices)
    write_server_settings(plan, *settings)
    save_figure(figure := plot_spreads(plan), picture)
    text = render_page(
        "lorawan_plan.html",
        plan=plan,
        findings=lorawan_findings(plan),
        schemes=schemes_table(plan),
        figure=figure,
        gateways=gateways_table(plan.coverage),
        survey=plan.survey and (survey_findings(plan.survey), survey_tables(plan.survey)),
        names=[file.name for file in files],
    )
    write_text(text, page)
    return files
