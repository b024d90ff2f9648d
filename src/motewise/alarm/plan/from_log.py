"""An access plan from an alarm log, scored on incidents that it did not see."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.intervals import mean_interval, share_interval
from motewise._runtime.progress import log, track
from motewise._runtime.threads import one_thread
from motewise.alarm.plan.patterns import Kept, Timetable
from motewise.alarm.plan.result import DEAD_SHARE, AlarmPlan, LogEvidence, case_row, fewest_channels
from motewise.alarm.plan.search.aloha import scene_crowds, tune_aloha
from motewise.alarm.plan.search.drawing import Sample
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.incidents import (
    as_sample,
    group_incidents,
    likely_incidents,
    select,
)
from motewise.alarm.plan.search.planner import Planner
from motewise.alarm.plan.search.playing import NEVER
from motewise.alarm.plan.search.scenes import Scenes
from motewise.alarm.plan.search.trial import Trial, summarise
from motewise.alarm.plan.settings import PlanSettings
from motewise.network.model import Network
from motewise.streams import generator

_STRETCHES = 10
_REPLAYED_MESSAGES = 200_000
_EFFORT = 0.25  # a log is too uncertain to repay a long search


@one_thread()
def plan_from_log(
    alarms: pd.DataFrame, network: Network, settings: PlanSettings, kept: Kept | None
) -> AlarmPlan:
    """`plan_alarms`, once a log is read. The network's devices are its tags."""
    tags, seed = network.devices.ids, settings.seed
    incidents = _find_incidents(alarms, tags, settings)
    earlier, later = _split(incidents, settings.held_out)

    def planner(known: Scenes) -> Planner:
        scenes = likely_incidents(known, len(tags), seed)
        return Planner(scenes, network, seed, settings.effort * _EFFORT, kept)

    def trial(channels: int) -> Trial:
        return Trial(network, channels, settings.slots, settings.packet_loss, seed)

    channels = settings.channels or network.radio.usual_channels
    if settings.target:  # judged within the earlier incidents, so that the later ones stay unseen
        known, unseen = _split(earlier, settings.held_out)
        channels = fewest_channels(
            settings,
            range(1, network.most_channels + 1),
            planner(known).begin,
            lambda first, count: _observed_miss(unseen, first, trial(count)).miss,
        ).channels
    goal, air, timetables = settings.goal(channels), trial(channels), []
    with track("Planning", 1):
        for made in map(planner, (earlier, incidents) if settings.refit else (earlier,)):
            timetables.append(made.finish(made.begin(goal), goal))
    scored, final = timetables[0], timetables[-1]

    shared_ack, sample = settings.ack == "shared", _replayed(later, air)
    patterns = scored.patterns(len(tags))
    own = summarise(sample, air.own_arrivals(sample, patterns, scored.tries.length, shared_ack))
    score = _observed_miss(later, scored, air)._replace(own=own)
    chance, aloha = _tuned_aloha(later, air)
    whole = _replayed(later, air, always=True)
    worn = whole.only(generator(seed, "dead").random(len(whole.devices)) >= DEAD_SHARE)
    undetected = 1 - worn.size / whole.size
    # Its interval would cover the sampling alone, not the luck of the log.
    worn_miss = float(air.missed(worn, patterns).mean())
    worn_score = MissRate(worn_miss, np.nan, np.nan, undetected, True)
    worn_aloha = float(air.aloha_missed(worn, chance).mean())
    cases = [("later incidents", score, aloha), ("a tenth dead", worn_score, worn_aloha)]

    table = _tag_rates(tags, incidents, final, air, shared_ack)
    table = table.join(_tag_rates(tags, later, scored, air, shared_ack).add_prefix("later_"))
    unseen_tags = int((table["incidents"] == table["later_incidents"]).sum())
    sends = np.bincount(final.tries.devices, minlength=len(tags)) > 0
    heard = np.logical_or.reduceat(sends[incidents.devices], incidents.starts[:-1])
    count = len(earlier.weights)
    return AlarmPlan(
        network=network,
        timetable=final,
        channels=channels,
        score=score,
        target_met=score.miss <= 1 - settings.target if settings.target else None,
        aloha_miss=aloha,
        aloha_probability=chance,
        only_silenced=float(1 - heard.mean()),
        robustness=pd.DataFrame([case_row(*case) for case in cases]),
        settings=settings,
        kept=int((~kept.free).sum()) if kept else 0,
        log=LogEvidence(count, len(incidents.weights) - count, unseen_tags, table.reset_index()),
    )


def _replayed(incidents: Scenes, trial: Trial, always: bool = False) -> Sample:
    """The incidents, many times over if chance has a part in what arrives."""
    sample = as_sample(incidents)
    if trial.has_formula and not trial.packet_loss and not always:
        return sample
    return sample.take(np.tile(sample.scenes, 1 + _REPLAYED_MESSAGES // len(sample.devices)))


def _tuned_aloha(incidents: Scenes, trial: Trial) -> tuple[float, float]:
    """Its best chance and miss rate. Tuning it on the incidents that score it favours it."""
    if trial.has_formula:
        crowds = scene_crowds([incidents], len(trial.network.devices.ids))
        return tune_aloha(crowds, trial.channels, trial.slots, trial.packet_loss)
    sample = _replayed(incidents, trial)
    chance = trial.best_send_chance(sample)
    return chance, float(trial.aloha_missed(sample, chance).mean())


def _split(incidents: Scenes, later_share: float) -> tuple[Scenes, Scenes]:
    """The earlier and the later incidents. A single one has to serve as both."""
    order = np.arange(len(incidents.weights))
    cut = max(1, min(int((1 - later_share) * len(order)), order[-1]))
    return select(incidents, order[:cut]), select(incidents, order[min(cut, order[-1]) :])


def _find_incidents(alarms: pd.DataFrame, tags: Sequence[str], settings: PlanSettings) -> Scenes:
    """The log's incidents in order of time, or group after group."""
    groups = np.zeros(len(alarms), np.int64)
    if settings.group is not None:
        if settings.group not in alarms:
            raise InputError(unknown("column of the log", settings.group, map(str, alarms.columns)))
        groups = pd.factorize(alarms[settings.group])[0].astype(np.int64)
    order = np.argsort(groups, kind="stable")
    times = (alarms["time"] - alarms["time"].min()).to_numpy("timedelta64[us]").astype(np.int64)
    devices = pd.Index(tags).get_indexer(pd.Index(alarms["tag"]))
    window = round(settings.window * 1e6)
    incidents = group_incidents(times[order], groups[order], devices[order], window)
    sizes = np.diff(incidents.starts)
    if len(sizes) < 2:
        raise InputError(
            f"with a window of {settings.window:g} s the log holds one incident, and a plan needs "
            "some to learn from and others to be scored on; give a longer log or a shorter window"
        )
    if sizes.max() == 1:
        log.warning(
            f"No two tags fall within {settings.window:g} s of each other, so this log shows no "
            "collision. If its clock is coarser than that, raise the window."
        )
    return incidents


def _observed_miss(incidents: Scenes, timetable: Timetable, trial: Trial) -> MissRate:
    """Misses come in bursts, so the interval also spans the spread between stretches of the log."""
    patterns = timetable.patterns(len(trial.network.devices.ids))
    missed = trial.missed(_replayed(incidents, trial), patterns)
    missed = missed.reshape(-1, len(incidents.weights)).mean(axis=0)
    miss = float(missed.mean())
    low, high = share_interval(miss, len(missed))
    if len(missed) >= 3 * _STRETCHES:
        means = np.array([stretch.mean() for stretch in np.array_split(missed, _STRETCHES)])
        _, least, most = mean_interval(means)
        low, high = max(0.0, min(low, float(least))), min(1.0, max(high, float(most)))
    return MissRate(miss, low, high, 0.0, True)


def _tag_rates(
    tags: Sequence[str], incidents: Scenes, timetable: Timetable, trial: Trial, shared_ack: bool
) -> pd.DataFrame:
    """By tag: its incidents, the share in which its own message arrives, and the longest wait."""
    sample, patterns = _replayed(incidents, trial), timetable.patterns(len(tags))
    arrived, stopped = (
        trial.own_arrivals(sample, patterns, timetable.tries.length, shared)
        for shared in (shared_ack, True)
    )
    messages = pd.DataFrame(
        {
            "delivered": arrived != NEVER,
            "delivered_before_ack": stopped != NEVER,
            "most_slots": np.where(arrived == NEVER, np.nan, arrived + 1),
        }
    )
    how = {"delivered": "mean", "delivered_before_ack": "mean", "most_slots": "max"}
    table = messages.groupby(sample.devices).agg(how).reindex(range(len(tags)))
    table.insert(0, "incidents", np.bincount(incidents.devices, minlength=len(tags)))
    return table.astype({"most_slots": "Int64"}).set_axis(pd.Index(tags, name="tag"))
