"""One of a center's quantities: its engine, its limits and its alerts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError, unknown
from motewise.readings.quantities import Quantity
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.limits.rule import AlertState, probability_outside

_ESTIMATE = pd.Index(["mean", "low", "high"])


@dataclass
class Series:
    """Its arrays are replaced, never written to, like an engine's."""

    quantity: Quantity
    engine: Engine
    limits: Floats
    """(2, n): each sensor's low and high limit; infinite where it has none."""
    earlier: AlertState
    """The alerts as they stood before the open round."""
    is_true: bool
    """False if most of the history was logged on change, and has been filled in."""

    def copy(self) -> "Series":
        return replace(self, engine=self.engine.copy())

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @property
    def heard(self) -> Bools:
        """Which sensors have ever sent this quantity."""
        engine = self.engine
        return (engine.repeats.length > 0) | engine.ledger.coded | np.isfinite(engine.received)

    @property
    def devices(self) -> Devices:
        never = np.full(len(self.engine.received), np.inf)
        return rule.devices if (rule := self.engine.send_on_delta) else Devices(never, never)

    def advance(self, time: float) -> None:
        if self.engine.time is not None and time > self.engine.time and self.has_limits:
            self.earlier = self.alerts()[1]
        self.engine.advance(time)

    def alerts(self) -> tuple[Floats, AlertState]:
        """The probability that each sensor is outside its limits, and the alerts that follow."""
        # Error codes are NaN here, so they raise no alert.
        known = self.engine.readings, self.limits[0], self.limits[1]
        probability = probability_outside(self.engine.summary(), *known)
        return probability, self.earlier.after(probability, *known)

    def engine_at(self, time: float | None) -> Engine:
        """The engine, or a copy that forecasts a later `time`."""
        if time is None:
            return self.engine
        engine = self.engine.copy()
        engine.advance(time, is_real=False)
        return engine


def pick(every: dict[str, Series], quantity: str | None) -> dict[str, Series]:
    """The series of one quantity, or all of them."""
    if quantity is None:
        return every
    if quantity not in every:
        raise InputError(unknown("quantity", str(quantity), every))
    return {quantity: every[quantity]}


def tabulate(
    every: dict[str, Series], make: Callable[[Series], pd.DataFrame], with_unit: bool = False
) -> pd.DataFrame:
    """One quantity's frame, or every quantity's under its name."""
    if len(every) == 1:
        return make(*every.values())
    frame = pd.concat({name: make(series) for name, series in every.items()}, names=["quantity"])
    if with_unit:
        units = np.array([series.quantity.unit for series in every.values()], object)
        frame["unit"] = units.repeat(len(frame) // len(units))
    return frame


def estimates(summary: Floats, index: "pd.Index[Any]") -> pd.DataFrame:
    """The frame of a mean, low and high (3, n). `pd.DataFrame` would take a tenth of a round."""
    blocks = [(summary, np.arange(3))]
    return cast(pd.DataFrame, create_dataframe_from_blocks(blocks, index.view(), _ESTIMATE.view()))
