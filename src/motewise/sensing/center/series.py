"""A center's quantities, each with its engine, limits and alerts; and the polls for them all."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, unknown
from motewise.readings.quantities import Quantity
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.polls.asking import ask
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.limits.rule import AlertState, probability_outside

_MISSED_ALERT = 20.0
"""A missed alert weighs as much as this many sensors' usual squared errors."""

_LATE_ENDING = 0.05
"""An alert that ends late weighs this share of a missed one."""

_URGENT = 0.3
"""A sensor this likely to be outside its limits, with no alert, is polled before others."""

_QUIETEST = 0.01
"""The least variance that a sensor is weighed by, as a share of the usual one."""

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

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.limits).any())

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


def measuring(series: Collection[Series]) -> Bools:
    """(quantities, n): who measures what. Until it is heard, a sensor may measure anything."""
    heard = np.array([one.engine.ever_heard() for one in series])
    if len(heard) == 1:
        return heard | True
    return np.asarray(heard | ~heard.any(axis=0) | ~heard.any(axis=1, keepdims=True))


def choose_polls(
    series: Sequence[Series], count: int, available: Bools, costs: Floats,
    errors: Mapping[int, float],
) -> Ints:  # fmt: skip
    """Up to `count` polls, of which at most half are urgent."""
    measures, engines = measuring(series), [one.engine for one in series]
    importance, pressing, urgent = measures.astype(float), [], []
    for q, one in enumerate(series):
        if one.has_limits:
            (risk, variance), ledger = _risk(one), one.engine.ledger
            importance[q] *= 1 + _MISSED_ALERT * risk / np.maximum(variance, _QUIETEST)
            pressing.append(risk * (measures[q] & available & ~ledger.sent) * 0.5**ledger.misses)
    if pressing:
        risks = np.fmax.reduce(pressing)
        rows = np.flatnonzero(risks > _URGENT)
        most = (count + engines[0].rounds % 2) // 2  # an odd poll goes to each purpose in turn
        urgent = sorted(rows[np.argsort(-(risks / costs)[rows], kind="stable")[:most]].tolist())
    return ask(engines, count, available, costs, importance, urgent, errors)


def _risk(series: Series) -> tuple[Floats, Floats]:
    """The expected cost of each standing alert being wrong, and variances over their mean."""
    probability, (_, low, high) = series.alerts()[0], series.engine.summary()
    risk = np.where(series.earlier.active, _LATE_ENDING * (1 - probability), probability)
    variance = np.nan_to_num(high - low) ** 2
    return risk * np.isnan(series.engine.readings), variance / (variance.mean() or 1.0)
