"""The papers' channel: every device is in range, and a frame is heard just when it is alone."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.network.radios.ieee802154 import Ieee802154
from motewise.network.settings import PAPER_CHANNELS, RadioSettings


class Collision(Ieee802154):
    """The papers give no airtime or charge, so those of 802.15.4 stand in for them."""

    ack, multi_channel, has_range = "shared", True, False

    def __init__(self, settings: RadioSettings) -> None:
        super().__init__(settings)
        self.usual_channels = settings.stated_channels or PAPER_CHANNELS
        self.may_hop = settings.hopping
        self.least_slot_ms = self.exponent = self.fading_db = self.shadowing_db = 0.0
        # Every frame arrives at 0 dBm, so any one of them makes a channel busy.
        self.sensitivity_dbm, self.capture_db, self.busy_dbm = -np.inf, np.inf, -3.0

    def rssi(self, loss_db: Floats) -> Floats:
        return np.zeros_like(loss_db)
