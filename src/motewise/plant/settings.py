"""Settings of the MAC and of the devices' batteries."""

from pydantic import Field

from motewise._runtime.settings import Settings


class MacSettings(Settings):
    """How alarms and polls share the air."""

    slot_ms: float = Field(10.0, gt=0)
    """The length of a slot, which holds one packet and its ACK."""
    poll_every: float | None = Field(None, gt=0)
    """Seconds between rounds on the air; the readings' step by default. A round takes one row."""
    alarms: int = Field(2000, ge=1, le=1_000_000)
    """Detected alarms to simulate, at random times."""
    deadline_ms: float = Field(250.0, gt=0, le=600_000)
    """An alarm that is not through by then is lost."""
    retries: bool = True
    """Whether devices without an ACK try again until the deadline."""
    retry_chance: float = Field(0.5, gt=0, le=1)
    """Chance that a device joins each retry, so that a collision does not simply repeat."""
    poll_tries: int = Field(3, ge=1, le=100)
    """Polls of one sensor in a round, before it counts as unanswered."""
    pilot_slots: int = Field(1, ge=1, le=100)
    """Slots that the pilots take."""
    broadcast_slots: int = Field(1, ge=1, le=100)
    """Slots that the broadcast of the context takes."""
    poll_slots: int = Field(1, ge=1, le=1000)
    """Without pilots: the slots left to polls after each group of slots reserved for alarms."""
    busy_threshold_db: float = Field(10.0, ge=0, le=400)
    """A scanning device takes a channel for busy at this energy above its noise."""
    ideal_sensing: bool = False
    """Every device notices every pilot in time."""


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
    listen_every: float = Field(1.0, gt=0)
    """Seconds between the slots in which a device listens for polls and keeps time."""
    sleep_microamps: float = Field(2.0, gt=0)
    """The current asleep."""
    battery_mah: float = Field(2400.0, gt=0)
    """The battery's usable charge."""
    alarms_per_day: float = Field(10.0, ge=0)
    """The real rate of alarms, which battery life assumes however many are simulated."""
