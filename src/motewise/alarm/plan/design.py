"""An access plan from a floor plan or an alarm log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise._runtime.threads import map_threads, one_thread
from motewise.alarm.plan.appraisal import Appraisal, require_detection
from motewise.alarm.plan.from_log import plan_from_log
from motewise.alarm.plan.patterns import Kept, Timetable
from motewise.alarm.plan.result import DEAD_SHARE, AlarmPlan, Choice, case_row, fewest_channels
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.exact_scenes import detection
from motewise.alarm.plan.search.floor import map_floors
from motewise.alarm.plan.search.planner import Planner, planning_scenes
from motewise.alarm.plan.search.scenes import thinned
from motewise.alarm.plan.search.trial import Trial
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.plan.table import in_order_of, keep_plan
from motewise.alarm.sites import load_radios, load_site
from motewise.files.alarm_log import read_alarm_log
from motewise.files.options import ReadOptions
from motewise.files.plan import read_plan
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.model import Network
from motewise.network.settings import Radio, RadioModel, with_keywords
from motewise.network.site import Site

_LOG_SETTINGS = {"window", "group", "held_out", "refit"}
_STRESS_EFFORT = 0.2


def plan_alarms(
    sensors: Source | None = None,
    *,
    log: Source | None = None,
    hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | None = None,
    walls: Source | None = None,
    receiver: str | type | None = None,
    keep: Source | None = None,
    reach: float | None = None,
    channels: int | None = None,
    target: float | None = None,
    slots: int | None = None,
    radio: Radio | None = None,
    packet_loss: float | None = None,
    seed: int | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> AlarmPlan:
    """Give each device the slots and channels in which it sends an alarm.

    Plan from the layout of `sensors`, with `hazards` if alarms start at known places, or from an
    alarm `log` alone. The devices of a plan to `keep` stay where they are. `receiver` is a class
    of your own, or `file.py:Class`. Further `settings` are those of `PlanSettings`.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b", "far"], "x": [0, 4, 400], "y": [0, 3, 0]})
    >>> gateways = pd.DataFrame({"id": ["hub"], "x": 2, "y": 2})
    >>> plan = motewise.plan_alarms(sensors, gateways=gateways, reach=9, effort=0.05)
    >>> plan.channels, plan.slots, plan.coverage.out_of_range
    (1, 2, ['far'])
    """
    named = {"channels": channels, "target": target, "slots": slots, "reach": reach, "seed": seed}
    parsed = PlanSettings.parse(with_keywords(settings, radio, packet_loss=packet_loss, **named))
    if (sensors is None) == (log is None):
        raise InputError("give either sensors, for a layout, or an alarm log")
    default: RadioModel = "collision" if sensors is None or parsed.multi_channel else "802.15.4"
    if log is not None:
        if hazards is not None or parsed.reach:
            raise InputError("reach and hazards apply to a layout, not to an alarm log")
        alarms = read_alarm_log(log, read)
        layout = pd.DataFrame({"id": pd.factorize(alarms["tag"], sort=True)[1]})
    else:
        assert sensors is not None
        if misplaced := sorted(_LOG_SETTINGS & set(parsed.model_dump(exclude_defaults=True))):
            raise InputError(f"{misplaced[0]} applies to an alarm log, not to a layout")
        layout = read_sensors(sensors, read)
    earlier = None if keep is None else read_plan(keep, read)
    layout = layout if earlier is None else in_order_of(earlier, layout)
    site = None if sensors is None else load_site(layout, parsed.reach, hazards, read)
    network = load_radios(layout, parsed.radio, default, gateways, links, walls, read, receiver)
    if parsed.multi_channel and not network.only_collides:
        raise InputError(
            "802.15.4 radios and your own receiver are planned one channel at a time; drop "
            "multi_channel"
        )
    kept = None
    if earlier is not None:
        kept, network, parsed = keep_plan(earlier, network, parsed)
    if site is None:
        return plan_from_log(alarms, network, parsed, kept)
    return plan_from_site(site, network.devices.ids, parsed, threads, network, kept)


@one_thread()
def plan_from_site(
    site: Site,
    ids: Sequence[str],
    settings: PlanSettings,
    threads: int | None = None,
    network: Network | None = None,
    kept: Kept | None = None,
) -> AlarmPlan:
    """`plan_alarms`, once a layout is read. By default the radio is `collision`."""
    network = network or Network.around(site, settings.radio.with_default("collision"))
    network = replace(network, devices=network.devices._replace(ids=ids))
    planner = Planner(planning_scenes(site), network, settings.seed, settings.effort, kept)
    require_detection(float(planner.scenes.weights @ detection(planner.scenes)), site)

    def appraisal(channels: int) -> Appraisal:
        trial = Trial(network, channels, settings.slots, settings.packet_loss, settings.seed)
        return Appraisal(site, trial, settings.effort)

    def judge(first: Timetable, channels: int) -> float:
        return appraisal(channels).miss(first.patterns(len(ids))).high

    if settings.target:
        counts = range(1, network.most_channels + 1)
        choice = fewest_channels(settings, counts, planner.begin, judge)
    else:
        channels = settings.channels or network.radio.usual_channels
        with track("Planning", 1):
            choice = Choice(channels, planner.begin(settings.goal(channels)), None)
    return _complete(planner, choice, appraisal(choice.channels), settings, threads)


def _complete(
    planner: Planner, choice: Choice, usual: Appraisal, settings: PlanSettings, threads: int | None
) -> AlarmPlan:
    """Add the later slots, while the first ones are tested on other threads."""
    site, first = usual.site, choice.first.patterns(len(usual.site.positions))
    chance = usual.best_send_chance()

    def finish() -> tuple[Timetable, MissRate]:
        timetable = planner.finish(choice.first, settings.goal(choice.channels))
        return timetable, usual.score(timetable, settings.ack == "shared")

    def stress(case: str, changed: Appraisal) -> dict[str, Any]:
        # ALOHA keeps its send probability, as the plan keeps its patterns.
        return case_row(case, changed.miss(first), changed.aloha_miss(chance))

    quick = replace(usual, effort=settings.effort * _STRESS_EFFORT)
    cases = {
        "reach x0.5": quick.stretched(0.5),
        "reach x1.5": quick.stretched(1.5),
        "a tenth dead": replace(quick, alive=1 - DEAD_SHARE),
    }
    if planner.network.radio.is_physical:
        number = planner.network.channel_numbers(choice.channels)[0]
        cases[f"channel {number} jammed"] = replace(quick, trial=quick.trial.jammed())
    tasks: list[Callable[[], Any]] = [
        finish,
        partial(usual.aloha_miss, chance),
        partial(map_floors, site, first, usual.trial, settings.effort),
        *(partial(stress, *case) for case in cases.items()),
    ]
    with track("Testing the plan", len(tasks)) as advance:

        def run(task: Callable[[], Any]) -> Any:
            result = task()
            advance(1)
            return result

        (timetable, score), aloha, floors, *rows = map_threads(run, tasks, threads)
    scenes = planner.scenes
    sends = np.bincount(timetable.tries.devices, minlength=len(first)) > 0
    heard = detection(thinned(scenes, sends.astype(float)))
    silenced = 1 - float(scenes.weights @ heard) / float(scenes.weights @ detection(scenes))
    return AlarmPlan(
        network=planner.network,
        timetable=timetable,
        channels=choice.channels,
        score=score,
        aloha_miss=aloha,
        aloha_probability=chance,
        only_silenced=silenced,
        robustness=pd.DataFrame([case_row("as planned", score, aloha), *rows]),
        settings=settings,
        target_met=choice.target_met,
        kept=int((~planner.kept.free).sum()) if planner.kept else 0,
        site=site,
        floors=floors,
    )
