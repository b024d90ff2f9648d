"""Settings of the MAC and of the devices' batteries."""

from typing import Self

from pydantic import Field, model_validator

from motewise._runtime.settings import Settings
from motewise.network.settings import SLOT_MS


class MacSettings(Settings):
    """How alarms and polls share the air."""

    slot_ms: float = Field(SLOT_MS, gt=0)
    """The length of a slot, which holds one packet and its ACK."""
    poll_every: float | None = Field(None, gt=0)
    """Seconds between rounds on the air; the readings' step by default. A round takes one row."""
    alarms: int = Field(2000, ge=1, le=1_000_000)
    """Detected alarms to simulate, at random times."""
    deadline_ms: float = Field(250.0, gt=0, le=600_000)
    """An alarm with no message through by then is lost."""
    retries: bool = True
    """Whether devices without an ACK try again."""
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


class _Backoff(Settings):
    min_be: int
    max_be: int

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min_be > self.max_be:
            raise ValueError("min_be cannot be above max_be")
        return self


class CsmaSettings(_Backoff):
    """CSMA/CA as shipped."""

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
    """TSCH as shipped."""

    min_be: int = Field(1, ge=0, le=16)
    """macMinBE."""
    max_be: int = Field(7, ge=1, le=16)
    """macMaxBE."""
    retries: int | None = Field(None, ge=0, le=1000)
    """Unlimited by default."""


class EnergySettings(Settings):
    """Charges a slot in microcoulombs, by default those of the 6TiSCH simulator."""

    send_with_ack: float = Field(54.5, ge=0)
    """Sending a packet and listening for its ACK."""
    send: float = Field(49.5, ge=0)
    """Sending a pilot, or a packet's copy on a further channel."""
    receive_with_ack: float = Field(32.6, ge=0)
    """Receiving a poll."""
    receive: float = Field(22.6, ge=0)
    """Receiving the context, or an ACK for another device's packet."""
    idle_listen: float = Field(6.4, ge=0)
    """Listening and hearing nothing."""
    measure: float = Field(5.0, ge=0)
    """Taking one reading."""
    listen_every: float | None = Field(None, gt=0)
    """Seconds between the slots in which a polled device listens; 1, or a shorter round."""
    keep_alive: float = Field(60.0, gt=0)
    """The most seconds that a device in slots stays in step without contact."""
    sensor_microamps: float = Field(1.0, ge=0)
    """The sensor's steady draw, unless it has a column of this name."""
    self_discharge: float = Field(0.01, ge=0, le=1)
    """The share of a full battery lost each year."""
    sleep_microamps: float = Field(2.0, gt=0)
    """The current asleep."""
    battery_mah: float = Field(2400.0, gt=0)
    """The usable charge, unless the sensors have a column of this name."""
    alarms_per_day: float = Field(10.0, ge=0)
    """The real rate of alarms, which battery life assumes however many are simulated."""
