"""Running every part of a study that its inputs support."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.errors import InputError
from motewise._runtime.formatting import joined
from motewise._runtime.process import in_process
from motewise._runtime.progress import notes_once
from motewise._runtime.settings import merged
from motewise._runtime.threads import one_thread
from motewise.alarm.catalogue import BUILT_IN, find_schemes
from motewise.alarm.compare import AlarmComparison
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.alarm.survey import LinkSurvey
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike
from motewise.plant.compare import PlantComparison
from motewise.sensing.audit.audit import Audit, audit_sensors
from motewise.sensing.center.kinds import UNMAPPED
from motewise.sensing.learn_to_sense.compare import SamplerComparison
from motewise.sensing.limits.excursions import Watched, watch_history
from motewise.sensing.limits.table import limits_of
from motewise.sensing.maps.field import FieldMap, map_field
from motewise.sensing.replay.history import Replay, replay_history
from motewise.sensing.replay.recording import RecordingSettings
from motewise.sensing.reporting.schedule import Schedule, ScheduleSettings, schedule_reports
from motewise.study.inputs import Inputs, load_inputs
from motewise.study.papers import compare_papers
from motewise.study.radio import Survey, put_on_the_air, study_lorawan, survey_radio
from motewise.study.scenario import Scenario, StudySettings, load_scenario
from motewise.study.store import acknowledged

_MAP_GRID = 60
_REAL_CHANGES = ("step", "event", "spike", "drift", "offset", "noise", "daily")
"""The kinds of fault that a real change of the place can pass for."""
_NO_HISTORY = "Faults, limits and how to report need a history (--readings)."
_NOT_DECODED = (
    "Faults, limits and how to report need readings, and the log holds none. Give the devices a "
    "payload decoder on the network server."
)
_OUT_OF_RANGE = (
    "Access for alarms and battery life were not studied, as most devices are out of range."
)
_FAR_APART = (
    "Alarms and battery life were not studied, as the sensors stand too far apart for 802.15.4 "
    "radios. For a long-range site, choose LoRaWAN (--radio)."
)
_NO_MAP = "A map needs several sensors with a position (--sensors)."
_NO_POSITIONS = (
    "Maps, alarms, battery life and the papers' methods need several sensors with a "
    "position (--sensors)."
)


@dataclass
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
    watched: Watched
    """The record of the sensors that have limits: their excursions, gaps and statistics."""
    trusted: dict[str, pd.DataFrame]
    """The readings without their faulty stretches."""
    left_out: list[str]
    """Why parts are missing."""
    audit: Audit | None = None
    schedule: Schedule | None = None
    field: FieldMap | None = None
    radio: Survey | None = None
    links: LinkSurvey | None = None
    """What a LoRaWAN server's log shows of the links and the gateways."""
    burst: LorawanPlan | None = None
    """On LoRaWAN, what an alarm burst loses today and with each remedy."""
    plan: AlarmPlan | None = None
    plant: PlantComparison | None = None
    """Each way of access with the recommended reporting, and last TDMA with every reading sent."""
    batteries: pd.DataFrame | None = None
    """Each device's battery life in those designs."""
    alarms: AlarmComparison | None = None
    """The papers' alarm schemes and their rivals."""
    samplers: SamplerComparison | None = None
    """Learn to Sense and its rivals."""
    sampled: str = ""
    """Which of the readings Learn to Sense was given, if not all."""

    @property
    def excursions(self) -> pd.DataFrame:
        """A row for each: id, quantity, unit, start, end, worst, limit and ongoing."""
        return self.watched.excursions

    @property
    def reach(self) -> float | None:
        """As given or guessed."""
        plan = self.plan or self.burst
        return plan.site.reach if plan and plan.site else None

    def add(self, parts: dict[str, Any]) -> None:
        """Take fields by name, with further reasons for what is left out."""
        self.left_out += parts.pop("left_out", [])
        vars(self).update(parts)

    @property
    def designs(self) -> pd.DataFrame | None:
        """A row for each way of sending alarms that was simulated."""
        if self.burst:
            return self.burst.schemes.reset_index()
        return self.plant.summary if self.plant else None

    @property
    def premises(self) -> list[str]:
        """What a reader must know first: that the site is simulated, or which radio it has."""
        if self.inputs.built_in:
            return ["This LoRaWAN site is simulated. Give your own log or export (--readings)."]
        if self.links and not self.scenario.settings.alarm.radio.model:
            region = self.links.radio["region"]
            return [
                f"The radio is LoRaWAN in {region}, since the readings are a network server's log."
            ]
        return []

    @cached_property
    def replay(self) -> Replay | None:
        """What polling would do with the same budget. It is replayed when first asked for."""
        shared = self.scenario.settings.stated(RecordingSettings)
        return replay_history(*self.inputs[:2], **shared) if self.schedule else None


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
    input it is a simulated LoRaWAN site. Further `settings` are those of `StudySettings`.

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
    site = inputs._replace(sensors=inputs.on_site) if inputs.placed else inputs
    # A stated radio holds. Otherwise a network server's log is the evidence for LoRaWAN.
    if (model := settings.alarm.radio.model) == "lorawan" or (inputs.log and not model):
        with _meanwhile(study_lorawan, site._replace(readings={}), settings, threads) as finished:
            study = _study_readings(scenario, inputs, threads)
            _choose_reporting(study)
            study.add(finished())
        if settings.schemes and inputs.placed:
            study.add(compare_papers(_trusted(study, site), settings, threads))
    else:
        study = _study_readings(scenario, inputs, threads)
        _study_short_range(study, _trusted(study, site), threads)
    if not inputs.placed:
        study.left_out.append(_NO_MAP if inputs.log else _NO_POSITIONS)
    elif unplaced := [*inputs.sensors["id"][inputs.sensors["x"].isna()]]:
        study.left_out.append(
            f"Maps and alarms leave out {joined(unplaced)}, for want of a position."
        )
    return study


def _meanwhile(part: Any, site: Inputs, settings: StudySettings, threads: int | None) -> Any:
    """Numba compiles on one thread, so a part with kernels of its own gets a process of its own."""
    call = partial(part, site, settings, threads)
    entries = find_schemes(settings.schemes) if settings.schemes else []
    apart = threads != 1 and all(entry.name in BUILT_IN for entry in entries)
    return in_process(call) if apart else nullcontext(call)


def _study_short_range(study: Study, site: Inputs, threads: int | None) -> None:
    """The reporting, those very reports and the alarms on the air, and the papers' methods."""
    settings = study.scenario.settings
    study.radio = radio = survey_radio(site, settings)
    papers = partial(compare_papers, on_air=not (radio and radio.scattered))
    with (
        _meanwhile(papers, site, settings, threads)
        if site.placed
        else nullcontext(dict) as finished
    ):
        _choose_reporting(study)
        if radio and radio.scattered:
            # Such a site has some other radio, so an assumed gateway says nothing about it.
            assumed = radio.network.gateways_guessed and site.site["links"] is None
            study.left_out.append(_FAR_APART if assumed else _OUT_OF_RANGE)
            study.radio = None if assumed else radio
        elif radio and site.placed:
            study.plan, study.plant = put_on_the_air(site, radio, study.schedule, settings, threads)
            study.batteries = study.plant.table("devices")
        study.add(finished())


def _trusted(study: Study, site: Inputs) -> Inputs:
    """A site with its own sensors' trusted readings."""
    ids = site.sensors["id"]
    own = {name: one.with_frame(study.trusted[name][ids]) for name, one in site.readings.items()}
    return site._replace(readings=own)


def _choose_reporting(study: Study) -> None:
    """The schedule and the map, if there are readings."""
    (sensors, readings, *_), settings = study.inputs, study.scenario.settings
    if trusted := {name: replace(one, frame=study.trusted[name]) for name, one in readings.items()}:
        stated = settings.stated(ScheduleSettings)
        if settings.alarm.radio.model == "lorawan" and not study.inputs.log:
            stated = {"device": "lorawan", "region": settings.alarm.radio.region} | stated
        try:
            study.schedule = schedule_reports(sensors, trusted, **stated)
        except InputError as error:
            study.left_out.append(f"No way of reporting was chosen: {error}.")
        study.field = _latest_map(study) if study.inputs.placed else None


def _study_readings(scenario: Scenario, inputs: Inputs, threads: int | None) -> Study:
    """The audit, and each reading against its limits. A stuck sensor's time is unknown."""
    sensors, readings = inputs[:2]
    if not readings:
        reason = _NOT_DECODED if inputs.record else _NO_HISTORY
        return Study(scenario, inputs, watch_history(sensors, {}), {}, [reason])
    audit = audit_sensors(sensors, readings, ranking=False, threads=threads)
    watched = watch_history(
        sensors, readings, {name: _stuck(audit, name) for name in readings}, inputs.span
    )
    if inputs.stored:
        crossed = acknowledged(watched.excursions, inputs.stored.alerts, inputs.span[1])
        watched = watched._replace(excursions=crossed)
    trusted = {}
    for name, rounds in readings.items():
        # A room that leaves its limits may only look like a fault.
        outside = sensors["id"].isin(watched.excursions.query("quantity == @name")["id"])
        sound = audit.cleaned[name].notna() | audit.readings[name].notna() & outside.to_numpy()
        trusted[name] = rounds.frame.where(sound & ~rounds.codes)
    return Study(
        scenario, inputs, watched, trusted, [], _explained(audit, watched.excursions, inputs)
    )


def _stuck(audit: Audit, name: str) -> Bools:
    """The doubted cells of a quantity's stuck sensors, and all cells in an outage."""
    cleaned, found = audit.cleaned[name], audit.serious
    ids = found.query("kind == 'stuck' and quantity == @name")["id"]
    cells = cleaned.isna() & cleaned.columns.isin(ids)
    for start, end in audit.outages[["start", "end"]].to_numpy():
        cells.loc[start:end] = True
    return cells.to_numpy()


def _explained(audit: Audit, excursions: pd.DataFrame, inputs: Inputs) -> Audit:
    """A change during an excursion is told as that excursion, so as a fault it is minor."""
    if excursions.empty or audit.findings.empty:
        return audit
    found, slack = audit.findings, pd.Timedelta(seconds=np.nan_to_num(inputs.round_seconds))
    pairs = found.reset_index().merge(excursions, on=["id", "quantity"], suffixes=("", "_out"))
    during = (pairs["start"] <= pairs["end_out"] + slack) & (
        pairs["start_out"] <= pairs["end"] + slack
    )
    told = pairs["index"][during & pairs["kind"].isin(_REAL_CHANGES)]
    return replace(audit, findings=found.assign(minor=found["minor"] | found.index.isin(told)))


def _latest_map(study: Study) -> FieldMap | None:
    """The quantity that most needs a look, as it was last read."""
    sensors, readings, site, *_ = study.inputs
    names = [*study.excursions["quantity"], *readings]
    for rounds in (readings[name] for name in names if name in readings):
        if rounds.quantity.kind not in UNMAPPED:
            low, high = limits_of(sensors, rounds.quantity)
            places = sensors.filter(regex="^(?!(unit_of_)?alert_)").assign(
                alert_low=low, alert_high=high
            )
            return map_field(places, rounds, walls=site["walls"], grid=_MAP_GRID, sites=0)
    return None
