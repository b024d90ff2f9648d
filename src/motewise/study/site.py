"""The simulated LoRaWAN site that a study shows when it is given no input."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise.network.radios.lorawan import LoRaWAN
from motewise.network.settings import RadioSettings
from motewise.plant.built_in import built_in_building
from motewise.readings.record import Record
from motewise.streams import generator

_STRETCH, _HALL_PITCH = 4.0, 140.0
"""The built-in building's floors become halls this many times as long, and this far apart."""

_GATEWAY = -400.0, 130.0
_LOSS_AT_100_M, _EXPONENT, _SHADOWING_DB, _NOISE_DBM = 111.0, 3.0, 2.0, -117.0
_LOST, _LATEST_S = 0.02, 400


def simulated_site(seed: int) -> dict[str, Any]:
    """The `sensors`, `walls` and `gateways` of a food plant, and its server's log as `readings`.

    The cold store's cooling fails on the last day. One thermometer drifts, and another sends an
    error code. The only gateway is at the gate, so the farther devices need slow rates.
    """
    (building, readings, walls), rng = built_in_building(seed), generator(seed, "simulated site")
    sensors = building[["id", "zone", "alert_high_temperature"]].assign(
        model="netvox-r718a",
        x=_STRETCH * building["x"],
        y=_STRETCH * building["y"] + _HALL_PITCH * building["floor"].astype(int),
    )
    radio = RadioSettings(model="lorawan")
    metres = np.hypot(*(sensors[["x", "y"]].to_numpy() - _GATEWAY).T)
    loss = rng.normal(_LOSS_AT_100_M + 10 * _EXPONENT * np.log10(metres / 100), _SHADOWING_DB)
    signal = radio.power_dbm - loss

    values = readings["temperature"].to_numpy()
    counter, device = np.nonzero(rng.random((len(values), len(sensors))) > _LOST)
    # Each device has a clock of its own, so routine uplinks come in no bursts.
    delays = pd.to_timedelta(rng.permutation(np.linspace(0, _LATEST_S, len(sensors))).round(), "s")
    times, ids = readings.index[counter] + delays[device], sensors["id"].to_numpy()[device]
    faded = rng.normal(signal[device], radio.fading_db)
    uplinks = pd.DataFrame({"time": times, "id": ids, "frame_counter": counter}).assign(
        spreading_factor=LoRaWAN(radio).adr(signal)[device], bandwidth=125e3, frequency=np.nan,
        payload_bytes=radio.payload_bytes, region=radio.region, gateway="gatehouse",
        rssi=10 * np.log10(10 ** (faded / 10) + 10 ** (_NOISE_DBM / 10)), snr=faded - _NOISE_DBM,
    )  # fmt: skip
    record = Record.from_arrays(
        readings.index[counter],
        ids,
        values[counter, device],
        "temperature",
        units={"temperature": "°C"},
    )
    uplinks = uplinks.sort_values("time", ignore_index=True)
    record = replace(record, source="the simulated log", uplinks=uplinks)
    gateways = pd.DataFrame([("gatehouse", *_GATEWAY)], columns=["id", "x", "y"])
    walls = _STRETCH * walls.drop(columns="floor")
    return {"sensors": sensors, "walls": walls, "readings": record, "gateways": gateways}
