"""An access plan from a floor plan or an alarm log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise._runtime.threads import map_threads
from motewise.alarm.plan.from_log import plan_from_log
from motewise.alarm.plan.result import (
    DEAD_SHARE,
    AlarmPlan,
    Choice,
    PlanSettings,
    case_row,
    choose_channels,
)
from motewise.alarm.plan.score import require_detection
from motewise.alarm.plan.search.aloha import aloha_miss, crowd_sizes, tune_aloha
from motewise.alarm.plan.search.exact import MissRate, site_miss
from motewise.alarm.plan.search.exact_scenes import detection
from motewise.alarm.plan.search.floor import map_floor
from motewise.alarm.plan.search.planner import plan_scenes, planning_scenes
from motewise.alarm.plan.search.sampling import list_senders
from motewise.alarm.plan.search.slots import Goal
from motewise.alarm.sites import load_site
from motewise.files.alarm_log import read_alarm_log
from motewise.files.options import ReadOptions
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.site import Site

_LOG_SETTINGS = {"window", "group", "held_out", "refit"}
_ALOHA_POINTS = 20_000


def plan_alarms(
    sensors: Source | None = None,
    *,
    log: Source | None = None,
    hazards: Source | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> AlarmPlan:
    """Give each device the slots and channels in which it sends an alarm.

    Plan from the layout of `sensors`, with `hazards` if alarms start at known places, or from an
    alarm `log` alone. `settings` are those of `PlanSettings`.
    """
    parsed = PlanSettings.parse(settings)
    if sensors is not None and log is None:
        given = parsed.model_dump(exclude_defaults=True)
        if misplaced := sorted(_LOG_SETTINGS & set(given)):
            raise InputError(f"{misplaced[0]} applies to an alarm log, not to a layout")
        layout = read_sensors(sensors, read)
        site = load_site(layout, parsed.reach, hazards, read)
        return plan_from_site(site, layout["id"].tolist(), parsed, threads)
    if log is not None and sensors is None:
        if hazards is not None or parsed.reach:
            raise InputError("reach and hazards apply to a layout, not to an alarm log")
        return plan_from_log(read_alarm_log(log, read), parsed)
    raise InputError("give either a layout (--sensors) or an alarm log (--log)")


def plan_from_site(
    site: Site, ids: Sequence[str], settings: PlanSettings, threads: int | None = None
) -> AlarmPlan:
    """`plan_alarms`, once a layout is read."""
    scenes = planning_scenes(site)
    require_detection(float(scenes.weights @ detection(scenes)), site)
    seed, effort = settings.seed, settings.effort

    def attempt(goal: Goal) -> tuple[Ints, MissRate]:
        patterns = plan_scenes(scenes, len(ids), goal, seed, effort)
        senders = list_senders(patterns)
        return patterns, site_miss(site, senders, goal.packet_loss, seed=seed, effort=effort)

    choice = choose_channels(settings, attempt, lambda score: score.high)
    return _appraise(site, ids, choice, settings, threads)


def _appraise(
    site: Site, ids: Sequence[str], choice: Choice, settings: PlanSettings, threads: int | None
) -> AlarmPlan:
    senders, loss = list_senders(choice.patterns), settings.packet_loss
    radio = (choice.channels, settings.slots, loss)
    probability, aloha = tune_aloha(crowd_sizes(site, _ALOHA_POINTS), *radio)
    score = partial(site_miss, senders=senders, packet_loss=loss, seed=settings.seed)

    def stress(case: str, stretch: float, alive: float) -> dict[str, Any]:
        changed = replace(site, reach=site.reach * stretch)
        # ALOHA keeps its send probability, as the plan keeps its patterns.
        crowds = crowd_sizes(changed, _ALOHA_POINTS, alive)
        rival = float(aloha_miss(crowds, np.array([probability]), *radio)[0])
        return case_row(case, score(changed, alive=alive, effort=settings.effort / 4), rival)

    def only_silenced() -> float:
        sending = choice.patterns.any(axis=1)
        if sending.all():
            return 0.0
        unheard = score(site, alive=sending.astype(float), effort=0.01).undetected
        return max(0.0, unheard - choice.score.undetected) / (1 - choice.score.undetected)

    tasks: list[Callable[[], Any]] = [
        partial(map_floor, site, senders, loss, settings.seed),
        only_silenced,
        partial(stress, "reach x0.5", 0.5, 1.0),
        partial(stress, "reach x1.5", 1.5, 1.0),
        partial(stress, "a tenth dead", 1.0, 1 - DEAD_SHARE),
    ]
    with track("Testing the plan", len(tasks)) as advance:

        def run(task: Callable[[], Any]) -> Any:
            result = task()
            advance(1)
            return result

        floor, silenced_share, *cases = map_threads(run, tasks, threads)
    return AlarmPlan(
        ids=ids,
        **choice._asdict(),
        aloha_miss=aloha,
        aloha_probability=probability,
        only_silenced=silenced_share,
        robustness=pd.DataFrame([case_row("as planned", choice.score, aloha), *cases]),
        settings=settings,
        floor=floor,
    )
