"""Battery life from the charge that each device spent."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.plant.settings import EnergySettings

_DAY = 86_400.0
_HOURS_A_YEAR = 365.25 * 24


def mean_currents(
    energy: EnergySettings, poll_charge: Floats, seconds: float, charge_an_alarm: Floats
) -> dict[str, Floats]:
    """Each device's mean current in microamperes, by cause. Charges are in microcoulombs."""
    return {
        "sleep": np.full_like(poll_charge, energy.sleep_microamps),
        "listening": np.full_like(poll_charge, energy.idle_listen / energy.listen_every),
        "polls": poll_charge / seconds,
        "alarms": charge_an_alarm * energy.alarms_per_day / _DAY,
    }


def battery_years(energy: EnergySettings, microamps: Floats) -> Floats:
    """How long a battery lasts at these currents, without self-discharge."""
    return 1000 * energy.battery_mah / microamps / _HOURS_A_YEAR
