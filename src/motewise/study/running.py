"""Running every part of a study."""

from dataclasses import dataclass
from typing import Any

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.alarm.catalogue import Entry, find_schemes
from motewise.alarm.compare import DEFAULT_SCHEMES, AlarmComparison, compare_on
from motewise.alarm.plan.design import plan_from_site
from motewise.alarm.plan.result import AlarmPlan, PlanSettings
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.simulate.trained import TrainedScheme
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.files.writing import PathLike
from motewise.plant.compare import (
    Design,
    PlantComparison,
    compare_designs,
    load_model,
    plant_tables,
)
from motewise.plant.run import PlantModel
from motewise.sensing.learn_to_sense.compare import SamplerComparison, compare_samplers
from motewise.sensing.replay.history import CENTER, Replay, replay_history
from motewise.sensing.replay.recording import RecordingSettings
from motewise.study.scenario import Scenario, StudySettings, load_scenario

# The plan stands for the schemes without pilots, and beats them; these add what it cannot show.
_LEFT_OFF_THE_AIR = {"random", "aloha", "mab", "adaptive", "planned"}


@dataclass(frozen=True)
class Study:
    """Everything that a report shows."""

    scenario: Scenario
    plan: AlarmPlan
    alarms: AlarmComparison
    replay: Replay
    samplers: SamplerComparison
    plant: PlantComparison
    """The plan comes first, and TDMA with every sensor reporting last."""


def run_study(
    scenario: PathLike | None = None,
    *,
    sensors: Source | None = None,
    readings: Source | None = None,
    hazards: Source | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Study:
    """Plan the alarms, replay the polls, and put both on the air. `write_study` makes the report.

    `scenario` is a TOML file of paths and settings, which the other arguments override. Without
    `sensors` it is the built-in plant. `settings` are those of `StudySettings`.
    """
    tables = {"sensors": sensors, "readings": readings, "hazards": hazards}
    return study_scenario(load_scenario(scenario, tables, read, settings), threads)


def study_scenario(scenario: Scenario, threads: int | None = None) -> Study:
    """`run_study`, once its inputs are gathered."""
    settings, tables, read = scenario.settings, scenario.tables, scenario.read
    entries = find_schemes(settings.schemes or DEFAULT_SCHEMES)
    sensors, readings = plant_tables(tables["sensors"], tables["readings"], read, settings.seed)
    if len(sensors) < 2:
        raise InputError("a study needs at least 2 sensors; for one device, use alarm plan")
    entries = [entry for entry in entries if _fits_memory(entry, settings, len(sensors))]
    model = load_model(sensors, readings, settings, tables["hazards"], read)

    plan = _plan(model, settings, threads)
    shared = settings.model_dump(include=set(RecordingSettings.model_fields), exclude_unset=True)
    replay = replay_history(sensors, readings, threads=threads, seed=settings.seed, **shared)
    given = settings.learn_to_sense.model_dump(exclude_unset=True)
    sampling: dict[str, Any] = {"history_share": settings.history_share} | given
    samplers = compare_samplers(sensors, readings, quick=True, threads=threads, **sampling)
    alarms = compare_on(model.network, entries, settings.alarm, threads)

    network, alarm = model.network, settings.alarm.replace(slots=plan.slots)
    planned = TrainedScheme(
        "planned", Planned(plan.patterns), network.ids, alarm, network.layout, 0
    )
    others = [one for name, one in alarms.trained.items() if name not in _LEFT_OFF_THE_AIR]
    designs: list[Design] = [(trained, CENTER) for trained in (planned, *others, None)]
    return Study(scenario, plan, alarms, replay, samplers, compare_designs(model, designs))


def _fits_memory(entry: Entry, settings: StudySettings, devices: int) -> bool:
    try:
        entry.state_bytes(settings.alarm, devices)
    except InputError as error:
        if settings.schemes:
            raise
        log.warning(f"Left out of the comparison: {error}.")
        return False
    return True


def _plan(model: PlantModel, settings: StudySettings, threads: int | None) -> AlarmPlan:
    alarm, site = settings.alarm, model.network.layout.site
    assert site is not None  # a study always has a layout
    wanted = PlanSettings(
        channels=alarm.channels,
        slots=settings.plan_slots,
        packet_loss=alarm.packet_loss,
        seed=alarm.seed,
        **alarm.planned.model_dump(),
    )
    return plan_from_site(site, model.network.ids, wanted, threads)
