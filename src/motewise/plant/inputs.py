"""From a user's tables to what the plant simulation runs on."""

from dataclasses import replace

import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, listed, unknown
from motewise._runtime.progress import log
from motewise.alarm.inputs import AlarmNetwork
from motewise.alarm.plan.result import AlarmPlan
from motewise.alarm.plan.table import channel_count, on_channels_of, timetable_of
from motewise.alarm.settings import AlarmSettings
from motewise.files.options import ReadOptions
from motewise.files.plan import read_plan
from motewise.files.readings import read_network
from motewise.files.sensors import read_sensors, require_positions
from motewise.files.source import Readings, Source
from motewise.network.site import PAPER_DENSITY, disc_site
from motewise.plant.built_in import built_in_plant, simulate_readings
from motewise.plant.polling import POLICIES, PollingPolicy
from motewise.plant.run import PlantSettings, Policy
from motewise.sensing.replay.recording import RecordingSettings
from motewise.sensing.reporting.schedule import schedule_reports
from motewise.streams import generator

UNASKED = ("on-change", "predictor", "timed")


def plant_tables(
    sensors: Source | None,
    readings: Readings | None,
    read: ReadOptions | None,
    seed: int,
    needs_field: bool,
) -> tuple[pd.DataFrame, Readings | None]:
    """The sensors and their readings. The built-in plant stands in for what is missing."""
    if readings is not None:
        return read_network(sensors, readings, read)
    if sensors is None:
        return built_in_plant()
    table = read_sensors(sensors, read)
    if not needs_field:
        return table, None
    require_positions(table, "a simulated field")
    log.info("No readings were given, so a simulated field stands in for them.")
    return table, simulate_readings(table, seed=seed)


def check_reporting(policy: object) -> None:
    """Refuse what names no way of reporting."""
    if isinstance(policy, str) and policy not in (*POLICIES, *UNASKED):
        raise InputError(unknown("policy", policy, (*POLICIES, *UNASKED)))
    if isinstance(policy, type) or not isinstance(policy, str | pd.DataFrame | PollingPolicy):
        raise InputError("a polling policy is a name, or an object with a play_round method")


def as_reports(
    policy: Policy, sensors: pd.DataFrame, readings: Readings | None, settings: PlantSettings
) -> Policy:
    """The table of who sends when, if `policy` names devices that report by themselves."""
    if not (isinstance(policy, str) and policy in UNASKED):
        return policy
    assert readings is not None
    shared = settings.stated(RecordingSettings)
    schedule = schedule_reports(sensors, readings, method=policy, **shared)
    table = schedule.sent.copy()
    table.attrs = {"name": schedule.reports, "rmse": schedule.rmse}
    return table


def placed(sensors: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The sensors, with positions made up if they have none."""
    if "x" in sensors:
        return sensors
    log.warning(
        f"The sensors have no positions, so they are placed at random, {PAPER_DENSITY:g} to a "
        "square metre. The figures for alarms are not those of your site."
    )
    x, y = disc_site(len(sensors), generator(seed, "guessed positions")).positions.T
    return sensors.assign(x=x, y=y)


def follow_plan(
    plan: Source | AlarmPlan, network: AlarmNetwork, stated: AlarmSettings, read: ReadOptions | None
) -> tuple[Ints, AlarmNetwork]:
    """A given plan's patterns, and the network on its channels. `stated` is what the user set."""
    table = plan.table if isinstance(plan, AlarmPlan) else read_plan(plan, read)
    if len(unplanned := pd.Index(network.ids).difference(pd.Index(table["id"]))):
        raise InputError(f"the plan has no row for sensor {listed(unplanned)}")
    needed = plan.channels if isinstance(plan, AlarmPlan) else channel_count(table)
    channels = stated.channels if "channels" in stated.model_fields_set else needed
    if channels < needed:
        raise InputError(f"the plan uses {needed} channels, but channels is {channels}")
    timetable = timetable_of(table, network.ids)
    assert network.layout.network is not None
    radio = on_channels_of(table, network.layout.network).radio.stated()
    settings = network.settings.replace(channels=channels, slots=timetable.slots, radio=radio)
    return timetable.patterns(len(network.ids)), replace(network, settings=settings)
