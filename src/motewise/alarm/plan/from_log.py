"""An access plan from an alarm log, scored on incidents that it did not see."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, unknown
from motewise._runtime.intervals import mean_interval
from motewise._runtime.progress import log, track
from motewise._runtime.threads import one_thread
from motewise.alarm.plan.patterns import Kept, SlotTable
from motewise.alarm.plan.result import DEAD_SHARE, AlarmPlan, LogEvidence
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.incidents import first_rows, likely_incidents
from motewise.alarm.plan.search.planner import Planner
from motewise.alarm.plan.search.scenes import Sample, draw_messages
from motewise.alarm.plan.search.trial import NEVER, PlanTrial
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.survey import detection_spread
from motewise.network.model import Network
from motewise.streams import generator

_STRETCHES = 10
_REPLAYED_MESSAGES = 200_000
_EFFORT = 0.25  # a log is too uncertain to repay a long search


@one_thread()
def plan_from_log(
    incidents: Sample, network: Network, settings: PlanSettings, kept: Kept
) -> AlarmPlan:
    """`plan_alarms`, once a log is read. The network's devices are its tags."""
    tags, own_ack, channels = network.devices.ids, settings.ack == "own", settings.channels
    earlier, later = split_incidents(incidents, settings.held_out)

    def planner(known: Sample) -> Planner:
        scenes = likely_incidents(known, len(tags), settings.seed)
        brief = settings.model_copy(
            update={"effort": settings.effort * _EFFORT, "channels": channels}
        )
        return brief.planner(scenes, network, kept)

    if settings.target:  # judged within the earlier incidents, so that the later ones stay unseen
        known, unseen = split_incidents(earlier, settings.held_out)
        fewest, _ = planner(known).with_fewest_channels(
            settings.target, lambda tried: _observed_miss(unseen, tried.first, tried.trial).miss
        )
        channels = fewest.trial.channels
    with track("Planning", 1):
        scored = planner(earlier)
        final = planner(incidents) if settings.refit else scored
        trial, timetable, _ = scored.trial, scored.timetable, final.timetable

    sample = _replayed(later, trial)
    own = trial.own_delivery(sample, timetable, own_ack)
    score = _observed_miss(later, scored.first, trial)._replace(own=own)
    # Tuning ALOHA on the incidents that score it favours it.
    crowds = np.bincount(sample.sizes) if trial.has_formula else sample
    chance = trial.best_send_chance(crowds)
    alive = later.as_scenes().thinned(1 - DEAD_SHARE)
    worn = draw_messages(alive, _REPLAYED_MESSAGES, generator(settings.seed, "dead"))
    # An interval would cover the sampling alone, not the luck of the log.
    worn_miss = float(trial.missed(worn, scored.first).mean())
    worn_score = MissRate(worn_miss, np.nan, np.nan, 1 - alive.detected, True)
    cases = {
        "later incidents": (score, trial.aloha_miss(crowds, chance)),
        "a tenth dead": (worn_score, trial.aloha_miss(worn, chance)),
    }

    table = _tag_rates(incidents, final.timetable, trial, own_ack)
    table = table.join(_tag_rates(later, timetable, trial, own_ack).add_prefix("later_"))
    unseen_tags = int((table["incidents"] == table["later_incidents"]).sum())
    evidence = LogEvidence(earlier.size, later.size, unseen_tags, table.reset_index())
    met = score.miss <= 1 - settings.target if settings.target else None
    return AlarmPlan.of(final, incidents.as_scenes(), cases, chance, settings, met, log=evidence)


def _replayed(incidents: Sample, trial: PlanTrial) -> Sample:
    """The incidents, many times over if chance has a part in what arrives."""
    is_random = trial.packet_loss > 0 or not trial.has_formula
    times = 1 + is_random * _REPLAYED_MESSAGES // len(incidents.devices)
    return incidents.take(np.tile(np.arange(incidents.size), times))


def split_incidents(incidents: Sample, later_share: float) -> tuple[Sample, Sample]:
    """The earlier and the later incidents. A single one has to serve as both."""
    order = np.arange(incidents.size)
    cut = max(1, min(int((1 - later_share) * len(order)), order[-1]))
    return incidents.take(order[:cut]), incidents.take(order[min(cut, order[-1]) :])


def find_incidents(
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


def _observed_miss(incidents: Sample, patterns: Ints, trial: PlanTrial) -> MissRate:
    """Misses come in bursts, so the interval also spans the spread between stretches of the log."""
    missed = trial.missed(_replayed(incidents, trial), patterns)
    shares = missed.reshape(-1, incidents.size).mean(axis=0)
    score = MissRate.observed(shares.sum(), incidents.size)
    if incidents.size < 3 * _STRETCHES:
        return score
    means = np.array([stretch.mean() for stretch in np.array_split(shares, _STRETCHES)])
    _, low, high = np.clip(mean_interval(means), 0, 1).tolist()
    return score._replace(low=min(low, score.low), high=max(high, score.high))


def _tag_rates(
    incidents: Sample, timetable: SlotTable, trial: PlanTrial, own_ack: bool
) -> pd.DataFrame:
    """By tag: its incidents, the share in which its own message arrives, and the longest wait."""
    sample = _replayed(incidents, trial)
    arrived, stopped = (trial.own_arrivals(sample, timetable, own) for own in (own_ack, False))
    messages = pd.DataFrame(
        {"delivered": arrived != NEVER, "delivered_before_ack": stopped != NEVER}
    )
    table = messages.groupby(sample.devices).mean().reindex(range(trial.devices))
    waits = pd.Series(arrived + 1, dtype="Int64").where(messages["delivered"])
    table["most_slots"] = waits.groupby(sample.devices).max()
    table.insert(0, "incidents", np.bincount(incidents.devices, minlength=trial.devices))
    return table.set_axis(pd.Index(trial.network.devices.ids, name="tag"))
