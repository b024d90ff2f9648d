"""An earlier plan, to which devices are added without moving its own."""

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.alarm.plan.search.timetable import Kept
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.plan.table import channel_count, on_channels_of, timetable_of
from motewise.network.model import Network


def in_order_of(table: pd.DataFrame, sensors: pd.DataFrame) -> pd.DataFrame:
    """The sensors as a plan lists them, new ones last, so that each keeps its exported number."""
    ranks = pd.Index(table["id"].unique()).get_indexer(pd.Index(sensors["id"]))
    order = np.argsort(np.where(ranks < 0, len(table), ranks), kind="stable")
    return sensors.iloc[order].reset_index(drop=True)


def keep_plan(
    table: pd.DataFrame, network: Network, settings: PlanSettings
) -> tuple[Kept, Network, PlanSettings]:
    """The part of an earlier plan that stays, and the network and settings that go with it."""
    ids = pd.Index(network.devices.ids)
    free = ~ids.isin(table["id"])
    if free.all():
        raise InputError("the plan to keep names none of these devices")
    if len(gone := table["id"][~table["id"].isin(ids)].unique()):
        log.warning(
            f"The plan to keep names {listed(gone)}, which are gone and so are left out. The "
            "devices after them get other numbers in a new export."
        )
    if settings.target:
        raise InputError("a kept plan has its channels already; give a target or keep, not both")
    used = channel_count(table)
    if (settings.channels or used) < used:
        raise InputError(f"the plan to keep uses {used} channels, so channels cannot be fewer")
    stated = settings.slots if "slots" in settings.model_fields_set else None
    timetable = timetable_of(table, network.devices.ids, stated)
    if timetable.roll_call is None and settings.ack == "own":
        log.warning(
            "The plan to keep has no roll call, so its devices deliver their own messages only by "
            "backing off. A new plan would be quicker."
        )
    settings = settings.replace(channels=settings.channels or used, slots=timetable.slots)
    return Kept(timetable, np.asarray(free)), on_channels_of(table, network), settings
