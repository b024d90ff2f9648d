"""What to plan for, and the conditions under which a plan is scored."""

from typing import Self

from pydantic import Field, model_validator

from motewise._runtime.errors import MAX_CHANNELS, MAX_SLOTS
from motewise._runtime.settings import Seconds, Settings
from motewise.alarm.contract import Ack
from motewise.alarm.lorawan.air import DEADLINE_S
from motewise.network.settings import RadioSettings

DEFAULT_SLOTS, AIRTIME = 2, 1.15
_OF_SLOTS, _OF_LORAWAN = (
    {"slots", "target", "ack", "multi_channel"},
    {"deadline", "copies", "airtime"},
)


class ScoreSettings(Settings):
    """The conditions under which a plan is scored.

    >>> ScoreSettings.parse({"reach": 5, "radio.capture_db": 6}).radio.capture_db
    6.0
    """

    reach: float | None = Field(None, gt=0)
    """Metres (lambda); scaled to the layout's spacing by default."""
    slots: int | None = Field(None, ge=1, le=MAX_SLOTS)
    """The slots in which a first message counts; the plan's own by default."""
    deadline: Seconds = Field(DEADLINE_S, gt=0, le=3600)
    """LoRaWAN: seconds from a device's detection by which its message should arrive."""
    packet_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a packet which would arrive is lost all the same."""
    effort: float = Field(1.0, ge=0.01, le=100)
    """Time spent on searching and sampling, as a multiple of the usual."""
    seed: int = Field(0, ge=0)
    """Seed of every random stream."""
    radio: RadioSettings = Field(default_factory=RadioSettings)

    @model_validator(mode="after")
    def _of_this_radio(self) -> Self:
        is_lorawan = self.radio.model == "lorawan"
        others = self.model_dump(
            include=_OF_SLOTS if is_lorawan else _OF_LORAWAN, exclude_defaults=True
        )
        if others:
            how = "does not apply" if is_lorawan else "applies only"
            raise ValueError(f"{min(others)} {how} to the lorawan radio")
        return self


class PlanSettings(ScoreSettings):
    """What to plan for.

    >>> PlanSettings(target=0.999).slots
    2
    """

    channels: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    """Channels (M), each with a receiver: 1 by default, 4 with `collision`, 8 with `lorawan`."""
    target: float | None = Field(None, gt=0, lt=1)
    """Find the fewest channels that deliver this share of detected alarms."""
    slots: int = Field(DEFAULT_SLOTS, ge=1, le=MAX_SLOTS)
    """The slots in which an alarm's first message should arrive."""
    ack: Ack = "own"
    """With the papers' `shared` ACK, a plan ends after its first slots."""
    multi_channel: bool = False
    """Let a device send on several channels at once, as in the paper."""
    airtime: float = Field(AIRTIME, ge=1, le=10)
    """LoRaWAN: the airtime allowed by the deadline, as a multiple of one frame at ADR's rate."""
    copies: int = Field(1, ge=0, le=8)
    """LoRaWAN: how often each device sends again after the deadline, in a turn of its own."""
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
