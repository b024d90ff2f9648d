"""Holding deadbands to a budget of messages when the field grows busier or calmer."""

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise.readings.times import DAY

AIM = 0.86
"""The share of the budget that a table is made for, since later rounds may be busier."""

UNDER, OVER = 0.5, 1.1
"""The shares of the budget between which the messages so far call for no change."""

_AFTER_UNDER = 0.75
"""The share that narrower bands aim at. They make up for nothing, as uneven bands cost accuracy."""

_LEAST_CHANGE, _LARGEST_CHANGE, _NARROWEST, _WIDEST = 1.15, 3.0, 0.35, 100.0
_FEWEST_ROUNDS, _SPANS_OF_RATE, _SPANS_OF_USE = 36, 8, 60
"""A span is a day, and at least so many rounds. The two running means remember so many spans."""

_SPANS_OF_CALM = 4
"""Bands narrow only after so many spans, the planned one included, as a weekend is no season."""


def retuned(table: pd.DataFrame, used: float) -> pd.DataFrame:
    """A table from `read_reporting` for devices that send `used` times what it promised.

    Messages fall about as bands widen. Bands stay whole steps of the `resolution`. A sensor with
    an alert limit keeps its heartbeat, and its band is never widened.

    >>> table = {"deadband": [0.3], "heartbeat": 3600, "resolution": 0.1}
    >>> retuned(pd.DataFrame(table), 1.7)["deadband"].tolist()
    [0.5]
    """
    watched = table.filter(["alert_low", "alert_high"]).notna().any(axis=1)
    factor = np.clip(used, 1 / _LARGEST_CHANGE, np.where(watched, 1, _LARGEST_CHANGE))
    wanted, step = table["deadband"] * factor, table["resolution"]
    deadband = ((wanted / step).round().clip(lower=1) * step).where(step > 0, wanted).round(9)
    waits = (table["heartbeat"] * factor).clip(upper=table["heartbeat"].clip(lower=DAY))
    return table.assign(deadband=deadband, heartbeat=table["heartbeat"].where(wanted > 0, waits))


class BudgetKeeper:
    """Says when to scale all deadbands by downlink, to stay near `budget` messages a round.

    Steady deadbands give the least error for their messages. So `factor`, which multiplies those
    of the first table, changes at most once a day, and only when the budget is plainly missed.

    >>> keeper = BudgetKeeper(budget=2, sensors=10, round_seconds=600)
    >>> [number for number in range(200) if keeper.count(5)], keeper.factor > 1
    ([143], True)
    """

    def __init__(self, budget: float, sensors: int, round_seconds: float) -> None:
        if not (budget > 0 and sensors > 0 and round_seconds > 0):
            raise InputError("budget, sensors and round_seconds must be above 0")
        self.factor, self._budget, self._sensors = 1.0, budget, sensors
        self._span = max(DAY / round_seconds, _FEWEST_ROUNDS)
        # The shares of the budget used overall and since the last change start as planned.
        self._used, self._rounds = AIM, self._span
        self._rate, self._since = AIM, 0

    def count(self, messages: float) -> bool:
        """Take a round's number of reports. True if `factor` has changed and must be sent."""
        share, span = messages / self._budget, self._span
        self._rounds, self._since = min(self._rounds + 1, _SPANS_OF_USE * span), self._since + 1
        self._used += (share - self._used) / self._rounds
        self._rate += (share - self._rate) / min(self._since + span / 2, _SPANS_OF_RATE * span)
        is_calm = self._used < UNDER and self._rounds > _SPANS_OF_CALM * span
        if self._since < span or not (is_calm or self._used > OVER):
            return False
        # The further the budget has been passed, the lower the wider bands aim.
        target, way = (_AFTER_UNDER, -1) if is_calm else (OVER**2 / self._used, 1)
        change = min(max(self._rate / target, 1 / _LARGEST_CHANGE), _LARGEST_CHANGE)
        factor = min(max(self.factor * change, _NARROWEST), _WIDEST)
        if (factor / self.factor) ** way < _LEAST_CHANGE:
            return False
        self._used += self._sensors / self._budget / self._rounds
        self.factor, self._rate, self._since = factor, target, 0
        return True
