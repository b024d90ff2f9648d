"""Settings of an alarm simulation. Each scheme's own are in its file."""

from typing import Any

from pydantic import Field

from motewise._runtime.limits import MAX_CHANNELS, MAX_DEVICES, MAX_SLOTS
from motewise._runtime.settings import Settings
from motewise.alarm.schemes.adaptive import AdaptiveSettings
from motewise.alarm.schemes.aloha import AlohaSettings
from motewise.alarm.schemes.arbitrated import ArbitratedSettings
from motewise.alarm.schemes.mab import MabSettings
from motewise.alarm.schemes.nnbb import NnbbSettings
from motewise.alarm.schemes.planned import PlannedSettings
from motewise.network.site import PAPER_DENSITY


class FaultSettings(Settings):
    """What goes wrong. The paper has none of it."""

    packet_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a packet alone on its channel is lost all the same."""
    ack_loss: float = Field(0.0, ge=0, lt=1)
    """Chance that a device misses an ACK."""
    dead: float = Field(0.0, ge=0, lt=1)
    """Share of the devices that never wake."""
    new_reach: float | None = Field(None, gt=0)
    """The reach after a change in mid-run, in metres."""
    change_at: int | None = Field(None, ge=0)
    """The alarm at which the reach or hazards change; half way by default."""


class AlarmSettings(Settings):
    """The network, its radio, and the length of the experiment."""

    devices: int = Field(60, ge=1, le=MAX_DEVICES)
    """Devices in the paper's disc (N), when no layout is given."""
    density: float = Field(PAPER_DENSITY, gt=0)
    """Devices a square metre in the paper's disc."""
    reach: float | None = Field(None, gt=0)
    """Metres (lambda): 3 in the disc, and scaled to the spacing of a layout, by default."""
    channels: int = Field(4, ge=1, le=MAX_CHANNELS)
    """Shared channels (M)."""
    slots: int = Field(1, ge=1, le=MAX_SLOTS)
    """Tries for each alarm."""
    snr_db: float | None = Field(None, ge=-100, le=400)
    """SNR at 1 m (rho): 60 in the disc; with a layout, 22 at the farthest device."""
    path_loss_exponent: float = Field(3.8, ge=0, le=8)
    """The paper's gamma."""
    least_distance: float = Field(0.1, ge=1e-3)
    """Metres; a device nearer the base station counts as this far."""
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
    faults: FaultSettings = Field(default_factory=FaultSettings)
    aloha: AlohaSettings = Field(default_factory=AlohaSettings)
    mab: MabSettings = Field(default_factory=MabSettings)
    nnbb: NnbbSettings = Field(default_factory=NnbbSettings)
    adaptive: AdaptiveSettings = Field(default_factory=AdaptiveSettings)
    planned: PlannedSettings = Field(default_factory=PlannedSettings)
    arbitrated: ArbitratedSettings = Field(default_factory=ArbitratedSettings)
    custom: dict[str, Any] = Field(default_factory=dict)
    """Anything that your own scheme wants, as `setup.options`."""

    @property
    def change_at(self) -> int:
        """The number of the first alarm after the change."""
        return self.alarms // 2 if self.faults.change_at is None else self.faults.change_at
