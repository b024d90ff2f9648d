"""What to plan for, and the conditions under which a plan is scored."""

from typing import Self

from pydantic import Field, model_validator

from motewise._runtime.limits import MAX_CHANNELS, MAX_SLOTS
from motewise._runtime.settings import Settings
from motewise.alarm.contract import Ack
from motewise.alarm.plan.patterns import NOTHING_KEPT, Kept
from motewise.alarm.plan.search.planner import Planner
from motewise.alarm.plan.search.scenes import Scenes
from motewise.alarm.plan.search.trial import PlanTrial
from motewise.network.model import Network
from motewise.network.settings import RadioSettings

DEFAULT_SLOTS = 2


class ScoreSettings(Settings):
    """The conditions under which a plan is scored.

    >>> ScoreSettings.parse({"reach": 5, "radio.capture_db": 6}).radio.capture_db
    6.0
    """

    reach: float | None = Field(None, gt=0)
    """Metres (lambda); scaled to the layout's spacing by default."""
    slots: int | None = Field(None, ge=1, le=MAX_SLOTS)
    """The slots in which a first message counts; the plan's own by default."""
    packet_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a packet which would arrive is lost all the same."""
    effort: float = Field(1.0, ge=0.01, le=100)
    """Time spent on searching and sampling, as a multiple of the usual."""
    seed: int = Field(0, ge=0)
    """Seed of every random stream."""
    radio: RadioSettings = Field(default_factory=RadioSettings)


class PlanSettings(ScoreSettings):
    """What to plan for.

    >>> PlanSettings(target=0.999).slots
    2
    """

    channels: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    """Channels (M), each with a receiver: 1 by default, or 4 on the collision radio."""
    target: float | None = Field(None, gt=0, lt=1)
    """Find the fewest channels that deliver this share of detected alarms."""
    slots: int = Field(DEFAULT_SLOTS, ge=1, le=MAX_SLOTS)
    """The slots in which an alarm's first message should arrive."""
    ack: Ack = "own"
    """With the papers' `shared` ACK, a plan ends after its first slots."""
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

    def planner(self, scenes: Scenes, network: Network, kept: Kept = NOTHING_KEPT) -> Planner:
        """The search that these settings ask for."""
        channels = self.channels or network.radio.phy.usual_channels
        trial = PlanTrial(network, channels, self.slots, self.packet_loss, self.seed, self.effort)
        return Planner(scenes, trial, self.ack == "own", self.multi_channel, kept)
