"""A study's alarms: who is in range, an access plan, and every way of access on the same air."""

from dataclasses import dataclass, replace
from functools import partial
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
_WORTH_A_GATEWAY = 3
_EFFORT = 0.3


@dataclass(frozen=True)
class Radio:
    """The radio network as given or guessed, and a plan unless range or positions rule one out."""

    network: Network
    coverage: Coverage
    gateways: pd.DataFrame | None = None
    """The present and the proposed gateways, if access was studied with both."""
    reach: float | None = None
    plan: AlarmPlan | None = None

    @property
    def scattered(self) -> bool:
        """Whether most devices are out of range, and further gateways would gain few each."""
        gains = self.coverage.next_gateways["gained"]
        return self.coverage.is_poor and not gains.mean() >= _WORTH_A_GATEWAY


def survey_radio(inputs: Inputs, settings: StudySettings, threads: int | None) -> Radio | None:
    """None if nothing is known of where the devices are, or of who hears them."""
    if not inputs.placed and inputs.radio_tables["links"] is None:
        return None
    alarm = settings.alarm.on_radio("802.15.4")
    load = partial(load_radios, inputs.sensors, alarm.radio, "802.15.4", read=None)
    load = partial(load, **inputs.radio_tables)
    network = load()
    radio = Radio(network, check_coverage(network, alarm.channels))
    if not inputs.placed or radio.scattered:
        return radio
    if len(radio.coverage.next_gateways) and (network.gateways_guessed or radio.coverage.is_poor):
        radio = replace(radio, gateways=_with_next_gateways(network, radio.coverage))
        network = load(gateways=radio.gateways)
    site = load_site(inputs.sensors, alarm.reach, inputs.hazards, None)
    wanted = PlanSettings.parse(
        {"effort": _EFFORT, **alarm.planned.stated()}
        | alarm.model_dump(include={"channels", "packet_loss", "seed", "radio"}, exclude_unset=True)
        | {"slots": settings.plan_slots}
    )
    plan = plan_from_site(site, tuple(inputs.sensors["id"]), wanted, threads, network)
    return replace(radio, reach=site.reach, plan=plan)


def _with_next_gateways(network: Network, coverage: Coverage) -> pd.DataFrame:
    """Each new gateway takes the id of the device beside it, whose measured links it shares."""
    ids, points, levels = network.gateways
    present = pd.DataFrame({"id": ids, "x": points[:, 0], "y": points[:, 1]})
    if network.floors:
        present["floor"] = [network.floors[level] for level in levels]
    added = coverage.next_gateways.rename(columns={"beside": "id"})
    table = pd.concat([present, added.filter(list(present))], ignore_index=True)
    return table if table["x"].notna().all() else table[["id"]]


def put_on_the_air(
    inputs: Inputs,
    radio: Radio,
    schedule: Schedule | None,
    readings: Quantities,
    settings: StudySettings,
    threads: int | None,
) -> PlantComparison | None:
    """The plan and its rivals, each beside the very reports that the study recommends."""
    if (plan := radio.plan) is None:
        return None
    tables: dict[str, Any] = inputs.radio_tables | (
        {} if radio.gateways is None else {"gateways": radio.gateways}
    )
    policy: Policy
    if schedule is None:
        times = pd.date_range("2025", periods=_ASSUMED_ROUNDS, freq=ASSUMED_ROUND)
        policy, now = pd.DataFrame(True, times, inputs.sensors["id"]), None
        policy.attrs["name"] = "all"
    else:
        policy, now = schedule.sent, schedule.sent_now
    polled = schedule is not None and schedule.reports == "polled"
    given = settings.stated(PlantSettings)
    given["alarm"] |= {"slots": plan.slots}
    return simulate_plant(
        inputs.sensors,
        readings if polled else None,
        policy="fusion-center" if polled else policy,
        now=now,
        plan=plan,
        hazards=inputs.hazards,
        threads=threads,
        **tables,
        **given,
    )
