"""Radio messages, both ways, against reading every sensor in every round."""

import json
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from motewise.service.store import Store

MESSAGES_OF_A_POLL, _ROUNDS = 2, 1000


class MessageTraffic(NamedTuple):
    """One round's messages. When only listening, they are those that polling would have taken."""

    time: float
    downlinks: int
    uplinks: int
    baseline: float
    """What reading every sensor takes; when listening, what was really sent."""
    squares: Sequence[float] = ()
    """When listening, by quantity: the sum of polling's squared errors."""
    readings: Sequence[int] = ()


class Savings(deque[MessageTraffic]):
    """The latest rounds. Those under another `regime`, such as another budget, are forgotten."""

    def __init__(self, store: Store, regime: list[Any]) -> None:
        with store.db as self._db:
            if store.fact("regime") != regime:
                self._db.execute("DELETE FROM traffic")
                store.set_facts(regime=regime)
        rows = self._db.execute("SELECT counts FROM traffic ORDER BY round")
        super().__init__((MessageTraffic(*json.loads(row)) for (row,) in rows), _ROUNDS)

    def keep(self, traffic: MessageTraffic) -> None:
        """Write a round within the caller's transaction. Append it once that has ended."""
        self._db.execute(
            "REPLACE INTO traffic VALUES (?, ?)", (traffic.time, json.dumps(traffic, default=int))
        )
        if len(self) == _ROUNDS:
            self._db.execute("DELETE FROM traffic WHERE round <= ?", [self[0].time])

    def totals(self) -> dict[str, Any] | None:
        """The sums. `saved` is a share of the baseline, and negative if polls only add traffic."""
        if not self:
            return None
        times, *parts = zip(*self, strict=True)
        down, up, baseline, squares, readings = (np.sum(part, axis=0).tolist() for part in parts)
        return {
            "since": times[0],
            "rounds": len(times),
            "downlinks": down,
            "uplinks": up,
            "baseline": round(baseline),
            "saved": 1 - (down + up) / baseline if down and up and baseline else None,
            "rmse": [(s / n) ** 0.5 if n else None for s, n in zip(squares, readings, strict=True)],
        }
