"""What the service knows in a round, as it is published and shown."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.service.events import Event
from motewise.service.network import ServedNetwork

FLAGS = ("silent", "stuck", "wild", "error_code", "drift")
MODELLED = ("warning", *FLAGS)
"""The kinds of event that need the model."""

SENSOR_KINDS = ("alert", "unknown", *MODELLED, "low_battery", "rule")


@dataclass(eq=False)
class Report:
    """One round's estimates. Arrays are (quantities, sensors, ...), or else (sensors)."""

    time: float
    final: bool
    network: ServedNetwork
    center: FusionCenter
    """A copy, for drawing maps on another thread."""
    trend: tuple[tuple[float, Floats], ...]
    """The times and the `summary` of the rounds before."""
    estimates: Floats
    """Its last axis is mean, low and high."""
    marks: dict[str, Bools]
    """`fresh`, and each of the `SENSOR_KINDS`."""
    is_lasting: Bools
    """Where being wild has lasted. The first readings of any real change are wild too."""
    sent: Floats
    """The round's own values, error codes included; NaN where there is none."""
    waiting: Bools
    heard: Floats
    """The time of each sensor's latest message; NaN if none has come."""

    @property
    def readings(self) -> Floats:
        return np.where(self.marks["error_code"], np.nan, self.sent)

    @property
    def summary(self) -> Floats:
        """`estimates` with a fourth number, which is 1 where the round has a reading."""
        return np.dstack([self.estimates, np.isfinite(self.readings)])

    def rows(self, quantity: int) -> list[dict[str, Any]]:
        """The estimate of each sensor that measures a quantity, ready for JSON."""
        keys, network = ("id", "mean", "low", "high", *self.marks), self.network
        marks = (marked[quantity].tolist() for marked in self.marks.values())
        rows = zip(network.ids, *nullable(self.estimates[quantity].T), *marks, strict=True)
        measured = compress(rows, network.measures[quantity])
        return [dict(zip(keys, row, strict=True)) for row in measured]

    def frame(self) -> pd.DataFrame:
        """`rows`, indexed by id, or by quantity and id if there are several."""
        rows = [
            row | {"quantity": name, "unit": unit}
            for at, (name, unit) in enumerate(self.network.units.items())
            for row in self.rows(at)
        ]
        frame = pd.DataFrame(rows).astype(dict.fromkeys(("mean", "low", "high"), float))
        frame = frame.set_index(["quantity", "id"])
        return frame.droplevel(0) if len(self.network.units) == 1 else frame

    def shown(self, kind: str) -> Bools:
        """Where an alert or a fault is told of. An error code is not also wild."""
        return self.marks[kind] & (self.is_lasting & ~self.marks["error_code"] | (kind != "wild"))

    def events(self, now: float) -> list[Event]:
        """The warnings and faults, as if each began now. Silence is a whole device's."""
        network, events = self.network, []
        for kind in MODELLED:
            for at, row in np.argwhere(self.shown(kind)):
                quantity, facts = [*network.units][at], {"size": self.sent[at, row]}
                if kind == "silent":
                    quantity, facts = "", {}
                elif kind == "warning":
                    mean = self.estimates[at, row, 0]
                    limit = mean.clip(*network.limits[:, at, row])
                    facts = {"wording": "estimated_alert", "size": mean, "limit": limit}
                events.append(network.event(kind, network.ids[row], quantity, now, **facts))
        return events


def nullable(values: Any) -> Any:
    """Nested lists with None for NaN, which JSON lacks."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
