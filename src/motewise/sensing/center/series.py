"""One of a center's quantities: its engine, its limits and its alerts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, unknown
from motewise.sensing.alerts.rule import AlertState, probability_outside
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.silence.devices import Devices
from motewise.sensing.quantities import Quantity


@dataclass
class Series:
    """Its arrays have one entry a sensor. They are replaced, never written to, like an engine's."""

    quantity: Quantity
    engine: Engine
    heard: Bools
    """Which sensors have ever sent this quantity."""
    alert_low: Floats
    alert_high: Floats
    earlier: AlertState
    """The alerts as they stood before the open round."""
    is_true: bool = True
    """False if most of the history was logged on change, and has been filled in."""

    def state(self) -> dict[str, Any]:
        """What is saved."""
        return {
            "name": self.quantity.name,
            "unit": self.quantity.unit,
            "bounds": np.array([self.quantity.low, self.quantity.high]),
            "engine": self.engine,
            "heard": self.heard,
            "true_history": self.is_true,
            "limits": np.array([self.alert_low, self.alert_high]),
            "alerts": {"active": self.earlier.active, "calm_rounds": self.earlier.calm_rounds},
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Series":
        """The inverse of `state`. A file of version 1 has only the name, unit and engine."""
        count = len(state["engine"].readings)
        quantity = Quantity(state["name"], state["unit"], *map(float, state.get("bounds", ())))
        low, high = state.get("limits", np.outer([-np.inf, np.inf], np.ones(count)))
        alerts = AlertState(**state["alerts"]) if "alerts" in state else AlertState.none(count)
        heard = state.get("heard", np.ones(count, bool))
        return cls(
            quantity, state["engine"], heard, low, high, alerts, state.get("true_history", True)
        )

    def copy(self) -> "Series":
        return replace(self, engine=self.engine.copy())

    @property
    def has_limits(self) -> bool:
        return bool(self.alert_low.max() > -np.inf or self.alert_high.min() < np.inf)

    @property
    def devices(self) -> Devices:
        never = np.full(len(self.heard), np.inf)
        return self.engine.silence.devices if self.engine.silence else Devices(never, never)

    def set_devices(self, devices: Devices) -> None:
        """Have the sensors report in this way. Only a new kind of rule takes any learning."""
        engine, before = self.engine, self.engine.silence
        if before and (retuned := before.retuned(devices)):
            engine.set_silence(retuned)
        elif before or np.isfinite(devices[:2]).any():
            engine.set_devices(devices, self.is_true and not (before and engine.recent))

    def advance(self, time: float) -> None:
        if self.engine.time is not None and time > self.engine.time and self.has_limits:
            self.earlier = self.alerts()[1]
        self.engine.advance(time)

    def tell(self, sensors: Ints, values: Floats) -> None:
        self.engine.tell(sensors, values)
        self.heard = self.heard | np.isfinite(self.engine.received)

    def alerts(self) -> tuple[Floats, AlertState]:
        """The probability that each sensor is outside its limits, and the alerts that follow."""
        # Error codes are NaN here, so they raise no alert.
        known = self.engine.readings, self.alert_low, self.alert_high
        probability = probability_outside(self.engine.summary(), *known)
        return probability, self.earlier.after(probability, *known)


def pick(every: dict[str, Series], quantity: str | None) -> dict[str, Series]:
    """The series of one quantity, or all of them."""
    if quantity is None:
        return every
    if quantity not in every:
        raise InputError(unknown("quantity", str(quantity), every))
    return {quantity: every[quantity]}


def tabulate(
    every: dict[str, Series],
    quantity: str | None,
    make: Callable[[Series], pd.DataFrame],
    with_unit: bool = False,
) -> pd.DataFrame:
    """One quantity's frame, or every quantity's under its name."""
    picked = pick(every, quantity)
    if len(picked) == 1:
        (series,) = picked.values()
        frame = make(series)
        frame.attrs = {"quantity": series.quantity.name, "unit": series.quantity.unit}
        return frame
    frame = pd.concat({name: make(series) for name, series in picked.items()}, names=["quantity"])
    if with_unit:
        units = np.array([series.quantity.unit for series in picked.values()], object)
        frame["unit"] = units.repeat(len(frame) // len(units))
    return frame
