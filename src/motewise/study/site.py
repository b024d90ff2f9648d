"""The simulated LoRaWAN site that a study shows when it is given no input."""

from typing import Any

import numpy as np
import pandas as pd

from motewise.plant.built_in import built_in_building
from motewise.readings.quantities import describe
from motewise.readings.rounds import Rounds

_STRETCH = 4.0
"""The built-in building's two floors become two halls, each this many times as long."""
_HALL_PITCH = 140.0
_GATEWAY = {"id": ["gatehouse"], "x": [96.0], "y": [130.0]}


def simulated_site(seed: int) -> dict[str, Any]:
    """The `sensors`, `readings` and `gateways` of a food plant with 48 thermometers.

    Its cold store's cooling fails on the last day. One thermometer drifts, and another sends an
    error code. The only gateway is at the gate, so the farther devices need slow rates.
    """
    building, readings, _ = built_in_building(seed)
    sensors = building[["id", "zone", "alert_high_temperature"]].assign(
        x=np.round(_STRETCH * building["x"], 1),
        y=np.round(_STRETCH * building["y"] + _HALL_PITCH * building["floor"].astype(int), 1),
    )
    rounds = Rounds(readings["temperature"], describe("temperature", "°C"))
    return {"sensors": sensors, "readings": rounds, "gateways": pd.DataFrame(_GATEWAY)}
