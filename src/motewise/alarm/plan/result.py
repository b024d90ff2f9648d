"""The result of planning alarm access."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise._runtime.progress import track
from motewise.alarm.plan.patterns import Timetable
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.floor import FloorMap
from motewise.alarm.plan.search.slots import Goal
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.plan.table import plan_table
from motewise.network.coverage import Coverage, check_coverage
from motewise.network.model import Network
from motewise.network.site import Site

DEAD_SHARE = 0.1
_NEAR_BEST = 0.8  # if no plan meets a target, more receivers must cut misses to this share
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


@dataclass(frozen=True)
class AlarmPlan:
    """An access plan, and how it fares.

    >>> import motewise, pandas as pd
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": [0, 4], "y": [0, 3]})
    >>> plan = motewise.plan_alarms(sensors, reach=3, channels=2, effort=0.05)
    >>> plan.miss, plan.recommended, plan.coverage.out_of_range, plan.channel_numbers
    (0.0, True, [], [15, 20])
    """

    network: Network
    timetable: Timetable
    channels: int
    score: MissRate
    aloha_miss: float
    """The miss rate of ALOHA in the same air, at its best send probability."""
    aloha_probability: float
    only_silenced: float
    """The share of detected alarms that only silenced devices detect."""
    robustness: pd.DataFrame
    """A row a `case`: `miss` with its `low` and `high`, `undetected`, `lost` and `aloha_miss`."""
    settings: PlanSettings
    target_met: bool | None
    """By detected alarms: beyond doubt on a layout, as observed on a log; None without a target."""
    kept: int = 0
    """The devices whose rows were kept from an earlier plan."""
    site: Site | None = None
    floors: Sequence[FloorMap] = ()
    """With `site`, for a layout."""
    log: LogEvidence | None = None
    """With an alarm log."""

    @property
    def ids(self) -> Sequence[str]:
        return self.network.devices.ids

    @property
    def floor(self) -> FloorMap | None:
        """The map of the floor on which most alarms are lost; None for a log."""
        losses = [np.mean(floor.missed + floor.undetected) for floor in self.floors]
        return self.floors[int(np.argmax(losses))] if losses else None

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
        numbers = self.network.channel_numbers(self.channels)
        return [] if self.network.radio.hopping else [*map(int, numbers)]

    @cached_property
    def coverage(self) -> Coverage:
        return check_coverage(self.network, self.channels)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`id`, `slot`, `channel`, `radio_channel`, `stage` and `plan`: a row a transmission."""
        return plan_table(self.timetable, self.ids, self.channel_numbers)

    @property
    def identifier(self) -> str:
        return str(self.table["plan"].iloc[0])

    def summary(self) -> dict[str, Any]:
        """The figures, as plain values and frames."""
        facts: dict[str, Any] = {"channels": self.channels, "slots": self.slots}
        facts |= score_facts(self.score)
        if self.site:
            facts["reach"] = self.site.reach
        else:
            del facts["undetected"], facts["lost"]
        if self.settings.target:
            facts |= {"target": self.settings.target, "target_met": self.target_met}
        facts |= {
            "aloha_miss": self.aloha_miss,
            "aloha_probability": self.aloha_probability,
            "recommended": self.recommended,
            "plan": self.identifier,
            "radio": self.network.radio.model,
            "channel_numbers": self.channel_numbers,
            "all_slots": self.timetable.tries.length,
            "transmissions_per_device": np.sum(self.timetable.tries.slots < self.slots).item()
            / len(self.ids),
            "silenced": self.silenced,
            "only_silenced": self.only_silenced,
            "out_of_range": self.coverage.out_of_range,
            "next_gateways": self.coverage.next_gateways,
            "robustness": self.robustness,
        }
        if self.log:
            facts |= {"earlier_incidents": self.log.earlier, "later_incidents": self.log.later}
            facts |= {"unseen_tags": self.log.unseen_tags, "tags": self.log.tags}
        return facts


def score_facts(score: MissRate) -> dict[str, Any]:
    """A score as plain values."""
    facts: dict[str, Any] = score._asdict() | {"lost": score.lost}
    del facts["own"]
    for name, value in score.own._asdict().items() if score.own else ():
        facts[name if name.startswith("first") else f"own_{name}"] = value
    return facts


def case_row(case: str, score: MissRate, aloha: float) -> dict[str, Any]:
    """One row of `AlarmPlan.robustness`."""
    figures = ("miss", "low", "high", "undetected", "lost")
    return {"case": case, **{name: getattr(score, name) for name in figures}, "aloha_miss": aloha}


class Choice(NamedTuple):
    """A plan's first slots, once its channels are settled."""

    channels: int
    first: Timetable
    target_met: bool | None


def fewest_channels(
    settings: PlanSettings,
    counts: range,
    begin: Callable[[Goal], Timetable],
    judge: Callable[[Timetable, int], float],
) -> Choice:
    """The fewest of `counts` channels whose miss rate, as judged, meets the target.

    If none does, the result is the best of the plans tried; of near equals, the smallest.
    """
    assert settings.target
    tried, misses = {}, {}
    too_few, enough = counts.start - 1, counts.stop
    with track("Trying channels", len(counts).bit_length()) as advance:
        while enough - too_few > 1:
            channels = (too_few + enough) // 2
            tried[channels] = begin(settings.goal(channels))
            misses[channels] = judge(tried[channels], channels)
            met = misses[channels] <= 1 - settings.target
            too_few, enough = (too_few, channels) if met else (channels, enough)
            advance(1)
    near_best = (count for count in tried if _NEAR_BEST * misses[count] <= min(misses.values()))
    best = enough if enough in tried else min(near_best)
    return Choice(best, tried[best], enough in tried)
