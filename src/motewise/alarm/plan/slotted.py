"""A plan in slots, for a layout or an alarm log, beside ALOHA on alarms that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log, track
from motewise._runtime.threads import map_threads
from motewise.alarm.plan.patterns import NOTHING_KEPT, Kept, SlotTable
from motewise.alarm.plan.problem import Problem
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.floor import FloorMap, map_floors
from motewise.alarm.plan.search.planner import Planner
from motewise.alarm.plan.search.scenes import Waking, planning_scenes
from motewise.alarm.plan.search.trial import Appraisal, PlanTrial, Replay
from motewise.alarm.plan.table import (
    channel_count,
    on_channels_of,
    plan_table,
    real_numbers,
    timetable_of,
)

_DEAD_SHARE, _STRESS_EFFORT = 0.1, 0.2
_LOG_EFFORT = 0.25  # a log is too uncertain to repay a long search
_SUMMARY = (
    *("channels", "slots", "miss", "aloha_miss", "aloha_probability", "recommended"),
    *("channel_numbers", "silenced", "only_silenced", "robustness"),
)
_TIE = 0.98  # ALOHA wins if it misses less than this share of what the plan does


@dataclass(frozen=True)
class LogEvidence:
    """What a plan from a log rests on."""

    earlier: int
    """Incidents that the scored plan was made from."""
    later: int
    """Incidents that it was scored on."""
    unseen_tags: int
    """Tags that occur only in the later incidents."""
    tags: pd.DataFrame
    """A row a tag: its `incidents`, the share of them in which its own message is `delivered`, and
    the `most_slots` that it takes. The `later_` columns are for the scored plan on the later
    incidents. The `_before_ack` ones stop all at the first shared ACK."""

    @property
    def ranked(self) -> pd.DataFrame:
        """The `tags`, those served worst in the later incidents first."""
        order = ["later_delivered", "later_most_slots", "delivered"]
        return self.tags.sort_values(order, ascending=[True, False, True], kind="stable")


@dataclass(frozen=True, kw_only=True)
class AlarmPlan(Problem):
    """An access plan, and how it fares.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": [0, 4], "y": [0, 3]})
    >>> plan = motewise.plan_alarms(sensors, reach=3, channels=2, effort=0.05)
    >>> plan.miss, plan.recommended, plan.coverage.out_of_range, plan.channel_numbers
    (0.0, True, [], [15, 20])
    """

    timetable: SlotTable
    score: MissRate
    aloha_miss: float
    """The miss rate of ALOHA in the same air, at its best send probability."""
    aloha_probability: float
    only_silenced: float
    """The share of detected alarms that only silenced devices detect."""
    robustness: pd.DataFrame
    """A row a `case`: `miss` with its `low` and `high`, `undetected`, `lost` and `aloha_miss`."""
    target_met: bool | None
    """By detected alarms: beyond doubt on a layout, as observed on a log; None without a target."""
    floors: Sequence[FloorMap] = ()
    """With `site`, for a layout."""
    log: LogEvidence | None = None
    """With an alarm log."""

    @property
    def floor(self) -> FloorMap | None:
        """The map of the floor on which most alarms are lost; None for a log."""
        return max(self.floors, key=lambda one: (one.missed + one.undetected).mean(), default=None)

    @property
    def slots(self) -> int:
        """The first slots, in which `miss` is counted."""
        return self.timetable.slots

    @cached_property
    def patterns(self) -> Ints:
        """A row a device, which begins with a mask for each of the first slots."""
        return self.timetable.patterns(len(self.ids))

    @property
    def miss(self) -> float:
        """The share of detected alarms, or of a log's later incidents, not delivered in time."""
        return self.score.miss

    @property
    def aloha_wins(self) -> bool:
        return self.aloha_miss < _TIE * self.miss

    @property
    def recommended(self) -> bool:
        """False if tuned ALOHA misses fewer alarms, most devices are out of range, or all fails."""
        return not (self.aloha_wins or self.coverage.is_poor or self.miss == 1)

    @property
    def silenced(self) -> list[str]:
        """The devices that never send."""
        return self.table["id"][self.table["slot"].isna()].tolist()

    @property
    def channel_numbers(self) -> list[int]:
        """The real number, 11 to 26, of each channel; none if they hop."""
        return real_numbers(self.network, self.channels)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`id`, `slot`, `channel`, `radio_channel`, `stage` and `plan`: a row a transmission."""
        return plan_table(self.timetable, self.ids, self.channel_numbers)

    @property
    def identifier(self) -> str:
        return str(self.table["plan"].iloc[0])

    def summary(self) -> dict[str, Any]:
        """The figures, as plain values and frames."""
        facts = {name: getattr(self, name) for name in _SUMMARY} | self.score.facts()
        tries = self.timetable.tries
        facts |= {
            "plan": self.identifier,
            "radio": self.network.radio.model,
            "all_slots": tries.length,
            "transmissions_per_device": int(np.sum(tries.slots < self.slots)) / len(self.ids),
            "out_of_range": self.coverage.out_of_range,
            "next_gateways": self.coverage.next_gateways,
        }
        if self.settings.target:
            facts |= {"target": self.settings.target, "target_met": self.target_met}
        if self.site:
            facts["reach"] = self.site.reach
        if self.log:
            del facts["undetected"], facts["lost"]
            facts |= {"earlier_incidents": self.log.earlier, "later_incidents": self.log.later}
            facts |= {"unseen_tags": self.log.unseen_tags, "tags": self.log.tags}
        return facts


def plan_in_slots(problem: Problem, threads: int | None = None) -> AlarmPlan:
    """`plan_alarms`, once all is read."""
    if problem.settings.multi_channel and not problem.network.only_collides:
        raise InputError(
            "802.15.4 radios and your own receiver are planned one channel at a time; drop "
            "multi_channel"
        )
    problem, kept = _keeping(problem)
    settings, site, incidents = problem.settings, problem.site, problem.incidents
    own_ack, appraise, met = settings.ack == "own", Appraisal if site else Replay, None

    def planner(waking: Waking) -> Planner:
        scenes = planning_scenes(waking, len(problem.ids), settings.seed)
        trial = _trial(problem, 1 if site else _LOG_EFFORT)
        return Planner(scenes, trial, own_ack, settings.multi_channel, kept)

    known, unseen = problem.split(problem.waking)
    if settings.target:  # a log's is judged within its earlier incidents, so the later stay unseen
        (fitted, judged), judge = problem.split(known), attrgetter("high" if site else "miss")
        scored, met = planner(fitted).with_fewest_channels(
            settings.target, lambda tried: judge(appraise(judged, tried.trial).miss(tried.first))
        )
        problem = replace(problem, channels=scored.trial.channels)
    if not (settings.target and site):
        scored = planner(known)
    final = planner(incidents) if incidents and settings.refit else scored
    with track("Planning", 1):
        trial, (first, _) = scored.trial, map_threads(attrgetter("first"), [scored, final], threads)

    usual = appraise(unseen, trial)
    quick = replace(usual, trial=replace(trial, effort=trial.effort * _STRESS_EFFORT))
    changes = {
        f"reach x{factor}": replace(quick, waking=replace(site, reach=site.reach * factor))
        for factor in (0.5, 1.5)
        if site
    }
    changes["a tenth dead"] = replace(quick, alive=1 - _DEAD_SHARE)
    if site and trial.network.radio.phy.has_range:
        number = int(trial.network.channel_numbers(trial.channels)[0])
        changes[f"channel {number} jammed"] = replace(quick, trial=quick.trial.jammed(number))
    chance = usual.best_send_chance()

    # The later slots are planned while the first ones are tested on other threads.
    tasks: list[Any] = [
        lambda: usual.score(scored.timetable, own_ack),
        lambda: usual.aloha_miss(chance),
        lambda: map_floors(site, first, trial) if site else (),
        # ALOHA keeps its send probability, as the plan keeps its patterns.
        *(lambda one=one: (one.miss(first), one.aloha_miss(chance)) for one in changes.values()),
    ]
    with track("Testing the plan", 1):
        score, aloha, floors, *stressed = map_threads(lambda task: task(), tasks, threads)
    rows = [(*one[:4], one.lost, rival) for one, rival in [(score, aloha), *stressed]]
    cases = pd.Index(["as planned" if site else "later incidents", *changes], name="case")

    evidence, scenes = None, incidents.as_scenes() if incidents else final.scenes
    if isinstance(usual, Replay) and incidents:
        tags = Replay(incidents, trial).by_tag(final.timetable, own_ack)
        tags = tags.join(usual.by_tag(scored.timetable, own_ack).add_prefix("later_"))
        later, new = usual.waking.size, int(np.sum(tags["incidents"] == tags["later_incidents"]))
        evidence = LogEvidence(incidents.size - later, later, new, tags.reset_index())
        met = score.miss <= 1 - settings.target if settings.target else None
    heard = scenes.thinned(np.isin(scenes.devices, final.timetable.tries.devices))
    return AlarmPlan(
        **vars(problem),
        timetable=final.timetable,
        score=score,
        aloha_miss=aloha,
        aloha_probability=chance,
        only_silenced=1 - heard.detected / scenes.detected,
        robustness=pd.DataFrame(
            rows, cases, [*MissRate._fields[:4], "lost", "aloha_miss"]
        ).reset_index(),
        target_met=met,
        floors=floors,
        log=evidence,
    )


def score_in_slots(problem: Problem, rows: pd.DataFrame) -> MissRate:
    """How the rows from `read_plan` fare."""
    problem, timetable = _following(problem, rows)
    if lost := problem.coverage.out_of_range:
        log.warning(f"No gateway hears {listed(lost)}.")
    return Appraisal(problem.waking, _trial(problem)).score(timetable)


def _trial(problem: Problem, effort: float = 1.0) -> PlanTrial:
    settings = problem.settings
    return PlanTrial(
        problem.network,
        problem.channels,
        settings.slots,
        settings.packet_loss,
        settings.seed,
        effort * settings.effort,
    )


def _following(problem: Problem, rows: pd.DataFrame) -> tuple[Problem, SlotTable]:
    """The problem on a plan's channels and first slots, unless it states others; and that plan."""
    settings = problem.settings
    timetable = timetable_of(rows, problem.ids, settings.stated().get("slots"))
    problem = replace(
        problem,
        settings=settings.replace(slots=timetable.slots),
        network=on_channels_of(rows, problem.network),
        channels=settings.channels or channel_count(rows),
    )
    return problem, timetable


def _keeping(problem: Problem) -> tuple[Problem, Kept]:
    """The problem around the plan to keep, and the part of that plan which stays."""
    if (rows := problem.given) is None:
        return problem, NOTHING_KEPT
    if problem.settings.target:
        raise InputError("a kept plan has its channels already; give a target or keep, not both")
    problem, (tries, _, roll_call) = _following(problem, rows)
    if problem.channels < (used := channel_count(rows)):
        raise InputError(f"the plan to keep uses {used} channels, so channels cannot be fewer")
    if roll_call is None and problem.settings.ack == "own":
        log.warning(
            "The plan to keep has no roll call, so its devices deliver their own messages only by "
            "backing off. A new plan would be quicker."
        )
    return problem, Kept(tries, roll_call, problem.kept)
