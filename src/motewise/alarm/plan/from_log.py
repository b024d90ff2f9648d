"""An access plan from an alarm log, scored on incidents that it did not see."""

from functools import partial

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.intervals import mean_interval, share_interval
from motewise._runtime.progress import log, track
from motewise.alarm.plan.result import (
    DEAD_SHARE,
    DEFAULT_CHANNELS,
    AlarmPlan,
    LogEvidence,
    PlanSettings,
    case_row,
    choose_channels,
)
from motewise.alarm.plan.search.aloha import aloha_miss, scene_crowds, tune_aloha
from motewise.alarm.plan.search.exact import MissRate, scenes_miss
from motewise.alarm.plan.search.incidents import (
    arrivals_before_ack,
    group_incidents,
    likely_incidents,
    replay,
    select,
)
from motewise.alarm.plan.search.planner import plan_scenes
from motewise.alarm.plan.search.sampling import list_senders
from motewise.alarm.plan.search.scenes import Scenes, thinned
from motewise.alarm.plan.search.slots import Goal
from motewise.streams import new_streams

_STRETCHES = 10


def plan_from_log(alarms: pd.DataFrame, settings: PlanSettings) -> AlarmPlan:
    """`plan_alarms`, once a log is read."""
    codes, tags = pd.factorize(alarms["tag"], sort=True)
    incidents = _find_incidents(alarms, codes, settings)
    count = len(incidents.weights)
    earlier, later = _split(incidents, settings.held_out)
    split = len(earlier.weights)
    loss, seed = settings.packet_loss, settings.seed
    effort = settings.effort / 4  # a log is too uncertain to repay a long search

    def plan(known: Scenes, goal: Goal) -> Ints:
        scenes = likely_incidents(known, len(tags), seed)
        return plan_scenes(scenes, len(tags), goal, seed, effort)

    def attempt(known: Scenes, unseen: Scenes, goal: Goal) -> tuple[Ints, MissRate]:
        patterns = plan(known, goal)
        return patterns, _observed_miss(replay(unseen, patterns, loss)[0])

    channels = settings.channels or DEFAULT_CHANNELS
    if settings.target:  # judged within the earlier incidents, so that the later ones stay unseen
        trial = partial(attempt, *_split(earlier, settings.held_out))
        channels = choose_channels(settings, trial, lambda score: score.miss).channels
    with track("Planning", 1):
        scored, score = attempt(earlier, later, settings.goal(channels))
    met = score.miss <= 1 - settings.target if settings.target else None
    final = plan(incidents, settings.goal(channels)) if settings.refit else scored

    # ALOHA is tuned on the very incidents that score it, which favours it.
    radio = (channels, settings.slots, loss)
    probability, aloha = tune_aloha(scene_crowds([later], len(tags)), *radio)
    worn = thinned(later, 1 - DEAD_SHARE)
    worn_score = scenes_miss(
        lambda: [worn], list_senders(scored), loss, 2e6, new_streams(1, seed, "score")
    )
    # Its interval would cover the sampling alone, not the luck of the log.
    worn_score = worn_score._replace(low=np.nan, high=np.nan)
    worn_aloha = aloha_miss(scene_crowds([worn], len(tags)), np.array([probability]), *radio)[0]
    cases = [("later incidents", score, aloha), ("a tenth dead", worn_score, worn_aloha)]

    heard = np.logical_or.reduceat(final.sum(axis=1)[incidents.devices] > 0, incidents.starts[:-1])
    table, per_tag = pd.DataFrame({"tag": tags}), partial(_tag_rates, len(tags))
    table["incidents"], table["delivered"] = per_tag(incidents, replay(incidents, final, loss)[1])
    _, table["delivered_before_ack"] = per_tag(
        incidents, arrivals_before_ack(incidents, final, loss)
    )
    table["later_incidents"], table["later_delivered"] = per_tag(
        later, replay(later, scored, loss)[1]
    )
    _, table["later_delivered_before_ack"] = per_tag(
        later, arrivals_before_ack(later, scored, loss)
    )
    unseen = int((table["incidents"] == table["later_incidents"]).sum())
    return AlarmPlan(
        ids=tags.tolist(),
        patterns=final,
        channels=channels,
        score=score,
        target_met=met,
        aloha_miss=aloha,
        aloha_probability=probability,
        only_silenced=float(1 - heard.mean()),
        robustness=pd.DataFrame([case_row(*case) for case in cases]),
        settings=settings,
        log=LogEvidence(split, count - split, unseen, table),
    )


def _split(incidents: Scenes, later_share: float) -> tuple[Scenes, Scenes]:
    """The earlier and the later incidents. A single one has to serve as both."""
    order = np.arange(len(incidents.weights))
    cut = min(int((1 - later_share) * len(order)), len(order) - 1)
    return select(incidents, order[: max(1, cut)]), select(
        incidents, order[min(max(1, cut), order[-1]) :]
    )


def _find_incidents(alarms: pd.DataFrame, tags: Ints, settings: PlanSettings) -> Scenes:
    """The log's incidents in order of time, or group after group."""
    groups = np.zeros(len(alarms), np.int64)
    if settings.group is not None:
        if settings.group not in alarms:
            raise InputError(unknown("column of the log", settings.group, map(str, alarms.columns)))
        groups = pd.factorize(alarms[settings.group])[0].astype(np.int64)
    order = np.argsort(groups, kind="stable")
    times = (alarms["time"] - alarms["time"].min()).to_numpy("timedelta64[us]").astype(np.int64)
    window = round(settings.window * 1e6)
    incidents = group_incidents(times[order], groups[order], tags[order], window)
    sizes = np.diff(incidents.starts)
    if len(sizes) < 2:
        raise InputError(
            f"with a window of {settings.window:g} s the log holds one incident, and a plan needs "
            "some to learn from and others to be scored on; give a longer log or a shorter window"
        )
    if sizes.max() == 1:
        log.warning(
            f"No two tags fall within {settings.window:g} s of each other, so this log shows no "
            "collision. If its clock is coarser than that, raise --window."
        )
    return incidents


def _observed_miss(missed: Floats) -> MissRate:
    """Misses come in bursts, so the interval also spans the spread between stretches of the log."""
    miss = float(missed.mean())
    low, high = share_interval(miss, len(missed))
    if len(missed) >= 3 * _STRETCHES:
        means = np.array([stretch.mean() for stretch in np.array_split(missed, _STRETCHES)])
        _, least, most = mean_interval(means)
        low, high = max(0.0, min(low, float(least))), min(1.0, max(high, float(most)))
    return MissRate(miss, low, high, 0.0, True)


def _tag_rates(tags: int, incidents: Scenes, arrived: Floats) -> tuple[Ints, Floats]:
    """Each tag's incidents, and the share of them in which its own message arrives."""
    counts = np.bincount(incidents.devices, minlength=tags)
    return counts, np.bincount(incidents.devices, arrived, tags) / np.where(counts, counts, np.nan)
