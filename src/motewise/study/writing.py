"""A study's folder: the report, the plan, the tables, and the scenario that repeats it."""

import hashlib
import json
from contextlib import suppress
from functools import reduce
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from motewise._runtime.errors import listed
from motewise._runtime.progress import log
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.report import lorawan_page
from motewise.report.audit_page import finding_figure
from motewise.report.field_plots import plot_map
from motewise.report.pages import render_page
from motewise.report.plan_plots import plot_plan_map
from motewise.report.plan_text import gateways_table
from motewise.report.plant_plots import plot_battery, plot_latency
from motewise.report.plant_text import ACCESS_NAMES
from motewise.report.replay_plots import REQUESTS, write_requests
from motewise.study.advice import advise, guesses
from motewise.study.papers import WITH_PILOTS
from motewise.study.plots import plot_watched
from motewise.study.running import Study
from motewise.study.scenario import Scenario

_TABLES = {
    "limits_crossed.csv": "excursions",
    "watched.csv": "watched.sensors",
    "unknown.csv": "watched.gaps",
    "estimates.csv": "field.sensors",
    "faults.csv": "audit.findings",
    "schedule.csv": "schedule.intervals",
    "downlinks.csv": "schedule.downlinks",
    "coverage.csv": "radio.coverage.devices",
    "proposed_gateways.csv": "radio.gateways",
    "plan.csv": "plan.table",
    "device_links.csv": "links.devices",
    "server_settings.csv": "burst.stock",
    "designs.csv": "designs",
    "batteries.csv": "batteries",
    "schemes.csv": "alarms.summary",
    "samplers.csv": "samplers.table",
}
"""Each file, and the part of a study that it holds."""

_SERVER_FILES = ("chirpstack-adr.js", "things-stack.sh")

_WRITTEN = ".motewise-study.json"
"""It notes what each table held when it was written."""

# The first release wrote these too, and kept no record of it.
_FORMER = """
    plan_robustness.csv timelines.csv learning_curves.csv sensing.csv error_against_polls.csv
    error_by_sensor.csv
"""


def check_folder(scenario: Scenario, folder: Path) -> None:
    """Refuse a folder in which the study would write over one of its own tables."""
    refuse_overwrite([folder / name for name in _TABLES], scenario.tables.values())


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
    check_folder(study.scenario, folder := Path(folder))
    scenario, toml = folder / "as-run.toml", study.scenario.to_toml(folder)
    if (
        keep
        and scenario.exists()
        and scenario.samefile(keep)
        and scenario.read_bytes() != toml.encode()
    ):
        numbered = (folder / f"as-run-{number}.toml" for number in count(2))
        scenario = next(path for path in numbered if not path.exists())
    tables = {
        name: table for name, at in _TABLES.items() if (table := _part(study, at)) is not None
    }
    if study.watched.sensors.empty and study.excursions.empty:
        del tables["limits_crossed.csv"], tables["watched.csv"], tables["unknown.csv"]
    if study.schedule and study.schedule.downlinks.empty:
        del tables["downlinks.csv"]
    requests = not study.burst and _part(study, "schedule.requests")
    if study.burst:
        tables["plan.csv"] = study.burst.table
    names = [*tables, *[REQUESTS] * bool(requests), *_SERVER_FILES * bool(study.burst)]
    page = render_page(
        "study.html", study=study, advice=advise(study), guesses=guesses(study), toml=toml,
        files=[*names, scenario.name], stale=_clear_earlier(folder, names, study.scenario),
        version=version("motewise"), requests=requests and REQUESTS, access_names=ACCESS_NAMES,
        with_pilots=WITH_PILOTS, gateways_table=gateways_table, finding_figure=finding_figure,
        lorawan=lorawan_page,
        plot_map=plot_map, plot_watched=plot_watched,
        plot_plan_map=plot_plan_map, plot_latency=plot_latency, plot_battery=plot_battery,
    )  # fmt: skip
    if requests:
        write_requests(requests, folder)
    if study.burst:
        lorawan_page.write_server_settings(study.burst, *(folder / name for name in _SERVER_FILES))
    for name, table in tables.items():
        write_table(table, folder / name)
    write_text(json.dumps({name: _digest(folder / name) for name in names}), folder / _WRITTEN)
    write_text(toml, scenario)
    write_text(page, report := folder / "report.html")
    return report


def _part(study: Study, path: str) -> Any:
    """The attribute at a dotted path, or None if the study left out a part on the way."""
    return reduce(lambda part, name: part and getattr(part, name), path.split("."), study)


def _clear_earlier(folder: Path, current: list[str], scenario: Scenario) -> list[str]:
    """Remove an earlier study's other tables, so that none passes for a current one.

    It leaves and returns those that someone else wrote or changed.
    """
    written: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        written |= json.loads((folder / _WRITTEN).read_bytes())
    kept = []
    for name in [*_TABLES, REQUESTS, *_SERVER_FILES, *_FORMER.split()]:
        path = folder / name
        if name not in current and path.is_file() and path.resolve() not in scenario.paths.values():
            if written.get(name) == _digest(path):
                path.unlink()
            else:
                kept.append(name)
    if kept:
        log.warning(f"{folder} also holds {listed(kept)}, which this study did not write.")
    return kept


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
