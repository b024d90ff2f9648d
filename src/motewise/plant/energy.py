"""Battery life from all that each device draws."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError
from motewise.plant.access.base import Access
from motewise.plant.reporting import Reporting
from motewise.readings.times import DAY

_HOURS_A_YEAR = 365.25 * 24
_USUAL_LISTENING = 1.0  # seconds apart


def batteries(
    access: Access, reporting: Reporting, sensors: pd.DataFrame, charge_an_alarm: Array
) -> pd.DataFrame:
    """Each device's `battery_years`, NaN on the mains, and its mean microamperes by cause.

    Charges are in microcoulombs.
    """
    hardware, listens, (messages, _) = access.hardware, reporting.listens, reporting.under(access)
    energy, seconds = hardware.energy, reporting.rounds * reporting.seconds
    period = energy.listen_every or min(_USUAL_LISTENING, reporting.seconds)
    if listens.any() and period > reporting.seconds:
        raise InputError(
            f"a device that listens every {period:g} s (energy.listen_every) cannot answer polls "
            f"every {reporting.seconds:g} s; listen more often, or let the devices report unasked"
        )
    if listens.any() and 1000 * period < hardware.mac.slot_ms:
        raise InputError(f"energy.listen_every is {period:g} s, which is shorter than a slot")

    def total(weights: Array) -> Array:
        return np.bincount(messages.devices, weights, hardware.devices)

    def own(column: str) -> Floats:
        """A column of the sensors, with the setting of that name wherever it says nothing."""
        return sensors.reindex(columns=[column])[column].to_numpy(
            float, na_value=getattr(energy, column, 0)
        )

    sending = hardware.phy.charge(energy, 1) + access.scan_slots * energy.idle_listen
    polls = total(
        messages.tries * (energy.receive_with_ack * messages.asked + sending * messages.up)
    )
    # A device that decides for itself whether to report must measure in every round.
    measured = np.where(listens, total(messages.up), reporting.rounds)

    # Each reading's ACK keeps time, so only the longer gaps between a device's readings need more.
    span = reporting.rounds + 1
    ends = np.arange(hardware.devices)[:, None] * span + [0, reporting.rounds]
    contacts = np.union1d((messages.devices * span + messages.rounds)[messages.up], ends)
    between = np.ceil(np.diff(contacts) * reporting.seconds / energy.keep_alive - 1e-9) - 1
    keep_alives = np.bincount(contacts[1:] // span, between * (np.diff(contacts // span) == 0))
    drifts = access.keeps_time & ~(listens & (period <= energy.keep_alive))

    microamp_years = 1000 * own("battery_mah") / _HOURS_A_YEAR
    currents = {
        "sleep": energy.sleep_microamps,
        "sensor": own("sensor_microamps") + energy.measure * measured / seconds,
        "self_discharge": microamp_years * energy.self_discharge,
        "listening": listens * energy.idle_listen / period,
        "keep_alive": hardware.phy.charge(energy, drifts * keep_alives) / seconds,
        "polls": polls / seconds,
        "alarms": charge_an_alarm * energy.alarms_per_day / DAY,
    }
    table = pd.DataFrame(currents, sensors.index).add_suffix("_microamps")
    on_battery = hardware.world.alive & (own("mains") == 0)
    table.insert(0, "battery_years", (microamp_years / table.sum(axis=1)).where(on_battery))
    return table
