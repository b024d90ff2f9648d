"""The words and files of a LoRaWAN plan, and of a survey of links. The sentences are templates."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from motewise._runtime.formatting import percent
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.survey import LinkSurvey
from motewise.files.writing import PathLike, write_table, write_text
from motewise.report.pages import render_page
from motewise.report.plan_text import gateways_table, paragraphs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LORAWAN_ENDINGS = ".png", "-devices.csv", "-chirpstack.js", "-things-stack.sh"
_SHARES = "missed", "miss", "delivery", "duty_cycle"
_HEADINGS = {
    "missed": "messages late",
    "miss": "alarms unheard",
    "airtime_ms": "airtime (ms)",
    "margin_db": "margin (dB)",
    "airtime_s_a_day": "airtime (s a day)",
}
_TITLES = {
    "lorawan": "as shipped",
    "lorawan-tuned": "best stock settings",
    "random-delay": "random delay",
    "random-delay-csma": "random delay, listening",
    "planned": "plan",
}


def lorawan_findings(plan: LorawanPlan) -> list[str]:
    """What a burst loses today comes first, and what to do comes last."""
    return paragraphs("lorawan_findings.txt", plan=plan)


def survey_findings(survey: LinkSurvey) -> list[str]:
    """Delivery first, then weak links, airtime, and the gateway that is needed most."""
    return paragraphs("survey_findings.txt", survey=survey)


def schemes_table(plan: LorawanPlan) -> pd.DataFrame:
    """`LorawanPlan.schemes` as people read it."""
    return _readable(plan.schemes.drop(columns="own_delivered").rename(_TITLES).reset_index())


def survey_tables(survey: LinkSurvey) -> list[pd.DataFrame]:
    """The devices and the gateways as people read them."""
    devices = survey.devices.drop(columns=["thinned", "payload_bytes"])
    return [_readable(devices), _readable(survey.gateways.drop(columns="dependents"))]


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    for name in table.select_dtypes(float):
        words = percent if name in _SHARES else "{:z,.1f}".format
        table[name] = ["-" if pd.isna(value) else words(value) for value in table[name]]
    return table.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))


def plot_against_spread(spreads: pd.DataFrame, detection_ms: float) -> "Figure":
    """The share of messages that each scheme misses, against the spread of detection."""
    from motewise.report.figures import GREY, new_figure

    figure, (axes,) = new_figure(size=(5.6, 4))
    for name, missed in (100 * spreads).rename(columns=_TITLES).items():
        axes.plot(missed, marker="o", label=name, clip_on=False)
    axes.axvline(detection_ms, color=GREY, ls=":", label="the stated spread")
    axes.set_xscale("symlog", linthresh=10, linscale=0.5)  # the stated spread may be 0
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
    save_figure(
        figure := plot_against_spread(plan.spreads, plan.settings.radio.detection_ms), picture
    )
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
