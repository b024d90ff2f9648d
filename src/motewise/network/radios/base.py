"""What the planner, the simulations and the reports may ask of a radio."""

from typing import Literal, Protocol

from motewise._runtime.arrays import Array, Floats
from motewise.network.settings import EnergySettings


class Radio(Protocol):
    """A physical layer: its channels, its airtime, who is heard, and what sending costs.

    It is made from a `RadioSettings`, which gives it as `phy`. To add one, write a class with
    these members in a file of its own, and name it in `catalogue.RADIOS` and `RadioModel`.
    """

    # Channels.
    usual_channels: int
    """How many channels a network has, unless the user says."""
    multi_channel: bool
    """Whether a device may send on several channels at once."""
    may_hop: bool
    """Whether a design may leave the network's channels for any others of the band."""

    # Airtime.
    slotted: bool
    """Whether a plan counts in slots, and links differ by channel. LoRaWAN has neither."""
    frame_ns: int
    """How long an alarm's frame is on the air."""
    least_slot_ms: float
    """The shortest slot that holds a frame and its ACK."""
    ack: Literal["own", "shared"]
    """Whom an ACK answers, unless the user says: its frame's sender, or every device."""

    # Who is heard.
    has_range: bool
    """Whether it matters where devices and gateways stand."""
    exponent: float | None
    """The exponent of path loss, if that is known and need not be guessed from the building."""
    open_exponent: float
    """The usual exponent where no walls are given."""
    sensitivity_dbm: float
    """The weakest frame that a gateway receives."""
    busy_dbm: float
    """The weakest signal that a device takes for a busy channel."""
    capture_db: float
    """How much stronger than all others together a frame must be to survive them."""
    fading_db: float
    """The standard deviation of a link's strength from frame to frame."""
    shadowing_db: float
    """The standard deviation of a link's strength around what path loss gives."""

    def rssi(self, loss_db: Floats) -> Floats:
        """The mean dBm at which frames arrive over paths that lose so much beyond a metre."""

    # Charge.
    def charge(
        self,
        energy: EnergySettings,
        sends: Array | int,
        copies: Array | int = 0,
        checks: Array | int = 0,
    ) -> Floats:
        """Microcoulombs for frames that await an ACK, further copies, and channel assessments."""
