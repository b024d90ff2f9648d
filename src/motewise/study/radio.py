"""A study's alarms: who is in range, an access plan, and every way of access on the same air."""

from typing import Any, NamedTuple

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.settings import merged
from motewise.alarm.plan.design import plan_alarms
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.sites import load_radios
from motewise.alarm.survey import survey_links
from motewise.network.coverage import Coverage, check_coverage
from motewise.network.model import Network
from motewise.plant.compare import PlantComparison, simulate_plant
from motewise.plant.settings import PlantSettings
from motewise.sensing.reporting.schedule import Schedule
from motewise.study.inputs import Inputs
from motewise.study.papers import compare_papers

_ASSUMED_ROUND, _ASSUMED_ROUNDS = "15min", 96
_WORTH_A_GATEWAY, _BURST_DEVICES = 3, 5
_EFFORT = 0.3
_ACCESSES = "zigbee,thread,tsch,tdma,planned"
_PLANNED_WITH = "channels packet_loss seed radio reach"


class Survey(NamedTuple):
    """The radio network as given or guessed."""

    network: Network
    coverage: Coverage
    gateways: pd.DataFrame | None = None
    """The present and the proposed gateways, if access was studied with both."""

    @property
    def scattered(self) -> bool:
        """Whether most devices are out of range, and further gateways would gain few each."""
        gains = self.coverage.next_gateways["gained"]
        return self.coverage.is_poor and not gains.mean() >= _WORTH_A_GATEWAY


def study_lorawan(inputs: Inputs) -> dict[str, Any]:
    """A log's links, and what a burst loses with each remedy, as fields of a `Study`.

    Without positions, the burst is one that wakes every device.
    """
    found: dict[str, Any] = compare_papers(inputs) if inputs.settings.schemes else {"left_out": []}
    given = merged(_for_a_plan(inputs, inputs.settings.alarm), {"radio.model": "lorawan"})
    given |= inputs.settings.model_dump(include={"deadline"}, exclude_none=True)
    layout = inputs.sensors if inputs.placed or given["links"] is not None else None
    try:
        if inputs.log:
            found["links"] = survey_links(inputs.log)
            given["links"] = inputs.log if given["links"] is None else given["links"]
        if len(inputs.sensors) < _BURST_DEVICES:
            raise InputError("so few devices seldom collide")
        found["burst"] = plan_alarms(layout, **given)
    except InputError as error:
        found["left_out"] += [f"Alarms were not studied: {error}."]
    return found


def _for_a_plan(inputs: Inputs, alarm: AlarmSettings) -> Any:
    stated = alarm.model_dump(include={*_PLANNED_WITH.split()}, exclude_unset=True)
    return {"effort": _EFFORT} | alarm.planned.stated() | stated | inputs.shared


def survey_radio(inputs: Inputs) -> Survey | None:
    """None if nothing is known of where the devices are, or of who hears them."""
    if not inputs.placed and inputs.site["links"] is None:
        return None
    alarm = inputs.settings.alarm.on_radio("802.15.4")
    network = load_radios(inputs.sensors, alarm.radio, "802.15.4", read=None, **inputs.site)
    survey = Survey(network, coverage := check_coverage(network, alarm.channels))
    wanted = len(coverage.next_gateways) and (network.gateways_guessed or coverage.is_poor)
    if not (wanted and inputs.placed) or survey.scattered:
        return survey
    # Each new gateway takes the id of the device beside it, whose measured links it shares.
    ids, points, levels = network.gateways
    present = pd.DataFrame({"id": ids, "x": points[:, 0], "y": points[:, 1]})
    if network.floors:
        present["floor"] = [network.floors[level] for level in levels]
    added = coverage.next_gateways.rename(columns={"beside": "id"})
    table = pd.concat([present, added], join="inner", ignore_index=True)
    return survey._replace(gateways=table if table["x"].notna().all() else table[["id"]])


def put_on_the_air(
    inputs: Inputs, survey: Survey, schedule: Schedule | None
) -> tuple[AlarmPlan, PlantComparison]:
    """A plan, and it and its rivals each beside the very reports that the study recommends."""
    if survey.gateways is not None:
        inputs = inputs._replace(site=inputs.site | {"gateways": survey.gateways})
    slots, alarm = {"slots": inputs.settings.plan_slots}, inputs.settings.alarm.on_radio("802.15.4")
    plan = plan_alarms(inputs.sensors, **_for_a_plan(inputs, alarm) | slots)
    assert isinstance(plan, AlarmPlan)
    given = merged(inputs.settings.stated(PlantSettings), {"alarm": slots}) | inputs.shared
    ids = inputs.sensors["id"]
    if not schedule:
        times = pd.date_range("2025", periods=_ASSUMED_ROUNDS, freq=_ASSUMED_ROUND)
        given["policy"] = pd.DataFrame(True, times, ids)
    else:
        for name, sent in {"policy": schedule.sent, "now": schedule.sent_now}.items():
            given[name] = sent.reindex(columns=ids, fill_value=False)
        if schedule.reports == "polled":
            given |= {"policy": "fusion-center", "readings": inputs.readings}
    return plan, simulate_plant(inputs.sensors, schemes=_ACCESSES, plan=plan, **given)
