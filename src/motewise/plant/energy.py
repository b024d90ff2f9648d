"""Battery life from all that each device draws."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise.network.batteries import battery_years, idle_microamps
from motewise.plant.access.base import Access
from motewise.plant.reporting import Reporting
from motewise.readings.times import DAY

_USUAL_LISTENING = 1.0  # seconds apart


def batteries(access: Access, reporting: Reporting, charge_an_alarm: Array) -> pd.DataFrame:
    """Each device's `battery_years`, NaN on the mains, and its mean microamperes by cause.

    No life is longer than a cell's shelf life. Charges are in microcoulombs.
    """
    hardware, listens, (messages, _) = access.hardware, reporting.listens, reporting.under(access)
    energy, seconds = hardware.energy, reporting.rounds * reporting.seconds
    sensors = hardware.network.sensors
    period = energy.listen_every or min(_USUAL_LISTENING, reporting.seconds)
    if listens.any() and period > reporting.seconds:
        raise InputError(
            f"a device that listens every {period:g} s (energy.listen_every) cannot answer polls "
            f"every {reporting.seconds:g} s; listen more often, or let the devices report unasked"
        )
    if listens.any() and 1000 * period < hardware.mac.slot_ms:
        raise InputError(f"energy.listen_every is {period:g} s, which is shorter than a slot")

    sending = hardware.sending + access.scan_slots * energy.idle_listen
    charges = messages.tries * (
        energy.receive_with_ack * listens[messages.devices] + sending * messages.up
    )
    polls, sent = (
        np.bincount(messages.devices, one, len(sensors)) for one in (charges, messages.up)
    )
    # A device that decides for itself whether to report must measure in every round.
    measured = np.where(listens, sent, reporting.rounds)

    # Each reading's ACK keeps time, so only a device that sends fewer needs further contacts.
    keep_alives = np.maximum(1 / energy.keep_alive - sent / seconds, 0)
    drifts = access.keeps_time & ~(listens & (period <= energy.keep_alive))

    # A sleeper with a parent cannot be called. It asks for its messages, and more often if polled.
    listening = listens * energy.idle_listen / period
    if access.polls_parent:
        listening = hardware.sending / np.where(listens, period, energy.parent_poll)
    elif access.listens_each_cycle:
        listening = listening.clip(1000 * energy.idle_listen / access.cycle / hardware.mac.slot_ms)

    idle = idle_microamps(sensors, energy)
    table = idle.assign(
        sensor=idle["sensor"] + energy.measure * measured / seconds,
        listening=listening,
        keep_alive=hardware.sending * drifts * keep_alives,
        polls=polls / seconds,
        alarms=charge_an_alarm * energy.alarms_per_day / DAY,
    ).add_suffix("_microamps")
    years = battery_years(sensors, energy, table.sum(axis=1))
    table.insert(0, "battery_years", np.where(hardware.world.alive, years, np.nan))
    return table
