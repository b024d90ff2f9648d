"""An access plan from a floor plan or an alarm log."""

from dataclasses import replace
from typing import Any, cast

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise._runtime.settings import merged
from motewise._runtime.threads import map_threads, one_thread
from motewise.alarm.plan.from_log import find_incidents, plan_from_log
from motewise.alarm.plan.lorawan.design import airs_of, plan_lorawan
from motewise.alarm.plan.lorawan.result import LorawanPlan
from motewise.alarm.plan.patterns import NOTHING_KEPT, Kept
from motewise.alarm.plan.result import DEAD_SHARE, AlarmPlan
from motewise.alarm.plan.search.floor import map_floors
from motewise.alarm.plan.search.scenes import Sample, planning_scenes
from motewise.alarm.plan.search.trial import Appraisal, require_detection
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.plan.table import in_order_of, keep_plan
from motewise.alarm.sites import load_radios, load_site
from motewise.alarm.survey import survey_if_log
from motewise.files.alarm_log import read_alarm_log
from motewise.files.options import ReadOptions
from motewise.files.plan import is_lorawan, read_plan
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.model import Network
from motewise.network.settings import RadioChoice, RadioModel, with_keywords
from motewise.network.site import Site
from motewise.readings.record import Record

_LOG_SETTINGS = {"window", "group", "held_out", "refit"}
_STRESS_EFFORT = 0.2


def plan_alarms(
    sensors: Source | None = None,
    *,
    log: Source | None = None,
    hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | Record | None = None,
    walls: Source | None = None,
    receiver: str | type | None = None,
    keep: Source | None = None,
    reach: float | None = None,
    channels: int | None = None,
    target: float | None = None,
    slots: int | None = None,
    radio: RadioChoice | None = None,
    packet_loss: float | None = None,
    seed: int | None = None,
    read: ReadOptions | None = None,
    threads: int | None = None,
    **settings: Any,
) -> AlarmPlan | LorawanPlan:
    """Give each device the slots and channels in which it sends an alarm.

    On LoRaWAN it gets a delay, a channel and a spreading factor. There `links` may be a network
    server's log, which is enough by itself: the plan is then for an event that all devices notice.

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
    given = with_keywords(settings, radio, packet_loss=packet_loss, **named)
    survey, earlier = survey_if_log(links, read), None if keep is None else read_plan(keep, read)
    implied = dict(survey.radio) if survey else {}
    if earlier is not None and is_lorawan(earlier):
        implied["model"] = "lorawan"
    parsed = PlanSettings.parse(merged({"radio": implied}, given))
    if log is None and (misplaced := _LOG_SETTINGS & {*parsed.model_dump(exclude_defaults=True)}):
        raise InputError(f"{min(misplaced)} applies to an alarm log, not to a layout")
    if (sensors is None) == (log is None) and not (survey and log is None):
        raise InputError("give either sensors, for a layout, or an alarm log")
    if sensors is not None:
        layout = read_sensors(sensors, read)
    elif hazards is not None or parsed.reach:
        raise InputError("reach and hazards apply to a layout, not to an alarm log")
    elif log is not None:
        alarms = read_alarm_log(log, read)
        layout = pd.DataFrame({"id": pd.factorize(alarms["tag"], sort=True)[1]})
        if parsed.radio.model == "lorawan" and links is None and gateways is None:
            layout[["x", "y"]] = 0.0  # all are taken to be near one gateway
    elif survey:
        layout = survey.devices[["id"]].sort_values("id", ignore_index=True)
    layout = layout if earlier is None else in_order_of(earlier, layout)

    source: Site | Sample | None = None
    if log is not None:
        source, spread = find_incidents(alarms, layout["id"].tolist(), parsed)
        if spread and parsed.radio.model == "lorawan":
            implied["detection_ms"] = spread
            parsed = PlanSettings.parse(merged({"radio": implied}, given))
    elif sensors is not None and (survey is None or "x" in layout):
        source = load_site(layout, parsed.reach, hazards, read)
    default: RadioModel = "collision" if sensors is None or parsed.multi_channel else "802.15.4"
    gateways, table = survey.tables(gateways) if survey else (gateways, cast(Source, links))
    network = load_radios(layout, parsed.radio, default, gateways, table, walls, read, receiver)
    if source is None or not network.radio.phy.slotted:
        airs = airs_of(network, parsed, survey, parsed.channels)
        measured = parsed.radio.detection_ms == implied.get("detection_ms")
        return plan_lorawan(source, airs, parsed, earlier, survey=survey, spread_measured=measured)
    if parsed.multi_channel and not network.only_collides:
        raise InputError(
            "802.15.4 radios and your own receiver are planned one channel at a time; drop "
            "multi_channel"
        )
    kept = NOTHING_KEPT
    if earlier is not None:
        kept, network, parsed = keep_plan(earlier, network, parsed)
    if isinstance(source, Sample):
        return plan_from_log(source, network, parsed, kept)
    return plan_from_site(source, network, parsed, kept, threads)


@one_thread()
def plan_from_site(
    site: Site,
    network: Network,
    settings: PlanSettings,
    kept: Kept = NOTHING_KEPT,
    threads: int | None = None,
) -> AlarmPlan:
    """`plan_alarms`, once a layout is read."""
    planner, met = settings.planner(planning_scenes(site), network, kept), None
    require_detection(planner.scenes.detected, site)
    if settings.target:
        planner, met = planner.with_fewest_channels(
            settings.target, lambda tried: Appraisal(site, tried.trial).miss(tried.first).high
        )
    with track("Planning", 1):
        trial, first = planner.trial, planner.first

    usual, quick = Appraisal(site, trial), replace(trial, effort=trial.effort * _STRESS_EFFORT)
    changes = {
        f"reach x{factor}": Appraisal(replace(site, reach=site.reach * factor), quick)
        for factor in (0.5, 1.5)
    }
    changes["a tenth dead"] = Appraisal(site, quick, 1 - DEAD_SHARE)
    if network.radio.phy.has_range:
        number = int(network.channel_numbers(trial.channels)[0])
        changes[f"channel {number} jammed"] = Appraisal(site, quick.jammed(number))
    chance = usual.best_send_chance()

    # The later slots are planned while the first ones are tested on other threads.
    tasks: list[Any] = [
        lambda: usual.score(planner.timetable, planner.every_message),
        lambda: usual.aloha_miss(chance),
        lambda: map_floors(site, first, trial),
        # ALOHA keeps its send probability, as the plan keeps its patterns.
        *(lambda one=one: (one.miss(first), one.aloha_miss(chance)) for one in changes.values()),
    ]
    with track("Testing the plan", len(tasks)) as advance:

        def run(task: Any) -> Any:
            result = task()
            advance(1)
            return result

        score, aloha, floors, *stressed = map_threads(run, tasks, threads)
    cases = {"as planned": (score, aloha), **dict(zip(changes, stressed, strict=True))}
    return AlarmPlan.of(
        planner, planner.scenes, cases, chance, settings, met, site=site, floors=floors
    )
