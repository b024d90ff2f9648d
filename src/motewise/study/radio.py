"""A study's alarms: who is in range, an access plan, and every way of access on the same air."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from motewise.alarm.plan.design import plan_from_site
from motewise.alarm.plan.result import AlarmPlan
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.sites import load_radios, load_site
from motewise.files.readings import Quantities
from motewise.network.coverage import Coverage, check_coverage
from motewise.network.model import Network
from motewise.plant.compare import PlantComparison, simulate_plant
from motewise.plant.run import PlantSettings, Policy
from motewise.sensing.reporting.schedule import Schedule
from motewise.study.inputs import Inputs
from motewise.study.scenario import StudySettings

ASSUMED_ROUND = pd.Timedelta("15min")
_ASSUMED_ROUNDS = 96
_LEAST_IN_RANGE = 0.5
_EFFORT = 0.3


@dataclass(frozen=True)
class Radio:
    """The radio network. It has no plan if most devices are out of range, or have no position."""

    network: Network
    coverage: Coverage
    reach: float | None
    plan: AlarmPlan | None
    left_out: list[str]


def survey_radio(inputs: Inputs, settings: StudySettings, threads: int | None) -> Radio | None:
    """None if nothing is known of where the devices are, or of who hears them."""
    if not inputs.placed and inputs.radio_tables["links"] is None:
        return None
    alarm = settings.alarm.on_radio("802.15.4")
    network = load_radios(inputs.sensors, alarm.radio, "802.15.4", read=None, **inputs.radio_tables)
    coverage = check_coverage(network, alarm.channels)
    if not inputs.placed:
        return Radio(network, coverage, None, None, [])
    if coverage.devices["in_range"].mean() < _LEAST_IN_RANGE:
        why = (
            "Access for alarms and battery life were not studied, as most devices are out of range."
        )
        return Radio(network, coverage, None, None, [why])
    site = load_site(inputs.sensors, alarm.reach, inputs.hazards, None)
    wanted = PlanSettings.parse(
        {"effort": _EFFORT, **alarm.planned.model_dump(exclude_unset=True)}
        | alarm.model_dump(include={"channels", "packet_loss", "seed", "radio"}, exclude_unset=True)
        | {"slots": settings.plan_slots}
    )
    plan = plan_from_site(site, tuple(inputs.sensors["id"]), wanted, threads, network)
    return Radio(network, plan.coverage, site.reach, plan, [])


def put_on_the_air(
    inputs: Inputs,
    plan: AlarmPlan,
    schedule: Schedule | None,
    readings: Quantities,
    settings: StudySettings,
    threads: int | None,
) -> PlantComparison:
    """The plan and its rivals, each beside the very reports that the study recommends."""
    policy: Policy
    if schedule is None:
        times = pd.date_range("2025", periods=_ASSUMED_ROUNDS, freq=ASSUMED_ROUND)
        policy, now = pd.DataFrame(True, times, inputs.sensors["id"]), None
        policy.attrs["name"] = "all"
    else:
        policy, now = schedule.sent, schedule.sent_now
    polled = schedule is not None and schedule.reports == "polled"
    given: dict[str, Any] = settings.model_dump(
        include={*PlantSettings.model_fields}, exclude_unset=True
    )
    given["alarm"] |= {"slots": plan.slots}
    return simulate_plant(
        inputs.sensors,
        readings if polled else None,
        policy="fusion-center" if polled else policy,
        now=now,
        plan=plan,
        hazards=inputs.hazards,
        threads=threads,
        **inputs.radio_tables,
        **given,
    )
