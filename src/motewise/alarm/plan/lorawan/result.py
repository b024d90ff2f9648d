"""How a LoRaWAN plan fares, and what it is compared with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from motewise.alarm.lorawan.air import Air
from motewise.alarm.lorawan.rivals import break_even_ms, worth_deploying
from motewise.alarm.plan.settings import PlanSettings
from motewise.alarm.survey import LinkSurvey
from motewise.network.coverage import Coverage, check_coverage
from motewise.network.site import Site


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


@dataclass(frozen=True)
class LorawanPlan:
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
    settings: PlanSettings
    kept: int
    """The devices whose rows were kept from an earlier plan."""
    site: Site | None = None
    undetected: float = 0.0
    """With a layout, the share of alarms that wake no device."""
    incidents: tuple[int, int] | None = None
    """With an alarm log, how many the scored plan was made from, and how many scored it."""
    survey: LinkSurvey | None = None
    """With a network server's log."""
    spread_measured: bool = False
    """Whether a log gave the spread of detection."""

    @property
    def score(self) -> BurstScore:
        return BurstScore(*map(float, self.schemes.loc["planned"].iloc[:-1]))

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

    @cached_property
    def coverage(self) -> Coverage:
        return check_coverage(self.air.network)

    def summary(self) -> dict[str, Any]:
        """The figures, as plain values and frames. There are no slots."""
        radio, named = self.air.network.radio, ("advice", "recommended", "break_even_ms")
        return {
            "channels": self.air.channels,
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
