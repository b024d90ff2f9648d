"""Battery life from all that each device draws."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise.plant.access.base import Access
from motewise.plant.reporting import Reporting
from motewise.plant.settings import EnergySettings
from motewise.sensing.times import DAY

_HOURS_A_YEAR = 365.25 * 24
_USUAL_LISTENING = 1.0  # seconds apart


def listening_period(energy: EnergySettings, round_seconds: float, slot_ms: float) -> float:
    """The seconds between a polled device's listening slots, if that can answer each round."""
    period = energy.listen_every or min(_USUAL_LISTENING, round_seconds)
    if period > round_seconds:
        raise InputError(
            f"a device that listens every {period:g} s (energy.listen_every) cannot answer polls "
            f"every {round_seconds:g} s; listen more often, or let the devices report unasked"
        )
    if 1000 * period < slot_ms:
        raise InputError(f"energy.listen_every is {period:g} s, which is shorter than a slot")
    return period


def mean_currents(
    access: Access,
    reporting: Reporting,
    sensors: pd.DataFrame,
    round_seconds: float,
    charge_an_alarm: Floats,
) -> dict[str, Floats]:
    """Each device's mean current in microamperes, by cause. Charges are in microcoulombs."""
    energy, messages, listens = access.hardware.energy, reporting.messages, reporting.listens
    seconds, period = reporting.rounds * round_seconds, np.inf
    if listens.any():
        period = listening_period(energy, round_seconds, access.hardware.mac.slot_ms)
    sending = energy.send_with_ack + access.scan_slots * energy.idle_listen
    polls = energy.receive_with_ack * reporting.count(messages.tries * messages.asked)
    polls += sending * reporting.count(messages.tries * messages.up)
    # A device that decides for itself whether to report must measure in every round.
    measured = np.where(listens, reporting.count(messages.up), reporting.rounds)
    drifts = access.keeps_time & ~(listens & (period <= energy.keep_alive))
    contacts = drifts * _keep_alives(reporting, round_seconds / energy.keep_alive)
    steady = _own(sensors, "sensor_microamps", energy.sensor_microamps)
    capacity = _own(sensors, "battery_mah", energy.battery_mah)
    return {
        "sleep": np.full(len(listens), energy.sleep_microamps),
        "sensor": steady + energy.measure * measured / seconds,
        "self_discharge": 1000 * capacity * energy.self_discharge / _HOURS_A_YEAR,
        "listening": listens * energy.idle_listen / period,
        "keep_alive": energy.send_with_ack * contacts / seconds,
        "polls": polls / seconds,
        "alarms": charge_an_alarm * energy.alarms_per_day / DAY,
    }


def battery_years(
    energy: EnergySettings, sensors: pd.DataFrame, currents: dict[str, Floats]
) -> Floats:
    """How long each battery lasts at these currents; NaN for a device on the mains."""
    capacity = _own(sensors, "battery_mah", energy.battery_mah)
    years = 1000 * capacity / np.sum(list(currents.values()), axis=0) / _HOURS_A_YEAR
    return np.where(_own(sensors, "mains", 0.0), np.nan, years)


def _keep_alives(reporting: Reporting, periods_a_round: float) -> Floats:
    """(devices,): the frames that only keep time. Each reading's ACK does that too."""
    devices, messages = len(reporting.listens), reporting.messages
    span = reporting.rounds + 1
    ends = np.arange(devices)[:, None] * span + [0, reporting.rounds]
    contacts = np.union1d((messages.devices * span + messages.rounds)[messages.up], ends)
    device, same = contacts[1:] // span, np.diff(contacts // span) == 0
    between = np.ceil(np.diff(contacts) * periods_a_round - 1e-9) - 1
    return np.bincount(device, between * same, devices).astype(float)


def _own(sensors: pd.DataFrame, column: str, usual: float) -> Floats:
    """A column of the sensors, with the setting wherever that says nothing."""
    return sensors.reindex(columns=[column])[column].to_numpy(float, na_value=usual)
