"""What is to be planned or scored: the network, who wakes together, and any plan at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.progress import log
from motewise._runtime.settings import merged
from motewise.alarm.plan.search.scenes import Sample, Waking, first_rows
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.sites import load_radios, load_site
from motewise.alarm.survey import LinkSurvey, detection_spread, survey_if_log
from motewise.files.alarm_log import read_alarm_log
from motewise.files.options import ReadOptions
from motewise.files.plan import is_lorawan, read_plan
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.coverage import Coverage, check_coverage
from motewise.network.model import Network
from motewise.network.site import Site, layout_site

_LOG_SETTINGS = {"window", "group", "held_out", "refit"}


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that was read. A plan's result holds it too."""

    settings: PlanSettings
    network: Network
    channels: int
    site: Site | None = None
    """With a layout."""
    incidents: Sample | None = None
    """With an alarm log, in order of time. The network's devices are then its tags."""
    given: pd.DataFrame | None = None
    """The plan to keep or to score, from `read_plan`."""
    survey: LinkSurvey | None = None
    """With a network server's log."""
    spread_measured: bool = False
    """Whether a log gave the spread of detection."""

    @property
    def ids(self) -> Sequence[str]:
        return self.network.devices.ids

    @property
    def kept(self) -> int:
        """How many devices have their rows from the `given` plan."""
        return 0 if self.given is None else len({*self.ids} & {*self.given["id"]})

    @cached_property
    def coverage(self) -> Coverage:
        return check_coverage(self.network, self.channels)

    @property
    def waking(self) -> Waking:
        """With neither a layout nor an alarm log, every device notices every alarm."""
        return self.site or self.incidents or layout_site(np.zeros((len(self.ids), 2)))

    def split(self, waking: Waking) -> tuple[Waking, Waking]:
        """What to plan on, and what to score on: a log's earlier and later incidents.

        A layout gives new alarms for each, and a single incident has to serve as both.
        """
        if isinstance(waking, Site) or waking.size == 1:
            return waking, waking
        cut = np.clip(int((1 - self.settings.held_out) * waking.size), 1, waking.size - 1)
        return waking.take(np.arange(cut)), waking.take(np.arange(cut, waking.size))


def read_problem(
    stated: dict[str, Any],
    plan: Source | None,
    sensors: Source | None,
    alarm_log: Source | None,
    hazards: Source | None,
    gateways: Source | None,
    links: Any,
    walls: Source | None,
    receiver: str | type | None,
    read: ReadOptions | None,
) -> Problem:
    """The `stated` settings outrank what the logs and the plan imply of the radio."""
    survey, rows = survey_if_log(links, read), None if plan is None else read_plan(plan, read)
    implied = dict(survey.radio) if survey else {}
    if rows is not None and is_lorawan(rows):
        implied["model"] = "lorawan"
    if survey and merged({"radio": implied}, stated)["radio"]["model"] != "lorawan":
        raise InputError("a network server's log needs the lorawan radio")
    settings = PlanSettings.parse(merged({"radio": implied}, stated))
    if alarm_log is None and (
        misplaced := settings.model_dump(include=_LOG_SETTINGS, exclude_defaults=True)
    ):
        raise InputError(f"{min(misplaced)} applies to an alarm log, not to a layout")
    if sensors is not None and alarm_log is None:
        layout = read_sensors(sensors, read)
    elif sensors is None and alarm_log is not None:
        alarms = read_alarm_log(alarm_log, read)
        layout = pd.DataFrame({"id": sorted({*alarms["tag"]})})
    elif sensors is None and survey:
        layout = survey.devices[["id"]].sort_values("id")
    else:
        raise InputError("give either sensors, for a layout, or a log")
    if sensors is None and (hazards is not None or settings.reach):
        raise InputError("reach and hazards apply to a layout, not to a log")
    if rows is not None:  # new devices come last, so that the others keep their exported numbers
        ranks = pd.Index(rows["id"].unique()).get_indexer(pd.Index(layout["id"]))
        layout = layout.iloc[np.argsort(ranks % (len(rows) + 1), kind="stable")]

    layout, site, incidents = layout.reset_index(drop=True), None, None
    if alarm_log is not None:
        incidents, spread = _find_incidents(alarms, layout["id"].tolist(), settings)
        if settings.radio.model == "lorawan":
            implied |= {"detection_ms": spread} if spread else {}
            settings = PlanSettings.parse(merged({"radio": implied}, stated))
            if links is None and gateways is None:
                layout[["x", "y"]] = 0.0  # all are taken to be near one gateway
    elif survey is None or "x" in layout:
        site = load_site(layout, settings.reach, hazards, read)
    if survey:
        gateways, links = survey.tables(gateways)
    at_once = rows is not None and "slot" in rows and rows.duplicated(["id", "slot"]).any()
    default: Any = "collision" if incidents or settings.multi_channel or at_once else "802.15.4"
    network = load_radios(layout, settings.radio, default, gateways, links, walls, read, receiver)
    if at_once and not network.radio.phy.multi_channel:
        raise InputError("the plan sends on several channels at once, which this radio cannot")
    return Problem(
        settings=settings,
        network=network,
        channels=settings.channels or network.radio.phy.usual_channels,
        site=site,
        incidents=incidents,
        given=rows,
        survey=survey,
        spread_measured=settings.radio.detection_ms == implied.get("detection_ms"),
    )


def _find_incidents(
    alarms: pd.DataFrame, tags: Sequence[str], settings: PlanSettings
) -> tuple[Sample, float | None]:
    """The log's incidents in order of time, or group after group.

    With them comes the spread of detection in milliseconds, if the log shows it.
    """
    groups = np.zeros(len(alarms), int)
    if settings.group is not None:
        if settings.group not in alarms:
            raise InputError(unknown("column of the log", settings.group, map(str, alarms.columns)))
        groups = pd.factorize(alarms[settings.group])[0]
    order = np.argsort(groups, kind="stable")
    times = (alarms["time"] - alarms["time"].min()).to_numpy("timedelta64[us]").astype(int)
    firsts = first_rows(times[order], groups[order], round(settings.window * 1e6))
    devices = pd.Index(tags).get_indexer(pd.Index(alarms["tag"]))[order]
    incidents = Sample.of_pairs(firsts, devices)
    if incidents.size < 2:
        raise InputError(
            f"with a window of {settings.window:g} s the log holds one incident, and a plan needs "
            "some to learn from and others to be scored on; give a longer log or a shorter window"
        )
    if incidents.sizes.max() == 1:
        log.warning(
            f"No two tags fall within {settings.window:g} s of each other, so this log shows no "
            "collision. If its clock is coarser than that, raise the window."
        )
    new = ~pd.Index(firsts * len(tags) + devices).duplicated()  # a tag may chatter
    return incidents, detection_spread(times[order][new] / 1000, firsts[new], alarms["time"])
