"""IEEE 802.15.4 at 2.4 GHz, the radio of Zigbee, Thread, TSCH and WirelessHART.

In slots, frames overlap wholly, and `receiver.receive` says who is heard. Without slots they
overlap in part, and the rules below do. A gateway then locks on to a frame's start and hears no
other until that ends, unless a stronger one starts soon enough. Times are in nanoseconds.
"""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import jitable
from motewise.network.radios.base import Radio
from motewise.network.receiver import Medium, survives
from motewise.network.settings import EnergySettings, RadioSettings

SYMBOL = 16_000
_BYTE, _HEADER_BYTES, BARE_FRAME_BYTES = 2 * SYMBOL, 6, 20
TURNAROUND, ACK = 12 * SYMBOL, (_HEADER_BYTES + 5) * _BYTE
UNNOTICED, LOST, RECEIVED = range(3)
_PREAMBLE = 5 * _BYTE
_PREAMBLE_GAIN = 2.25  # a preamble is found 3.5 dB below where its frame would survive
_BUSY_ABOVE_SENSITIVITY_DB = 10.0


class Ieee802154(Radio):
    """Real links, with capture, fading and a limit of sensitivity."""

    def __init__(self, settings: RadioSettings) -> None:
        super().__init__(settings)
        self.usual_channels = settings.stated_channels or 1
        self.may_hop = settings.hopping or not settings.channel_numbers
        self.least_slot_ms = (self.frame_ns(BARE_FRAME_BYTES) + TURNAROUND + ACK) / 1e6
        self.busy_dbm = settings.sensitivity_dbm + _BUSY_ABOVE_SENSITIVITY_DB
        """The weakest signal that a device takes for a busy channel."""

    def frame_ns(self, usual_bytes: int) -> int:
        """How long an alarm's frame is on the air. A length that the user states comes first."""
        return (_HEADER_BYTES + (self.settings.frame_bytes or usual_bytes)) * _BYTE

    def charge(self, energy: EnergySettings) -> float:
        return energy.send_with_ack


class Reception(NamedTuple):
    """A gateway's receiver, for frames that start at any time."""

    frame: int  # ns on the air
    ratio: float  # as in `Capture`
    sensitivity: float  # mW
    capture: int  # ns by which a stronger frame may start late


@jitable
def hear_frame(
    rule: Reception, begins: Ints, gains: Floats, gateway: int, frame: int, logged: int
) -> int:
    """What a free gateway makes of one of the `logged` frames: UNNOTICED, LOST or RECEIVED.

    `begins` (ring,) and `gains` (ring, gateways), in mW, hold the latest frames in a ring whose
    size is a power of 2. Frames are logged in order of their start and are equally long, and
    ACKs have no gain here.

    Fewer bits can bear a higher error rate. On the standard's curve for O-QPSK, a varying
    interference I does about the harm of a steady (mean of I^4)^(1/4) after the preamble.
    """
    ring = len(gains) - 1
    begin, power = begins[frame & ring], gains[frame & ring, gateway]
    ending, others = frame, 0.0
    while ending > 0 and begins[ending - 1 & ring] + rule.frame > begin:
        ending -= 1
        others += gains[ending & ring, gateway]
    if not survives(power, others / _PREAMBLE_GAIN, rule.ratio, rule.sensitivity):
        return UNNOTICED
    starting, since, harm = frame + 1, begin + _PREAMBLE, 0.0
    while ending <= frame:
        end = begins[ending & ring] + rule.frame
        start = begins[starting & ring] if starting < logged else end
        until = max(since, min(start, end))
        harm, since = harm + (others * others) ** 2 * (until - since), until
        if start < end:
            gain = gains[starting & ring, gateway]
            stronger = gain > power and survives(gain, power, rule.ratio, 0.0)
            if stronger and start - begin < rule.capture:
                return UNNOTICED
            others, starting = others + gain, starting + 1
        else:
            others, ending = others - gains[ending & ring, gateway], ending + 1
    if harm == 0:  # spares the roots
        return RECEIVED
    steady = math.sqrt(math.sqrt(harm / (rule.frame - _PREAMBLE)))
    return RECEIVED if survives(power, steady, rule.ratio, rule.sensitivity) else LOST


@jitable
def ask_receiver(
    medium: Medium, length: int, begins: Ints, gains: Floats, gateway: int, frame: int, logged: int
) -> int:
    """`hear_frame`, by a user's receiver, which is shown every frame that overlaps this one.

    It locks on to nothing, so only sending an ACK makes it deaf.
    """
    ring, count, place = len(gains) - 1, 0, 0
    for other in range(logged - 1, -1, -1):
        later = begins[other & ring] - begins[frame & ring]
        if later <= -length:
            break
        if later < length and gains[other & ring, gateway] > 0:
            medium.faded[count], medium.decoded[count] = gains[other & ring, gateway], False
            place, count = count if other == frame else place, count + 1
    medium.receiver.decode(medium.faded[:count], medium.decoded[:count])
    return RECEIVED if medium.decoded[place] else UNNOTICED
