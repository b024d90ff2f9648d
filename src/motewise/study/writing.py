"""A study's folder: the report, the plan, the tables, and the scenario that repeats it."""

import itertools
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from motewise.alarm.simulate.world import World
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.report import samplers
from motewise.report.alarm_plots import plot_learning_curves, plot_schemes
from motewise.report.formatting import duration, number, percent
from motewise.report.pages import render_page
from motewise.report.plan_plots import plot_plan_map
from motewise.report.plan_text import plan_findings, robustness_table
from motewise.report.plant_plots import plot_battery, plot_latency, plot_timeline
from motewise.report.replay_plots import plot_error_against_polls, plot_rebuilt_field
from motewise.study.findings import findings, recommendation
from motewise.study.running import Study
from motewise.study.scenario import Scenario

REPORT, SCENARIO = "report.html", "as-run.toml"
_TABLES: dict[str, Callable[[Study], pd.DataFrame]] = {
    "plan.csv": lambda study: study.plan.table,
    "plan_robustness.csv": lambda study: study.plan.robustness,
    "designs.csv": lambda study: study.plant.summary,
    "batteries.csv": lambda study: study.plant.table("devices"),
    "timelines.csv": lambda study: study.plant.table("timeline"),
    "schemes.csv": lambda study: study.alarms.summary,
    "learning_curves.csv": lambda study: study.alarms.curves,
    "sensing.csv": lambda study: study.replay.table,
    "error_against_polls.csv": lambda study: study.replay.curve,
    "error_by_sensor.csv": lambda study: study.replay.sensors,
    "samplers.csv": lambda study: study.samplers.table,
}


def check_folder(scenario: Scenario, folder: PathLike) -> None:
    """Refuse a folder in which the study would write over one of its own tables."""
    refuse_overwrite([Path(folder) / name for name in _TABLES], scenario.tables.values())


def write_study(study: Study, folder: PathLike, *, keep: PathLike | None = None) -> Path:
    """Write a study into `folder`, and return the report's path.

    `keep` is the scenario file that the study came from, which is never changed.
    """
    folder = Path(folder)
    check_folder(study.scenario, folder)
    scenario, toml = folder / SCENARIO, study.scenario.to_toml(folder)
    if (
        keep
        and scenario.exists()
        and scenario.samefile(keep)
        and scenario.read_bytes() != toml.encode()
    ):
        numbered = (folder / f"as-run-{number}.toml" for number in itertools.count(2))
        scenario = next(path for path in numbered if not path.exists())
    page = _page(study, toml, scenario.name)
    for name, table in _TABLES.items():
        write_table(table(study), folder / name)
    write_text(toml, scenario)
    write_text(page, folder / REPORT)
    return folder / REPORT


def _page(study: Study, toml: str, scenario_name: str) -> str:
    plant, tables = study.plant, study.scenario.tables
    with_pilots = [run for run in plant.runs[:-2] if run.summary["reserved_slots"] == 0]
    shown = max(with_pilots or plant.runs[:1], key=lambda run: run.summary["delivered"])
    trained = next(iter(study.alarms.trained.values()))
    world = World(trained.settings, trained.layout)
    return render_page(
        "study.html",
        study=study,
        settings=study.scenario.settings,
        built_in=tables["sensors"] is None,
        simulated_field=tables["readings"] is None,
        reach=world.site.reach,
        snr_db=world.snr_db,
        simulated_time=duration(plant.seconds),
        recommendation=recommendation(study),
        findings=findings(study),
        plan_findings=plan_findings(study.plan),
        plots={
            "floor": plot_plan_map(study.plan),
            "latency": plot_latency(plant),
            "battery": plot_battery(plant),
            "timeline": plot_timeline(shown, plant.settings.mac.slot_ms),
            "schemes": plot_schemes(study.alarms),
            "learning": plot_learning_curves(study.alarms),
            "field": plot_rebuilt_field(study.replay),
            "error": plot_error_against_polls(study.replay),
            "samplers": samplers.plot_error_against_polls(study.samplers),
        },
        tables={
            "robustness": robustness_table(study.plan),
            "designs": _designs_table(plant.summary),
            "schemes": _schemes_table(study.alarms.summary),
            "sensing": _spaced(study.replay.table),
            "samplers": _spaced(study.samplers.table),
        },
        files=[*_TABLES, scenario_name],
        toml=toml,
        scenario_name=scenario_name,
        version=version("motewise"),
    )


def _spaced(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").replace("rmse", "RMS error"))


def _designs_table(designs: pd.DataFrame) -> pd.DataFrame:
    latencies = designs[["p50_ms", "p95_ms", "p99_ms"]].map(
        lambda ms: f"{ms:.0f}" if np.isfinite(ms) else "lost"
    )
    return pd.DataFrame(
        {
            "alarms": designs["scheme"],
            "slots a try": designs["slots"],
            "polling": designs["policy"],
            "delivered": designs["delivered"].map(percent),
            "latency (ms): 50, 95, 99%": latencies.apply(", ".join, axis=1),
            "slots reserved": designs["reserved_slots"].map(percent),
            "polls a round": designs["polls_per_round"].map(number),
            "polls deferred": designs["polls_deferred"],
            "RMS field error": designs["rmse"].map(number),
            "shortest battery (years)": designs["battery_years_least"].map(number),
        }
    )


def _schemes_table(schemes: pd.DataFrame) -> pd.DataFrame:
    low, high = (
        (1 - schemes[bound]).map(lambda share: percent(share, 3)) for bound in ("high", "low")
    )
    return pd.DataFrame(
        {
            "scheme": schemes["scheme"],
            "missed": schemes["miss"].map(percent),
            "95% interval": low + " to " + high,
            "airtime (slots)": schemes["airtime"].map(number),
            "transmissions": schemes["transmissions"].map(number),
            "pilot symbols": schemes["pilot_symbols"].map(number),
        }
    )
