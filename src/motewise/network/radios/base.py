"""What the planner, the simulations and the reports may ask of a radio."""

from abc import ABC, abstractmethod
from typing import Literal

from motewise._runtime.arrays import Floats
from motewise.network.links import FIRST_METRE_DB
from motewise.network.settings import EnergySettings, RadioSettings


class Radio(ABC):
    """A physical layer: its channels, its airtime, who is heard, and what sending costs.

    It is made from a `RadioSettings`, which gives it as `phy`. To add one, write a subclass in a
    file of its own, and name it in `RadioSettings.phy` and `RadioModel`.
    """

    # Channels.
    usual_channels: int
    """How many channels a network has, unless the user says."""
    multi_channel = False
    """Whether a device may send on several channels at once."""
    may_hop = False
    """Whether a design may leave the network's channels for any others of the band."""

    # Airtime.
    slotted = True
    """Whether a plan counts in slots, and links differ by channel. LoRaWAN has neither."""
    least_slot_ms = 0.0
    """The shortest slot that holds a frame and its ACK."""
    ack: Literal["own", "shared"] = "own"
    """Whom an ACK answers, unless the user says: its frame's sender, or every device."""

    # Who is heard.
    has_range = True
    """Whether it matters where devices and gateways stand."""
    open_exponent = 3.0
    """The usual exponent of path loss where no walls are given."""

    def __init__(self, settings: RadioSettings) -> None:
        self.settings = settings
        self.exponent = settings.path_loss_exponent
        """That of path loss, if it is known and need not be guessed from the building."""
        self.sensitivity_dbm = settings.sensitivity_dbm
        """The weakest frame that a gateway receives."""
        self.capture_db = settings.capture_db
        """How much stronger than all others together a frame must be to survive them."""
        self.fading_db, self.shadowing_db = settings.fading_db, settings.shadowing_db

    def rssi(self, loss_db: Floats) -> Floats:
        """The mean dBm at which frames arrive over paths that lose so much beyond a metre.

        At 868 MHz, free space loses 9 dB less than at 2.4 GHz, and small antennas give that back.
        """
        return self.settings.power_dbm - FIRST_METRE_DB - loss_db

    # Charge.
    @abstractmethod
    def charge(self, energy: EnergySettings) -> float:
        """Microcoulombs to send one frame and listen for its answer."""
