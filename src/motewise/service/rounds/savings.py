"""Radio messages, both ways, against reading every sensor in every round."""

import json
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from motewise.service.store.store import Store

MESSAGES_OF_A_POLL, _ROUNDS = 2, 1000


class Traffic(NamedTuple):
    """One round's messages. When only listening, they are those that polling would have taken."""

    time: float
    downlinks: int
    uplinks: int
    baseline: float
    """What reading every sensor takes; when listening, what was really sent."""
    squares: Sequence[float] = ()
    """When listening, by quantity: the sum of polling's squared errors."""
    readings: Sequence[int] = ()


class Totals(NamedTuple):
    """The latest rounds under the present budget."""

    since: float
    rounds: int
    downlinks: int
    uplinks: int
    baseline: int
    saved: float | None
    """A share of the baseline. It is negative if the polls only add traffic."""
    rmse: list[float | None]


class Savings:
    """Rounds under another `regime`, such as another budget, are forgotten."""

    def __init__(self, store: Store, regime: list[Any]) -> None:
        self._db = store.db
        if store.fact("regime") != regime:
            with store.transaction():
                self._db.execute("DELETE FROM traffic")
                store.set_facts(regime=regime)
        rows = self._db.execute("SELECT counts FROM traffic ORDER BY round")
        self._rounds = deque((Traffic(*json.loads(row)) for (row,) in rows), _ROUNDS)
        self.totals = self._sum()

    def keep(self, traffic: Traffic) -> None:
        """Write a round within the caller's transaction. Call `add` once that has ended."""
        self._db.execute("REPLACE INTO traffic VALUES (?, ?)", (traffic.time, json.dumps(traffic)))
        if len(self._rounds) == _ROUNDS:
            self._db.execute("DELETE FROM traffic WHERE round <= ?", (self._rounds[0].time,))

    def add(self, traffic: Traffic) -> None:
        self._rounds.append(traffic)
        self.totals = self._sum()

    def _sum(self) -> Totals | None:
        if not self._rounds:
            return None
        times, *counts, squares, readings = zip(*self._rounds, strict=True)
        downlinks, uplinks, baseline = map(sum, counts)
        saved = 1 - (downlinks + uplinks) / baseline if downlinks and uplinks and baseline else None
        sums = zip(np.sum(squares, axis=0).tolist(), np.sum(readings, axis=0).tolist(), strict=True)
        rmse = [(square / count) ** 0.5 if count else None for square, count in sums]
        return Totals(times[0], len(times), downlinks, uplinks, round(baseline), saved, rmse)
