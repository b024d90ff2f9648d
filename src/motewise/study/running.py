"""Running every part of a study that its inputs support."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.process import in_process
from motewise._runtime.progress import notes_once
from motewise._runtime.settings import merged
from motewise._runtime.threads import one_thread
from motewise.alarm.catalogue import BUILT_IN, find_schemes
from motewise.alarm.compare import AlarmComparison
from motewise.alarm.plan.result import AlarmPlan
from motewise.files.options import ReadOptions
from motewise.files.readings import Quantities, read_rounds
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike
from motewise.plant.compare import PlantComparison
from motewise.sensing.audit.audit import Audit, audit_sensors
from motewise.sensing.learn_to_sense.compare import SamplerComparison
from motewise.sensing.limits.excursions import find_excursions
from motewise.sensing.limits.table import limits_of
from motewise.sensing.maps.field import map_field
from motewise.sensing.maps.result import FieldMap
from motewise.sensing.replay.history import replay_history
from motewise.sensing.replay.recording import RecordingSettings
from motewise.sensing.replay.result import Replay
from motewise.sensing.reporting.schedule import Schedule, schedule_reports
from motewise.study.inputs import Inputs, load_inputs
from motewise.study.papers import Papers, compare_papers
from motewise.study.radio import Radio, put_on_the_air, survey_radio
from motewise.study.scenario import Scenario, StudySettings, load_scenario

_MAP_GRID = 60
_OUT_OF_RANGE = (
    "Access for alarms and battery life were not studied, as most devices are out of range."
)
_FAR_APART = (
    "Alarms and battery life were not studied, as the sensors stand too far apart for 802.15.4 "
    "radios."
)
_NO_POSITIONS = (
    "Maps, alarms, battery life and the papers' methods need several sensors, each with a "
    "position (--sensors)."
)


@dataclass(frozen=True)
class Study:
    """Everything that a report shows. A part that the inputs cannot support is None.

    >>> import motewise
    >>> readings = motewise.built_in_plant().readings.iloc[:96, :8]
    >>> study = motewise.run_study(readings=readings)
    >>> study.plan is None, len(study.schedule.intervals)
    (True, 8)
    """

    scenario: Scenario
    inputs: Inputs
    trusted: Quantities
    """The readings without their faulty stretches."""
    audit: Audit | None
    excursions: pd.DataFrame
    """The limits that were crossed: id, quantity, limit, worst, start, end, ongoing, rounds."""
    schedule: Schedule | None
    field: FieldMap | None
    radio: Radio | None
    plant: PlantComparison | None
    """Each way of access with the recommended reporting, and last TDMA with every reading sent."""
    papers: Papers | None
    left_out: list[str]
    """Why parts are missing."""

    @cached_property
    def replay(self) -> Replay | None:
        """What polling would do with the same budget. It is replayed when first asked for."""
        if self.schedule is None:
            return None
        shared = self.scenario.settings.stated(RecordingSettings)
        return replay_history(self.inputs.sensors, self.inputs.readings, **shared)

    @property
    def plan(self) -> AlarmPlan | None:
        """The access plan."""
        return self.radio.plan if self.radio else None

    @property
    def alarms(self) -> AlarmComparison | None:
        """The papers' alarm schemes and their rivals."""
        return self.papers.alarms if self.papers else None

    @property
    def samplers(self) -> SamplerComparison | None:
        """Learn to Sense and its rivals."""
        return self.papers.samplers if self.papers else None


def run_study(
    scenario: PathLike | None = None,
    *,
    sensors: Source | None = None,
    readings: Readings | None = None,
    hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | None = None,
    walls: Source | None = None,
    limits: Source | None = None,
    channels: int | None = None,
    reach: float | None = None,
    budget: int | float | str | None = None,
    seed: int | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Study:
    """Audit a network's sensors, and choose how they report and how their alarms get through.

    `scenario` is a TOML file of paths and settings, which the other arguments override. With no
    input it is the built-in building. Further `settings` are those of `StudySettings`.

    >>> import motewise
    >>> readings = motewise.built_in_plant().readings.iloc[:96, :8]
    >>> motewise.run_study(readings=readings).audit.sentence
    'None of the 8 sensors needs attention.'
    """
    tables: dict[str, Any] = {"sensors": sensors, "readings": readings, "hazards": hazards}
    tables |= {"gateways": gateways, "links": links, "walls": walls, "limits": limits}
    named = {"alarm.channels": channels, "alarm.reach": reach, "budget": budget, "seed": seed}
    given = merged(settings, {name: value for name, value in named.items() if value is not None})
    return study_scenario(load_scenario(scenario, tables, read, given), threads)


@one_thread()
@notes_once()
def study_scenario(scenario: Scenario, threads: int | None = None) -> Study:
    """`run_study`, once its inputs are gathered."""
    settings, inputs = scenario.settings, load_inputs(scenario)
    left_out = [] if inputs.placed else [_NO_POSITIONS]
    audit, schedule, field, excursions = None, None, None, find_excursions(inputs.sensors, {})
    trusted = inputs.readings
    if inputs.readings:
        audit = audit_sensors(inputs.sensors, inputs.readings, ranking=False, threads=threads)
        excursions = find_excursions(inputs.sensors, read_rounds(None, inputs.readings)[1])
        trusted = _trusted(inputs.readings, audit, excursions)
    else:
        left_out.append("Faults, limits and how to report need a history (--readings).")
    with _start_papers(replace(inputs, readings=trusted), settings, threads) as finished:
        radio = survey_radio(inputs, settings, threads)
        if inputs.readings:
            shared = settings.stated(RecordingSettings)
            try:
                schedule = schedule_reports(inputs.sensors, trusted, **shared)
            except InputError as error:
                left_out.append(f"No way of reporting was chosen: {error}.")
            field = _latest_map(inputs, excursions) if inputs.placed else None
        plant = (
            put_on_the_air(inputs, radio, schedule, trusted, settings, threads) if radio else None
        )
        papers = finished()
    if radio and radio.scattered:
        # Such a site has some other radio, so an assumed gateway says nothing about it.
        assumed = radio.network.gateways_guessed and inputs.radio_tables["links"] is None
        left_out.append(_FAR_APART if assumed else _OUT_OF_RANGE)
        radio = None if assumed else radio
    left_out += papers.left_out if papers else []
    return Study(
        scenario,
        inputs,
        trusted,
        audit,
        excursions,
        schedule,
        field,
        radio,
        plant,
        papers,
        left_out,
    )


def _trusted(readings: Quantities, audit: Audit, excursions: pd.DataFrame) -> Quantities:
    """Without the faulty stretches. A room that leaves its limits may only look like a fault."""
    trusted = {}
    for name, frame in readings.items():
        crossed = frame.columns.isin(excursions["id"][excursions["quantity"] == name])
        sound = audit.cleaned[name].notna() | (audit.readings[name].notna() & crossed)
        trusted[name] = frame.where(sound)
    return trusted


def _start_papers(
    inputs: Inputs, settings: StudySettings, threads: int | None
) -> AbstractContextManager[Callable[[], Papers | None]]:
    """Numba compiles on one thread, so the papers' methods get a process of their own."""
    if not inputs.placed:
        return nullcontext(lambda: None)
    call = partial(compare_papers, inputs, settings, threads)
    entries = find_schemes(settings.schemes) if settings.schemes else []
    own_classes = any(entry.name not in BUILT_IN for entry in entries)
    return nullcontext(call) if own_classes or threads == 1 else in_process(call)


def _latest_map(inputs: Inputs, excursions: pd.DataFrame) -> FieldMap:
    """The quantity that most needs a look, as it was last read."""
    name = next(iter([*excursions["quantity"], *inputs.readings]))
    low, high = limits_of(inputs.sensors, name)
    places = inputs.sensors.filter(regex="^(?!alert_)")
    return map_field(
        places.assign(alert_low=low, alert_high=high),
        {name: inputs.readings[name]},
        walls=inputs.radio_tables["walls"],
        grid=_MAP_GRID,
        sites=0,
    )
