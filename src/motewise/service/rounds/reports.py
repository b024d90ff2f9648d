"""What the service knows in a round, as it is published and shown."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise.service.gateways.messages import Gateway, iso_time

FLAGS = ("silent", "stuck", "wild")


class Totals(NamedTuple):
    """Sums over closed rounds. When only listening, `polls` are those that would have been sent."""

    rounds: int = 0
    polls: int = 0
    full_polls: int = 0
    """The polls that asking everyone would take; when listening, pollable sensors' readings."""
    squared_error: float = 0.0

    @property
    def saved(self) -> float | None:
        """The share of polls saved."""
        return 1 - self.polls / self.full_polls if self.full_polls else None

    @property
    def rmse(self) -> float | None:
        """When only listening: the error that polling would have left, over those readings."""
        return math.sqrt(self.squared_error / self.full_polls) if self.full_polls else None


@dataclass(frozen=True)
class Report:
    """One round's estimates. Every array has a row for each of `ids`."""

    time: float
    final: bool
    ids: list[str]
    estimates: Floats
    """(sensors, 3): mean, low, high."""
    flags: Bools
    """(sensors, 3), in the order of `FLAGS`."""
    fresh: Bools
    waiting: Bools
    heard: Floats
    """The time of each sensor's latest reading; NaN if none has come."""

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each sensor's estimate, ready for JSON."""
        marks = np.column_stack([self.fresh, self.flags]).tolist()
        for name, numbers, mark in zip(self.ids, nullable(self.estimates), marks, strict=True):
            keys = ("id", "mean", "low", "high", "fresh", *FLAGS)
            yield dict(zip(keys, (name, *numbers, *mark), strict=True))

    def frame(self) -> pd.DataFrame:
        """`mean`, `low`, `high`, `fresh` and the flags, indexed by id."""
        numbers = dict.fromkeys(("mean", "low", "high"), float)
        return pd.DataFrame(self.rows()).set_index("id").astype(numbers)

    def messages(self, gateway: Gateway) -> Iterator[tuple[str, str]]:
        """The topics and payloads that publish it."""
        head = {"time": iso_time(self.time), "final": self.final}
        if gateway.estimate_topics:
            for row in self.rows():
                yield gateway.estimate_topics[row["id"]], json.dumps(head | row)
        elif gateway.estimate_topic:
            yield gateway.estimate_topic, json.dumps(head | {"sensors": list(self.rows())})


def nullable(values: Floats) -> Any:
    """Nested lists with None for NaN, which JSON lacks."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
