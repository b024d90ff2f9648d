"""The settings and the result of planning alarm access."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from motewise._runtime.arrays import Ints
from motewise._runtime.limits import MAX_CHANNELS, MAX_SLOTS
from motewise._runtime.progress import track
from motewise._runtime.settings import Settings
from motewise.alarm.plan.search.exact import MissRate
from motewise.alarm.plan.search.floor import FloorMap
from motewise.alarm.plan.search.slots import Goal

DEFAULT_CHANNELS = 4
DEAD_SHARE = 0.1


class ScoreSettings(Settings):
    """The conditions under which a table of patterns is scored."""

    reach: float | None = Field(None, gt=0)
    """Metres (lambda); scaled to the layout's spacing by default."""
    packet_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a packet alone on its channel is lost all the same."""
    effort: float = Field(1.0, ge=0.01, le=100)
    """Time spent on searching and sampling, as a multiple of the usual."""
    seed: int = Field(0, ge=0)
    """Seed of every random stream."""


class PlanSettings(ScoreSettings):
    """What to plan for."""

    channels: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    """Shared channels (M); 4 unless there is a target."""
    target: float | None = Field(None, gt=0, lt=1)
    """Find the fewest channels that deliver this share of detected alarms."""
    slots: int = Field(2, ge=1, le=MAX_SLOTS)
    """Tries for each alarm. With two or more, every device sends at least once."""
    multi_channel: bool = False
    """Let a device send on several channels at once, as in the paper."""
    window: float = Field(1.0, ge=1e-6, le=1e8)
    """Seconds after an incident's first row in which further rows of a log belong to it."""
    group: str | None = None
    """A column of the log, such as a run or a site, whose values never share an incident."""
    held_out: float = Field(0.4, gt=0, lt=1)
    """The last part of a log's incidents, on which a plan from the earlier ones is scored."""
    refit: bool = True
    """Plan again from the whole log once scored; otherwise keep the very plan that was scored."""

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.channels and self.target:
            raise ValueError("give channels or a target, not both")
        return self

    def goal(self, channels: int) -> Goal:
        """What the planner needs to know of these settings."""
        return Goal(channels, self.slots, self.multi_channel, self.packet_loss)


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
    """A row a tag: its `incidents`, the share of them in which its own message is `delivered`
    under the final plan, and `later_incidents` and `later_delivered` under the scored plan.
    Those take every slot to be sent; the `_before_ack` ones stop all at the first shared ACK."""


@dataclass(frozen=True)
class AlarmPlan:
    """An access plan, and how it fares."""

    ids: Sequence[str]
    patterns: Ints
    """(devices, slots); bit m of a mask is channel m + 1."""
    channels: int
    score: MissRate
    aloha_miss: float
    """The miss rate of ALOHA with the same channels and slots, at its best send probability."""
    aloha_probability: float
    only_silenced: float
    """The share of detected alarms that only silenced devices detect."""
    robustness: pd.DataFrame
    """A row a `case`: `miss` with its `low` and `high`, `undetected`, `lost` and `aloha_miss`."""
    settings: PlanSettings
    target_met: bool | None
    """Beyond doubt on a layout, and as observed on a log; None without a target."""
    floor: FloorMap | None = None
    """With a layout."""
    log: LogEvidence | None = None
    """With an alarm log."""

    @property
    def slots(self) -> int:
        return int(self.patterns.shape[1])

    @property
    def miss(self) -> float:
        """The share of detected alarms, or of a log's later incidents, not delivered."""
        return self.score.miss

    @property
    def silenced(self) -> list[str]:
        """The devices that never send."""
        return list(compress(self.ids, self.patterns.sum(axis=1) == 0))

    @property
    def table(self) -> pd.DataFrame:
        """`id`, `slot`, `channel`: a row a transmission, or an empty one for a silent device."""
        sent = self.patterns[:, :, None] >> np.arange(self.channels) & 1 == 1
        silent = ~sent.any(axis=(1, 2))
        sent[silent, 0, 0] = True
        device, slot, channel = np.nonzero(sent)
        return pd.DataFrame(
            {
                "id": pd.array(self.ids, dtype="str").take(device),
                "slot": pd.arrays.IntegerArray(slot + 1, silent[device]),
                "channel": pd.arrays.IntegerArray(channel + 1, silent[device]),
            }
        )

    def summary(self) -> dict[str, Any]:
        """The figures, as plain values and frames."""
        facts: dict[str, Any] = {"channels": self.channels, "slots": self.slots}
        facts |= {"miss": self.miss, "low": self.score.low, "high": self.score.high}
        if self.floor:
            facts |= {"undetected": self.score.undetected, "lost": self.score.lost}
            facts |= {"sampled": self.score.sampled, "reach": self.floor.site.reach}
        if self.settings.target:
            facts |= {"target": self.settings.target, "target_met": self.target_met}
        facts |= {
            "aloha_miss": self.aloha_miss,
            "aloha_probability": self.aloha_probability,
            "transmissions_per_device": float(
                np.bitwise_count(self.patterns).sum() / len(self.ids)
            ),
            "silenced": self.silenced,
            "only_silenced": self.only_silenced,
            "robustness": self.robustness,
        }
        if self.log:
            facts |= {"earlier_incidents": self.log.earlier, "later_incidents": self.log.later}
            facts |= {"unseen_tags": self.log.unseen_tags, "tags": self.log.tags}
        return facts


def case_row(case: str, score: MissRate, aloha_miss: float) -> dict[str, Any]:
    """One row of `AlarmPlan.robustness`."""
    figures = ("miss", "low", "high", "undetected", "lost")
    return {
        "case": case,
        **{name: getattr(score, name) for name in figures},
        "aloha_miss": aloha_miss,
    }


class Choice(NamedTuple):
    """A plan, once its channels are settled."""

    channels: int
    patterns: Ints
    score: MissRate
    target_met: bool | None


def choose_channels(
    settings: PlanSettings,
    attempt: Callable[[Goal], tuple[Ints, MissRate]],
    judged: Callable[[MissRate], float],
) -> Choice:
    """Plan with the channels asked for, or with the fewest whose `judged` miss meets the target.

    If none does, the result is the best of the plans tried.
    """
    if settings.target is None:
        channels = settings.channels or DEFAULT_CHANNELS
        with track("Planning", 1):
            return Choice(channels, *attempt(settings.goal(channels)), None)
    tried = {}
    too_few, enough = 0, MAX_CHANNELS + 1
    with track("Trying channels", MAX_CHANNELS.bit_length()) as advance:
        while enough - too_few > 1:
            channels = (too_few + enough) // 2
            tried[channels] = attempt(settings.goal(channels))
            met = judged(tried[channels][1]) <= 1 - settings.target
            too_few, enough = (too_few, channels) if met else (channels, enough)
            advance(1)
    best = enough if enough in tried else min(tried, key=lambda count: judged(tried[count][1]))
    return Choice(best, *tried[best], enough in tried)
