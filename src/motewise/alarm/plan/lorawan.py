"""A LoRaWAN plan for a layout or a log, beside its rivals on alarms that it never saw."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import track
from motewise.alarm.lorawan.air import Air, Frames, Outcome
from motewise.alarm.lorawan.rivals import (
    RIVALS,
    Design,
    against_spread,
    break_even_ms,
    worth_deploying,
)
from motewise.alarm.plan.problem import Problem
from motewise.alarm.plan.search.frames import plan_frames
from motewise.alarm.plan.search.scenes import (
    Waking,
    planning_scenes,
    require_detection,
    scoring_sample,
)
from motewise.alarm.plan.table import frames_of, frames_table
from motewise.alarm.simulate.traffic import Alarms
from motewise.network.receiver import Capture
from motewise.streams import generator

_SCORED_MESSAGES, _TUNING_MESSAGES = 250_000, 15_000
_MODELLED_RUNS = 4  # draws of the links, where they are not measured
_MOST_LISTENERS = 2_000  # beyond which listening is played only if the plan listens
_SPREAD_SHARE = 5  # each spread is tried on one alarm in so many


class BurstScore(NamedTuple):
    """How one way of sending fares on LoRaWAN.

    >>> BurstScore(missed=0.25, miss=0, own_delivered=1, airtime_ms=62).facts()["own_in_time"]
    0.75
    """

    missed: float
    """The share of the woken devices' own messages that miss the deadline."""
    miss: float
    """The share of detected alarms with no message at all by the deadline."""
    own_delivered: float
    """The share of the own messages that arrive at any time."""
    airtime_ms: float
    """For each message, in the frames that begin by the deadline."""

    def facts(self) -> dict[str, float]:
        return self._asdict() | {"own_in_time": 1 - self.missed}


@dataclass(frozen=True, kw_only=True)
class LorawanPlan(Problem):
    """A LoRaWAN plan, beside what a site can do without one.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": range(30), "x": range(30), "y": 0})
    >>> plan = motewise.plan_alarms(sensors, radio="lorawan", reach=30, effort=0.05)
    >>> plan.advice, plan.score.missed
    ('planned', 0.0)
    """

    air: Air
    table: pd.DataFrame
    """`id`, `spreading_factor`, `channel`, `delay_ms`, `stage` and `plan`: a row a frame."""
    schemes: pd.DataFrame
    """By `scheme`, the fields of `BurstScore` and its `settings`. The plan is `planned`."""
    spreads: pd.DataFrame
    """By `detection_ms`, the share `missed` by this plan and by its `rival`."""
    devices: pd.DataFrame
    """A row a device, the worst served first: the share of its messages that are late with the
    plan, `missed_planned`, and as shipped, `missed_lorawan`. Both are NaN if it never woke."""
    stock: pd.DataFrame
    """The best settings for devices as sold, which `lorawan-tuned` has: a row a device."""
    messages: int
    """How many were scored."""
    undetected: float
    """The share of a layout's alarms that wake no device."""

    @property
    def score(self) -> BurstScore:
        return BurstScore(*map(float, self.schemes.iloc[-1, :-1]))

    @property
    def miss(self) -> float:
        return self.score.miss

    @property
    def rival(self) -> str:
        """The random delay that needs no more of the firmware than the plan does."""
        return str(self.spreads.columns[-1])

    @property
    def advice(self) -> str:
        """The scheme to deploy: the simplest that misses few messages, or nearly as few as any."""
        missed = self.schemes["missed"][["lorawan", "lorawan-tuned", self.rival, "planned"]]
        return worth_deploying(missed)

    @property
    def recommended(self) -> bool:
        return self.advice == "planned"

    @property
    def break_even_ms(self) -> float | None:
        """The least spread tried from which on a random delay is as good, if there is one."""
        return break_even_ms(self.spreads, self.rival)

    def summary(self) -> dict[str, Any]:
        """The figures, as plain values and frames. There are no slots."""
        radio, named = self.network.radio, ("advice", "recommended", "break_even_ms")
        return {
            "channels": self.channels,
            "slots": 0,
            **self.score.facts(),
            **({"undetected": self.undetected} if self.site else {}),
            **{name: getattr(self, name) for name in named},
            "plan": self.table["plan"][0],
            "radio": radio.model,
            "region": radio.region,
            "deadline_ms": self.air.deadline_ms,
            "detection_ms": radio.detection_ms,
            "out_of_range": self.coverage.out_of_range,
            "schemes": self.schemes.reset_index(),
            "spreads": self.spreads.reset_index(),
        }


def plan_lorawan(problem: Problem) -> LorawanPlan:
    """`plan_alarms`, once all is read."""
    settings, ids, airs = problem.settings, pd.Index(problem.ids, name="id"), _airs(problem)
    air, listen, (known, unseen) = airs[0], settings.radio.listen, problem.split(problem.waking)
    kept = None if problem.given is None else frames_of(problem.given, air, whole=False)

    def search(waking: Waking) -> Frames:
        scenes = planning_scenes(waking, len(ids), settings.seed)
        return plan_frames(air, scenes, settings.effort, settings.copies, kept, settings.airtime)

    with track("Planning", 1):
        frames = search(known)
        final = search(problem.incidents) if problem.incidents and settings.refit else frames

    scored, undetected = _alarms(problem, unseen, settings.effort * _SCORED_MESSAGES)
    tuning = _alarms(problem, known, _TUNING_MESSAGES, "tuning")[0]._replace(first=1)
    names, outcomes = [*RIVALS][: 3 + (listen or len(ids) <= _MOST_LISTENERS)], []
    with track("Testing the plan", 1):
        for air in airs:
            designs = {name: RIVALS[name](air, tuning) for name in names}
            designs["planned"] = Design(frames, "this plan")
            outcomes.append([air.play(design.frames, scored) for design in designs.values()])
        starts = scored.starts[: 2 + scored.size // _SPREAD_SHARE]
        compared = {name: designs[name].frames for name in ("planned", names[2 + listen])}
        spreads = against_spread(air, compared, Alarms(0, starts, scored.woken[: starts[-1]]))

    schemes = pd.DataFrame(
        map(_score, zip(*outcomes, strict=True)), pd.Index(designs, name="scheme")
    )
    late = np.mean([(run[-1].late, run[0].late) for run in outcomes], axis=0)
    devices = pd.DataFrame(late.T, ids[scored.woken], ["missed_planned", "missed_lorawan"])
    devices = devices.groupby("id").mean().reindex(ids)
    return LorawanPlan(
        **vars(problem),
        air=air,
        table=frames_table(final, air),
        schemes=schemes.assign(settings=[design.settings for design in designs.values()]),
        spreads=spreads,
        devices=devices.sort_values([*devices], ascending=False).reset_index(),
        stock=pd.DataFrame(designs["lorawan-tuned"].server),
        messages=len(scored.woken),
        undetected=undetected,
    )


def score_lorawan(problem: Problem, rows: pd.DataFrame) -> BurstScore:
    """How the rows from `read_plan` fare."""
    alarms, _ = _alarms(problem, problem.waking, problem.settings.effort * _SCORED_MESSAGES)
    return _score(air.play(frames_of(rows, air), alarms) for air in _airs(problem))


def _airs(problem: Problem) -> list[Air]:
    """The network in each run that scores a plan."""
    network, settings = problem.network, problem.settings
    if network.receiver is not Capture:
        raise InputError("the lorawan radio has its own receiver")
    rates = problem.survey.rates(problem.ids) if problem.survey else None
    deadline, loss = 1000 * settings.deadline, settings.packet_loss
    return [
        Air(network, problem.channels, deadline, settings.seed, run, loss, rates)
        for run in range(_MODELLED_RUNS if network.shadowing_db else 1)
    ]


def _alarms(
    problem: Problem, waking: Waking, messages: float, purpose: str = "score"
) -> tuple[Alarms, float]:
    """A `scoring_sample`, as the air plays it."""
    sample, undetected = scoring_sample(waking, messages, generator(problem.settings.seed, purpose))
    require_detection(1 - undetected, waking)
    return Alarms(0, *sample[:2]), undetected


def _score(runs: Iterable[Outcome]) -> BurstScore:
    rows = [
        (one.missed, one.unheard, np.isfinite(one.own_ms).mean(), one.airtime_ms.mean())
        for one in runs
    ]
    return BurstScore(*np.mean(rows, axis=0).tolist())
