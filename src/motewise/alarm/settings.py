"""Settings of an alarm simulation. Each scheme's own are in its file."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from motewise._runtime.errors import MAX_CHANNELS, MAX_DEVICES
from motewise._runtime.settings import Settings
from motewise.alarm.contract import Ack
from motewise.alarm.schemes.adaptive import AdaptiveSettings
from motewise.alarm.schemes.aloha import AlohaSettings
from motewise.alarm.schemes.arbitrated import ArbitratedSettings
from motewise.alarm.schemes.mab import MabSettings
from motewise.alarm.schemes.nnbb import NnbbSettings
from motewise.alarm.schemes.planned import PlannedSettings
from motewise.network.links import FIRST_METRE_DB
from motewise.network.settings import PAPER_CHANNELS, RadioModel, RadioSettings
from motewise.network.site import PAPER_DENSITY

MAX_UNPLANNED_SLOTS = 64


class FaultSettings(Settings):
    """What goes wrong. The paper has none of it."""

    ack_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a device misses an ACK."""
    dead: float = Field(0.0, ge=0, lt=1)
    """Share of the devices that never wake."""
    link_error_db: float = Field(0.0, ge=0, le=60)
    """Each pilot's link is this far above or below what schemes are told."""
    new_reach: float | None = Field(None, gt=0)
    """The reach after a change in mid-run, in metres."""
    change_at: int | None = Field(None, ge=0)
    """The alarm at which the reach or hazards change; half way by default."""


class AlarmSettings(Settings):
    """The network, its radio, and the length of the experiment.

    >>> AlarmSettings.parse({"faults.packet_loss": 0.1}).packet_loss
    0.1
    """

    devices: int = Field(60, ge=1, le=MAX_DEVICES)
    """Devices in the paper's disc (N), when no layout is given."""
    density: float = Field(PAPER_DENSITY, gt=0)
    """Devices a square metre in the paper's disc."""
    reach: float | None = Field(None, gt=0)
    """Metres (lambda): 3 in the disc, and scaled to the spacing of a layout, by default."""
    channels: int = Field(PAPER_CHANNELS, ge=1, le=MAX_CHANNELS)
    """Shared channels (M); 1 by default on 802.15.4."""
    slots: int = Field(1, ge=1, le=MAX_UNPLANNED_SLOTS)
    """Tries for each alarm."""
    ack: Ack | None = None
    """`own` or `shared`, for every scheme."""
    at_once: int = Field(1, ge=1, le=8)
    """Events that start together in each alarm."""
    packet_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a packet which survives the others is lost all the same."""
    snr_db: float | None = Field(None, ge=-100, le=400)
    """SNR at 1 m (rho): 60 in the disc; with a layout, 22 at the farthest device."""
    path_loss_exponent: float | None = Field(None, ge=0, le=8)
    """The paper's gamma; 3.8 on its channel by default."""
    least_distance: float = Field(0.1, ge=1e-3)
    """Metres; a device nearer the base station counts as this far."""
    fading_lasts: int = Field(1, ge=1, le=10**12)
    """Alarms for which the pilots' fading stays."""
    broadcast_db: float | None = Field(None, ge=-100, le=400)
    """The broadcast's power limit, above a device's power."""
    pilot_airtime: float = Field(2.0, ge=0)
    """Slots that the pilot and its broadcast take together."""
    alarms: int = Field(40_000, ge=1, le=10**12)
    """Detected alarms in a run."""
    scored_share: float = Field(0.2, gt=0, le=1)
    """The last part of a run, on which a scheme is scored."""
    runs: int = Field(8, ge=1, le=10_000)
    """Independent runs, each with its own disc unless a layout is given."""
    seed: int = Field(0, ge=0)
    """Seed of every random stream."""
    radio: RadioSettings = Field(default_factory=RadioSettings)
    faults: FaultSettings = Field(default_factory=FaultSettings)
    aloha: AlohaSettings = Field(default_factory=AlohaSettings)
    mab: MabSettings = Field(default_factory=MabSettings)
    nnbb: NnbbSettings = Field(default_factory=NnbbSettings)
    adaptive: AdaptiveSettings = Field(default_factory=AdaptiveSettings)
    planned: PlannedSettings = Field(default_factory=PlannedSettings)
    arbitrated: ArbitratedSettings = Field(default_factory=ArbitratedSettings)
    custom: dict[str, Any] = Field(default_factory=dict)
    """Anything that your own scheme wants, as `setup.options`."""

    @model_validator(mode="before")
    @classmethod
    def _packet_loss_among_faults(cls, values: Any) -> Any:
        faults = values.get("faults") if isinstance(values, Mapping) else None
        if not isinstance(faults, Mapping) or "packet_loss" not in faults:
            return values
        others = dict(faults)
        return {"packet_loss": others.pop("packet_loss"), **values, "faults": others}

    def on_radio(self, default: RadioModel) -> Self:
        """These settings with their radio settled, and the defaults that follow from it."""
        radio = self.radio.with_default(default)
        changes: dict[str, Any] = {"radio.model": radio.model}
        if radio.phy.usual_channels != self.channels and "channels" not in self.model_fields_set:
            changes["channels"] = radio.phy.usual_channels
        if radio.phy.has_range and self.snr_db is not None:
            changes["radio.power_dbm"] = self.snr_db + FIRST_METRE_DB + noise_dbm(radio)
        if radio.phy.has_range and self.path_loss_exponent is not None:
            changes["radio.path_loss_exponent"] = self.path_loss_exponent
        return self.replace(**changes)

    @property
    def change_at(self) -> int:
        """The number of the first alarm after the change."""
        return self.alarms // 2 if self.faults.change_at is None else self.faults.change_at


def noise_dbm(radio: RadioSettings) -> float:
    """The noise over which the weakest frame is just captured."""
    return radio.sensitivity_dbm - radio.capture_db
