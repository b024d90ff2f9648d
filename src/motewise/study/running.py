"""Running every part of a study that its inputs support."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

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
from motewise.sensing.center.series import UNMAPPED
from motewise.sensing.learn_to_sense.compare import SamplerComparison
from motewise.sensing.limits.excursions import Watched, overlapping, watch_history
from motewise.sensing.limits.table import limits_of
from motewise.sensing.maps.field import FieldMap, map_field
from motewise.sensing.replay.history import Replay, replay_history
from motewise.sensing.replay.recording import RecordingSettings
from motewise.sensing.reporting.schedule import Schedule, ScheduleSettings, schedule_reports
from motewise.study.inputs import Inputs, load_inputs
from motewise.study.papers import SCHEMES, compare_papers
from motewise.study.radio import Survey, put_on_the_air, study_lorawan, survey_radio
from motewise.study.scenario import TABLES, Scenario, load_scenario

_MAP_GRID = 60
_REAL_CHANGES = ("step", "event", "spike", "drift", "offset", "noise", "daily")
"""The kinds of fault that a real change of the place can pass for."""
_NO_HISTORY = "Faults, limits and how to report need a history (--readings)."
_SNAPSHOT = "To map the sensors' values, use `motewise sense map --snapshot`."
_NOT_DECODED = (
    "Faults, limits and how to report need readings, and the log holds none. Give the devices a "
    "payload decoder on the network server."
)
_OUT_OF_RANGE = "Access for alarms was not studied, as most devices are out of range."
_FAR_APART = (
    "Alarms were not studied, as the sensors stand too far apart for 802.15.4 radios."
    " For a long-range site, choose LoRaWAN (--radio)."
)
_NO_MAP = "A map needs several sensors with a position (--sensors)."
_NO_POSITIONS = (
    "Maps, alarms and the papers' methods need several sensors with a position (--sensors)."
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
        if self.links and not self.inputs.settings.alarm.radio.model:
            region = self.links.radio["region"]
            return [
                f"The radio is LoRaWAN in {region}, since the readings are a network server's log."
            ]
        return []

    @cached_property
    def replay(self) -> Replay | None:
        """What polling would do with the same budget. It is replayed when first asked for."""
        shared = self.inputs.settings.stated(RecordingSettings)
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
    sources = sensors, readings, hazards, gateways, links, walls, limits
    tables = dict(zip(TABLES, sources, strict=True))
    named = {"alarm.channels": channels, "alarm.reach": reach, "budget": budget, "seed": seed}
    given = merged(settings, {name: value for name, value in named.items() if value is not None})
    return study_scenario(load_scenario(scenario, tables, read, given), threads)


@one_thread()
@notes_once()
def study_scenario(scenario: Scenario, threads: int | None = None) -> Study:
    """`run_study`, once its inputs are gathered."""
    inputs = load_inputs(scenario, threads)
    study = Study(scenario, inputs, watch_history(inputs.sensors, {}), {}, left_out := [])
    if inputs.readings:
        _judge_readings(study)
    else:
        left_out.append(_NOT_DECODED if inputs.record else _NO_HISTORY)
        left_out += [_SNAPSHOT] * ("value" in inputs.sensors)
    ids = inputs.on_site["id"]
    own = {name: one.with_frame(study.trusted[name][ids]) for name, one in inputs.readings.items()}
    site = inputs._replace(sensors=inputs.on_site, readings=own)

    # A stated radio holds. Otherwise a network server's log is the evidence for LoRaWAN.
    model = inputs.settings.alarm.radio.model
    is_lorawan = model == "lorawan" or (inputs.log and not model)
    study.radio = radio = None if is_lorawan else survey_radio(site)
    on_air = not (radio and radio.scattered)
    call = partial(study_lorawan, site) if is_lorawan else partial(compare_papers, site, on_air)
    # Numba compiles on one thread, so the part with kernels of its own gets a process of its own.
    ours = all(one.name in BUILT_IN for one in find_schemes(inputs.settings.schemes or SCHEMES))
    apart = ours and threads != 1 and (is_lorawan or inputs.placed)
    with in_process(call) if apart else nullcontext(call) as finished:
        if inputs.readings:
            _choose_reporting(study)
        if radio and not on_air:
            # Such a site has some other radio, so an assumed gateway says nothing about it.
            assumed = radio.network.gateways_guessed and site.site["links"] is None
            left_out.append(_FAR_APART if assumed else _OUT_OF_RANGE)
            study.radio = None if assumed else radio
        elif radio and inputs.placed:
            study.plan, study.plant = put_on_the_air(site, radio, study.schedule)
            study.batteries = study.plant.table("devices")
        parts = finished()
    left_out += parts.pop("left_out")
    vars(study).update(parts)
    if not inputs.placed:
        left_out.append(_NO_MAP if inputs.log else _NO_POSITIONS)
    elif unplaced := [*inputs.sensors["id"][inputs.sensors["x"].isna()]]:
        left_out.append(f"Maps and alarms leave out {joined(unplaced)}, for want of a position.")
    return study


def _judge_readings(study: Study) -> None:
    """The audit, and each reading against its limits. A stuck sensor's time is unknown."""
    sensors, readings, *_ = inputs = study.inputs
    audit = audit_sensors(sensors, readings, ranking=False, threads=inputs.threads)
    stuck = {name: _stuck(audit, name) for name in readings}
    study.watched = watch_history(sensors, readings, stuck, inputs.span)
    if inputs.stored:
        listed = inputs.stored.acknowledged(study.excursions, inputs.span[1])
        study.watched = study.watched._replace(excursions=listed)
    for name, rounds in readings.items():
        # A room that leaves its limits may only look like a fault.
        outside = sensors["id"].isin(study.excursions.query("quantity == @name")["id"])
        sound = audit.cleaned[name].notna() | audit.readings[name].notna() & outside.to_numpy()
        study.trusted[name] = rounds.frame.where(sound & ~rounds.codes)
    # A change during an excursion is told as that excursion, so as a fault it is minor.
    if len(changes := audit.findings.query("kind in @_REAL_CHANGES")):
        told = overlapping(changes, study.excursions, inputs.round_seconds)["index"]
        audit.findings.loc[told, "minor"] = True
    study.audit = audit


def _stuck(audit: Audit, name: str) -> Bools:
    """The doubted cells of a quantity's stuck sensors, and all cells in an outage."""
    ids = audit.serious.query("kind == 'stuck' and quantity == @name")["id"]
    cells = (cleaned := audit.cleaned[name]).isna() & cleaned.columns.isin(ids)
    for start, end in audit.outages.to_numpy():
        cells.loc[start:end] = True
    return cells.to_numpy()


def _choose_reporting(study: Study) -> None:
    """The schedule, and a map of the quantity that most needs a look, as it was last read."""
    sensors, readings, settings, *_ = inputs = study.inputs
    trusted = {name: replace(one, frame=study.trusted[name]) for name, one in readings.items()}
    stated = settings.stated(ScheduleSettings)
    if settings.alarm.radio.model == "lorawan" and not inputs.log:
        stated = {"device": "lorawan", "region": settings.alarm.radio.region} | stated
    try:
        study.schedule = schedule_reports(sensors, trusted, **stated)
    except InputError as error:
        study.left_out.append(f"No way of reporting was chosen: {error}.")
    for rounds in filter(None, map(readings.get, [*study.excursions["quantity"], *readings])):
        if inputs.placed and rounds.quantity.kind not in UNMAPPED:
            low, high = limits_of(sensors, rounds.quantity)
            places = sensors.filter(regex="^(?!(unit_of_)?alert_)")
            places = places.assign(alert_low=low, alert_high=high)
            walls = inputs.site["walls"]
            study.field = map_field(places, rounds, walls=walls, grid=_MAP_GRID, sites=0)
            break
