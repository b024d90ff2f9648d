"""How long a battery lasts, and what sending less gains on LoRaWAN."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Floats
from motewise.network.radios.lorawan import airtime_ms, uplink_charge
from motewise.network.settings import EnergySettings

SHELF_YEARS = 10.0
"""Makers promise no more of a lithium cell, however little is drawn. No longer life is quoted."""

_HOURS_A_YEAR, _SECONDS_A_DAY = 365.25 * 24, 86_400


def own(sensors: pd.DataFrame, energy: EnergySettings, column: str) -> Floats:
    """A column of the sensors, with the setting of that name wherever it says nothing."""
    return sensors.reindex(columns=[column])[column].to_numpy(
        float, na_value=getattr(energy, column, 0)
    )


def idle_microamps(sensors: pd.DataFrame, energy: EnergySettings) -> pd.DataFrame:
    """What each device draws even if it never sends: `sleep`, `sensor` and `self_discharge`."""
    currents = {
        "sleep": energy.sleep_microamps,
        "sensor": own(sensors, energy, "sensor_microamps"),
        "self_discharge": _microamp_years(sensors, energy) * energy.self_discharge,
    }
    return pd.DataFrame(currents, sensors.index)


def battery_years(sensors: pd.DataFrame, energy: EnergySettings, microamps: ArrayLike) -> Floats:
    """Each device's life at this mean current, up to `SHELF_YEARS`. It is NaN on the mains."""
    years = np.minimum(_microamp_years(sensors, energy) / np.asarray(microamps), SHELF_YEARS)
    return np.where(own(sensors, energy, "mains") == 0, years, np.nan)


def lorawan_costs(
    sensors: pd.DataFrame,
    messages_per_day: ArrayLike,
    spreading_factor: ArrayLike,
    payload_bytes: ArrayLike,
    region: str,
    energy: EnergySettings,
) -> pd.DataFrame:
    """Each device's `battery_years`, and its `airtime_s` a day.

    The sensors' columns `battery_mah`, `sensor_microamps` and `mains` count where they are given.
    """
    messages = np.asarray(messages_per_day, float)
    sending = messages * uplink_charge(spreading_factor, payload_bytes, region) / _SECONDS_A_DAY
    microamps = idle_microamps(sensors, energy).sum(axis=1) + sending
    costs = {
        "battery_years": battery_years(sensors, energy, microamps),
        "airtime_s": messages * airtime_ms(spreading_factor, payload_bytes) / 1000,
    }
    return pd.DataFrame(costs, sensors.index)


def _microamp_years(sensors: pd.DataFrame, energy: EnergySettings) -> Floats:
    return 1000 * own(sensors, energy, "battery_mah") / _HOURS_A_YEAR
