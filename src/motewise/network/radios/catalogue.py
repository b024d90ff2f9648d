"""Every radio, by the name that `--radio` takes."""

from motewise.network.radios.base import Radio
from motewise.network.radios.collision import Collision
from motewise.network.radios.ieee802154 import Ieee802154
from motewise.network.radios.lorawan import LoRaWAN

RADIOS: dict[str, type[Radio]] = {
    "collision": Collision,
    "802.15.4": Ieee802154,
    "lorawan": LoRaWAN,
}
