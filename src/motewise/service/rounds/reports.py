"""What the service knows in a round, as it is published and shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.service.network import Network

FLAGS = ("silent", "stuck", "wild", "error_code", "drift")


@dataclass(frozen=True)
class Report:
    """One round's estimates. Arrays are (quantities, sensors, ...), or else (sensors)."""

    time: float
    final: bool
    network: Network
    estimates: Floats
    """Its last axis is mean, low and high."""
    flags: Bools
    """Its last axis is in the order of `FLAGS`."""
    readings: Floats
    """The round's own; NaN where there is none."""
    probability: Floats
    """Of being outside the limits."""
    alerts: Bools
    waiting: Bools
    heard: Floats
    """The time of each sensor's latest message; NaN if none has come."""

    def flag(self, name: str) -> Bools:
        return self.flags[..., FLAGS.index(name)]

    @property
    def fresh(self) -> Bools:
        return np.isfinite(self.readings)

    @property
    def sound(self) -> Bools:
        """Read in this round, and no error code."""
        return self.fresh & ~self.flag("error_code")

    def rows(self, quantity: int) -> Iterator[dict[str, Any]]:
        """The estimate of each sensor that measures a quantity, ready for JSON."""
        keys = ("id", "mean", "low", "high", "fresh", *FLAGS, "alert")
        marks = np.column_stack([self.fresh[quantity], self.flags[quantity], self.alerts[quantity]])
        numbers, marked = nullable(self.estimates[quantity]), marks.tolist()
        for at in np.flatnonzero(self.network.measures[quantity]).tolist():
            yield dict(zip(keys, (self.network.ids[at], *numbers[at], *marked[at]), strict=True))

    def frame(self) -> pd.DataFrame:
        """`rows`, indexed by id, or by quantity and id if there are several."""
        numbers = dict.fromkeys(("mean", "low", "high"), float)
        frames = {
            name: pd.DataFrame(self.rows(at)).set_index("id").astype(numbers).assign(unit=unit)
            for at, (name, unit) in enumerate(self.network.units.items())
            if self.network.measures[at].any()
        }
        if len(self.network.units) == 1:
            return frames.popitem()[1]
        return pd.concat(frames, names=["quantity"])


def read_center(
    center: FusionCenter, network: Network, silent: Bools
) -> tuple[Floats, Bools, Floats]:
    """A report's estimates, flags and probabilities. The service knows better who is `silent`."""
    estimates = np.array([center.estimate(quantity=name) for name in network.units], float)
    estimates[~network.measures] = np.nan
    flags = np.array([center.flags(quantity=name)[list(FLAGS)] for name in network.units])
    flags[..., FLAGS.index("silent")] = silent
    probability = np.zeros(network.measures.shape)
    for at, name in enumerate(network.units):
        if np.isfinite(network.limits[:, at]).any():
            probability[at] = center.alerts(quantity=name)["probability"]
    return estimates, flags & network.measures[..., None], probability


def nullable(values: Floats) -> Any:
    """Nested lists with None for NaN, which JSON lacks."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
