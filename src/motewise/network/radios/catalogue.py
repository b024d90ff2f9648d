"""Every radio, by the name that `--radio` takes."""

from collections.abc import Callable

from motewise.network.radios.base import Radio
from motewise.network.radios.collision import Collision
from motewise.network.radios.ieee802154 import Ieee802154
from motewise.network.radios.lorawan import LoRaWAN
from motewise.network.settings import RadioSettings

RADIOS: dict[str, Callable[[RadioSettings], Radio]] = {
    "collision": Collision,
    "802.15.4": Ieee802154,
    "lorawan": LoRaWAN,
}
