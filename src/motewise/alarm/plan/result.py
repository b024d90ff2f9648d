"""The result of planning alarm access."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints
from motewise.alarm.plan.patterns import SlotTable
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.floor import FloorMap
from motewise.alarm.plan.search.planner import Planner
from motewise.alarm.plan.search.scenes import Scenes
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.plan.table import plan_table, real_numbers
from motewise.network.coverage import Coverage, check_coverage
from motewise.network.model import Network
from motewise.network.site import Site

DEAD_SHARE = 0.1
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
    timetable: SlotTable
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

    @classmethod
    def of(
        cls,
        planner: Planner,
        scenes: Scenes,
        cases: dict[str, tuple[MissRate, float]],
        chance: float,
        settings: PlanSettings,
        target_met: bool | None,
        **evidence: Any,
    ) -> "AlarmPlan":
        """From the plan's and ALOHA's miss rates in some `cases`, the one planned for first."""
        trial, timetable = planner.trial, planner.timetable
        heard = scenes.thinned(np.isin(scenes.devices, timetable.tries.devices))
        rows = [(case, *score[:4], score.lost, aloha) for case, (score, aloha) in cases.items()]
        return cls(
            trial.network,
            timetable,
            trial.channels,
            *next(iter(cases.values())),
            chance,
            1 - heard.detected / scenes.detected,
            pd.DataFrame(rows, columns=["case", *MissRate._fields[:4], "lost", "aloha_miss"]),
            settings,
            target_met,
            len(planner.kept.devices),
            **evidence,
        )

    @property
    def ids(self) -> Sequence[str]:
        return self.network.devices.ids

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
        facts = {name: getattr(self, name) for name in _SUMMARY} | score_facts(self.score)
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


def score_facts(score: MissRate) -> dict[str, Any]:
    """A score as plain values."""
    facts: dict[str, Any] = score._asdict() | {"lost": score.lost}
    del facts["own"]
    for name, value in score.own._asdict().items() if score.own else ():
        facts[name if name.startswith("first") else f"own_{name}"] = value
    return facts
