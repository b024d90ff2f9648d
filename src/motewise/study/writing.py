"""A study's folder: the report, the plan, the tables, and the scenario that repeats it."""

import itertools
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from motewise._runtime.formatting import counted, duration, joined
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.report.audit_page import finding_figure
from motewise.report.field_plots import plot_map
from motewise.report.pages import render_page
from motewise.report.plan_plots import plot_plan_map
from motewise.report.plan_text import gateways_table
from motewise.report.plant_plots import plot_battery, plot_latency
from motewise.report.replay_plots import REQUESTS, write_requests
from motewise.sensing.maps.result import FieldMap
from motewise.sensing.quantities import UNNAMED
from motewise.sensing.times import moment
from motewise.study import tables
from motewise.study.findings import findings
from motewise.study.folder import clear_earlier, record_written
from motewise.study.guesses import guesses
from motewise.study.running import Study
from motewise.study.scenario import Scenario

REPORT, SCENARIO = "report.html", "as-run.toml"
_PLOTTED_FAULTS = 2
_TABLES: dict[str, Callable[[Study], Any]] = {
    "limits_crossed.csv": lambda study: study.excursions if len(study.excursions) else None,
    "estimates.csv": lambda study: study.field and study.field.sensors,
    "faults.csv": lambda study: study.audit and study.audit.findings,
    "schedule.csv": lambda study: study.schedule and study.schedule.intervals,
    "coverage.csv": lambda study: study.radio and study.radio.coverage.devices,
    "proposed_gateways.csv": lambda study: study.radio and study.radio.gateways,
    "plan.csv": lambda study: study.plan and study.plan.table,
    "designs.csv": lambda study: study.plant and study.plant.summary,
    "batteries.csv": lambda study: study.plant and study.plant.table("devices"),
    "schemes.csv": lambda study: study.alarms and study.alarms.summary,
    "samplers.csv": lambda study: study.samplers and study.samplers.table,
}
# The first release wrote these too, and kept no record of it.
_FORMER = "plan_robustness timelines learning_curves sensing error_against_polls error_by_sensor"


def check_folder(scenario: Scenario, folder: PathLike) -> None:
    """Refuse a folder in which the study would write over one of its own tables."""
    refuse_overwrite([Path(folder) / name for name in _TABLES], scenario.tables.values())


def write_study(study: Study, folder: PathLike, *, keep: PathLike | None = None) -> Path:
    """Write a study into `folder`, and return the report's path.

    `keep` is the scenario file that the study came from, which is never changed. An earlier
    study's other tables are removed, unless someone has changed them.

    >>> import motewise, tempfile
    >>> study = motewise.run_study(readings=motewise.built_in_plant().readings.iloc[:96, :8])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.write_study(study, folder).name
    'report.html'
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
    results = {name: table for name, get in _TABLES.items() if (table := get(study)) is not None}
    requests = study.schedule.requests if study.schedule else []
    names = [*results, *[REQUESTS] * bool(requests)]
    contents = _contents(study) | {"toml": toml, "files": [*names, scenario.name]}
    possible = [*_TABLES, REQUESTS, *(f"{name}.csv" for name in _FORMER.split())]
    others = [name for name in possible if name not in names]
    stale = clear_earlier(folder, others, list(study.scenario.tables.values()))
    page = render_page("study.html", stale=stale, **contents)
    if requests:
        write_requests(requests, folder)
    for name, table in results.items():
        write_table(table, folder / name)
    record_written(folder, names)
    write_text(toml, scenario)
    write_text(page, folder / REPORT)
    return folder / REPORT


def _contents(study: Study) -> dict[str, Any]:
    audit, radio, plant, plan = study.audit, study.radio, study.plant, study.plan
    faults = audit.findings.query("~minor") if audit else pd.DataFrame()
    plotted = faults.head(_PLOTTED_FAULTS).to_dict("records")
    unit = next((frame.attrs.get("unit", "") for frame in study.inputs.readings.values()), "")
    return {
        "study": study,
        "settings": study.scenario.settings,
        "subject": _subject(study),
        "findings": findings(study),
        "guesses": guesses(study),
        "faults": len(faults),
        "most_rows": tables.MOST_ROWS,
        "fault_plots": [(row, finding_figure(audit, row)) for row in plotted if audit],
        "plots": {
            "field": study.field and plot_map(_most_urgent(study.field)),
            "floor": plan and plot_plan_map(plan),
            "latency": plant and plot_latency(plant),
            "battery": plant and plot_battery(plant),
        },
        "tables": {
            "limits": tables.limits_table(study.excursions),
            "faults": audit and tables.faults_table(audit),
            "reporting": study.schedule and tables.reporting_table(study.schedule),
            "gateways": gateways_table(radio.coverage) if radio and not radio.scattered else (),
            "access": plant and tables.access_table(plant, bool(study.schedule)),
            "schemes": study.alarms and tables.schemes_table(study.alarms),
            "samplers": study.samplers and tables.samplers_table(study.samplers, unit),
        },
        "requests": REQUESTS,
        "version": version("motewise"),
    }


def _subject(study: Study) -> str:
    inputs = study.inputs
    network = "A simulated building" if inputs.built_in else "Your network"
    text = f"{network} has {counted(len(inputs.sensors), 'sensor')}."
    if not inputs.readings:
        return text
    times = next(iter(inputs.readings.values())).index
    what = (
        "They were read"
        if UNNAMED in inputs.readings
        else f"They read {joined([*inputs.readings])}"
    )
    text += f" {what} from {moment(times[0])} to {moment(times[-1])}."
    if len(times) > 1:
        every = duration(inputs.round_seconds)
        text += f" A round is one reading of them all, and comes every {every}."
    return text


def _most_urgent(field: FieldMap) -> FieldMap:
    """The floor with the most alerts."""
    return max(field.parts(), key=lambda part: int(part.sensors["alert"].sum()))
