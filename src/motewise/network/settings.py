"""Settings of the radio, shared by every command that sends alarms."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from motewise._runtime.settings import Settings, merged

if TYPE_CHECKING:
    from motewise.network.radios import base

RadioModel = Literal["collision", "802.15.4", "lorawan"]
PAPER_CHANNELS, MAX_DETECTION_MS = 4, 600_000
SLOT_MS = 10.0
"""The length of a TSCH slot."""
FIRST_CHANNEL, BANDS = 11, 16
"""802.15.4 numbers its 2.4 GHz channels from 11. Arrays count them from 0, as bands."""

_OF_SLOTS = {"receivers", "channel_numbers", "hopping", "jammed", "frame_bytes"}
_OF_802154 = _OF_SLOTS | {"capture_db", "capture_us"}
_OF_LORAWAN = {
    "region",
    "demodulators",
    "payload_bytes",
    "listen",
    "interference",
    "rx1_delay",
    "margin_db",
    "uplinks_per_hour",
}
_LORAWAN_DEFAULTS = {"power_dbm": 14, "sensitivity_dbm": -124.5, "fading_db": 3, "detection_ms": 10}
_ChannelNumbers = Annotated[
    tuple[Annotated[int, Field(ge=FIRST_CHANNEL, lt=FIRST_CHANNEL + BANDS)], ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, int) else value),
]


class RadioSettings(Settings):
    """The radio, and how signals travel.

    >>> RadioSettings(capture_db=6).with_default("collision").model
    '802.15.4'
    """

    model: RadioModel | None = None
    """`collision`, which is the papers' channel, `802.15.4` or `lorawan`."""
    receivers: int | None = Field(None, ge=1, le=BANDS)
    """Receivers in each gateway; one for each channel by default."""
    channel_numbers: _ChannelNumbers = ()
    """The real channels to use, 11 to 26; those clear of Wi-Fi by default."""
    hopping: bool = False
    """Move all channels on at each slot, over all 16, as TSCH does."""
    jammed: _ChannelNumbers = ()
    """Real channels on which nothing is received. No plan or scheme is told."""
    power_dbm: float = Field(0.0, ge=-200, le=400)
    """Transmit power, where links are not measured; 14 on LoRaWAN."""
    sensitivity_dbm: float = Field(-95.0, ge=-200, le=0)
    """The weakest frame that is received. On LoRaWAN it is that of SF7, -124.5 by default."""
    capture_db: float = Field(3.0, ge=-10, le=200)
    """A frame this much stronger than all others together survives them."""
    capture_us: float = Field(64.0, ge=0, le=10_000)
    """Without slots: how late the stronger frame may start."""
    fading_db: float = Field(2.0, ge=0, le=30)
    """Standard deviation from packet to packet; 3 on LoRaWAN."""
    shadowing_db: float = Field(7.0, ge=0, le=30)
    """Standard deviation from link to link."""
    path_loss_exponent: float | None = Field(None, ge=0, le=8)
    """3 by default, 3.5 on LoRaWAN, or 2 where walls are given."""
    frame_bytes: int | None = Field(None, ge=1, le=127)
    """The length of an alarm's frame: 20 by default, or 53 for `zigbee` and `thread`."""
    detection_ms: float = Field(0.0, ge=0, le=MAX_DETECTION_MS)
    """Devices notice an alarm at random times within this spread; 10 on LoRaWAN."""
    region: Literal["EU868", "US915"] = "EU868"
    """LoRaWAN: the region, which sets the rates, the channels and the limits on airtime."""
    demodulators: int = Field(8, ge=1, le=1024)
    """LoRaWAN: frames that a gateway receives at once; 8 on an SX1301, and 16 on an SX1302."""
    payload_bytes: int = Field(10, ge=1, le=242)
    """LoRaWAN: the application's part of an uplink."""
    listen: bool = False
    """LoRaWAN: whether a plan's devices listen before they send, as in TR013."""
    interference: Literal["goursaud", "croce"] = "goursaud"
    """LoRaWAN: whose table says how much stronger a frame must be to survive another."""
    margin_db: float = Field(10.0, ge=0, le=40)
    """LoRaWAN: the margin that a device's rate leaves its link; 15 on The Things Stack."""
    rx1_delay: int = Field(1, ge=1, le=15)
    """LoRaWAN: seconds from an uplink to its first receive window; 5 on The Things Stack."""
    uplinks_per_hour: float | None = Field(None, ge=0, le=3600)
    """LoRaWAN: each device's routine uplinks. By default those of the readings, or else none."""

    @model_validator(mode="before")
    @classmethod
    def _named_by_model(cls, value: Any) -> Any:
        value = {"model": value} if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            return value
        changed = (value[name] != cls.model_fields[name].default for name in _OF_LORAWAN & {*value})
        if not value.get("model") and any(changed):
            value = {**value, "model": "lorawan"}
        return {**_LORAWAN_DEFAULTS, **value} if value.get("model") == "lorawan" else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.channel_numbers)) < len(self.channel_numbers):
            raise ValueError("channel_numbers names a channel twice")
        of_others = self.model_dump(
            include=_OF_802154 if self.model == "lorawan" else _OF_LORAWAN, exclude_defaults=True
        )
        if of_others:
            raise ValueError(f"{min(of_others)} does not apply to the {self.model} radio")
        return self

    @property
    def phy(self) -> "base.Radio":
        """The radio that these settings describe."""
        from motewise.network.radios import collision, ieee802154, lorawan

        real = {"802.15.4": ieee802154.Ieee802154, "lorawan": lorawan.LoRaWAN}
        return real.get(str(self.model), collision.Collision)(self)

    @property
    def stated_channels(self) -> int:
        """How many channels the receivers or the channel numbers imply; 0 if neither is given."""
        return self.receivers or len(self.channel_numbers)

    @property
    def sensitivity_mw(self) -> float:
        """The weakest frame that is received; the papers' channel has no such limit."""
        return 10 ** (self.phy.sensitivity_dbm / 10)

    def with_default(self, model: RadioModel) -> Self:
        """These settings with a model: the one named, the one that they imply, or else `model`."""
        if self.model:
            return self
        implied = self.model_dump(exclude_defaults=True, exclude=_OF_SLOTS | {"detection_ms"})
        return self.replace(model="802.15.4" if implied and model == "collision" else model)


class EnergySettings(Settings):
    """Charges a slot in microcoulombs, by default those of the 6TiSCH simulator."""

    send_with_ack: NonNegativeFloat = 54.5
    """Sending a packet and listening for its ACK."""
    send: NonNegativeFloat = 49.5
    """Sending a pilot, or a packet's copy on a further channel."""
    receive_with_ack: NonNegativeFloat = 32.6
    """Receiving a poll."""
    receive: NonNegativeFloat = 22.6
    """Receiving the context, or an ACK for another device's packet."""
    idle_listen: NonNegativeFloat = 6.4
    """Listening and hearing nothing."""
    measure: NonNegativeFloat = 5.0
    """Taking one reading."""
    listen_every: PositiveFloat | None = None
    """Seconds between the slots in which a polled device listens; 1, or a shorter round."""
    parent_poll: PositiveFloat = 7.5
    """Seconds between the times that a sleeping Zigbee or Thread device polls its parent."""
    keep_alive: PositiveFloat = 60.0
    """The most seconds that a device in slots stays in step without contact."""
    sensor_microamps: NonNegativeFloat = 1.0
    """The sensor's steady draw, unless it has a column of this name."""
    self_discharge: float = Field(0.01, ge=0, le=1)
    """The share of a full battery lost each year."""
    sleep_microamps: PositiveFloat = 2.0
    """The current asleep."""
    battery_mah: PositiveFloat = 2400.0
    """The usable charge, unless the sensors have a column of this name."""
    alarms_per_day: NonNegativeFloat = 10.0
    """The real rate of alarms, which battery life assumes however many are simulated."""


RadioChoice = RadioModel | RadioSettings | Mapping[str, Any]
"""A radio as a keyword: its model's name, or its settings."""


def with_keywords(
    settings: Mapping[str, Any], radio: RadioChoice | None, **named: Any
) -> dict[str, Any]:
    """A function's further `settings`, under those of its keywords that are not None."""
    radio = radio.stated() if isinstance(radio, RadioSettings) else radio
    named["radio"] = {"model": radio} if isinstance(radio, str) else radio
    return merged(settings, {name: value for name, value in named.items() if value is not None})
