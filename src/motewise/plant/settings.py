"""Settings of the MAC and of the devices' batteries."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from motewise._runtime.settings import Seconds, Settings, merged
from motewise.alarm.settings import AlarmSettings
from motewise.network.settings import SLOT_MS, EnergySettings
from motewise.sensing.replay.recording import RecordingSettings

_GIVE_UP_MS = 30_000.0


class MacSettings(Settings):
    """How alarms and polls share the air."""

    slot_ms: PositiveFloat = SLOT_MS
    """The length of a slot, which holds one packet and its ACK."""
    poll_every: PositiveFloat | None = None
    """Seconds between rounds on the air; the readings' step by default. A round takes one row."""
    alarms: int = Field(2000, ge=1, le=1_000_000)
    """Detected alarms to simulate, at random times."""
    deadline_ms: float = Field(250.0, gt=0, le=600_000)
    """An alarm with no message through by then is lost. `deadline` overrides it."""
    retries: bool = True
    """Whether devices without an ACK try again."""
    application_retries: bool = True
    """Whether a rival's application sends again when its stack gives up, as a plan's does."""
    retry_chance: float = Field(0.5, gt=0, le=1)
    """Chance that a device joins each retry of `aloha` or a paper's scheme."""
    poll_tries: int = Field(3, ge=1, le=100)
    """Polls of one sensor in a round, before it counts as unanswered."""
    pilot_slots: int = Field(1, ge=1, le=100)
    """Slots that the pilots take."""
    broadcast_slots: int = Field(1, ge=1, le=100)
    """Slots that the broadcast of the context takes."""
    poll_slots: int | None = Field(None, ge=1, le=1000)
    """If set, slots are reserved for alarms, with so many left to polls after each group."""
    busy_threshold_db: float = Field(10.0, ge=0, le=400)
    """A scanning device takes a channel for busy at this energy above its noise."""
    ideal_sensing: bool = False
    """Every device notices every pilot in time."""

    @property
    def resends(self) -> bool:
        return self.retries and self.application_retries

    @property
    def patience_ms(self) -> float:
        """For how long a device without its ACK goes on trying."""
        return max(_GIVE_UP_MS, self.deadline_ms)


class _Backoff(Settings):
    min_be: int
    max_be: int

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min_be > self.max_be:
            raise ValueError("min_be cannot be above max_be")
        return self


class CsmaSettings(_Backoff):
    """The bare standard's CSMA/CA."""

    min_be: int = Field(3, ge=0, le=8)
    """macMinBE."""
    max_be: int = Field(5, ge=3, le=8)
    """macMaxBE."""
    backoffs: int = Field(4, ge=0, le=5)
    """macMaxCSMABackoffs."""
    retries: int = Field(3, ge=0, le=7)
    """macMaxFrameRetries."""
    busy_dbm: float | None = Field(None, ge=-200, le=0)
    """The CCA threshold; 10 dB above the sensitivity by default."""


class TschSettings(_Backoff):
    """TSCH as Contiki-NG ships it."""

    min_be: int = Field(1, ge=0, le=16)
    """macMinBE."""
    max_be: int = Field(5, ge=1, le=16)
    """macMaxBE."""
    retries: int | None = Field(7, ge=0, le=1000)
    """macMaxFrameRetries."""
    slotframe: int = Field(7, ge=1, le=1000)
    """Slots from one shared cell to the next. At 1, every receiver has a cell in every slot."""


class PlantSettings(RecordingSettings):
    """One network with both its jobs.

    A setting of `alarm` may also go by the name that it has in `alarm compare`.

    >>> PlantSettings.parse({"radio.capture_db": 6}).alarm.radio.capture_db
    6.0
    """

    alarm: AlarmSettings = Field(default_factory=AlarmSettings)
    deadline: Seconds | None = Field(None, gt=0, le=600)
    """How soon a message must arrive, as in "2s"; 250 ms by default, or 2 s on LoRaWAN."""
    mac: MacSettings = Field(default_factory=MacSettings)
    csma: CsmaSettings = Field(default_factory=CsmaSettings)
    tsch: TschSettings = Field(default_factory=TschSettings)
    energy: EnergySettings = Field(default_factory=EnergySettings)

    @model_validator(mode="before")
    @classmethod
    def _alarm_settings_by_their_own_names(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        bare = AlarmSettings.model_fields.keys() - cls.model_fields.keys()
        given = dict(values)
        moved = {
            f"{'mac' if name == 'alarms' else 'alarm'}.{name}": given.pop(name)
            for name in values
            if name in bare
        }
        return merged(given, moved)
