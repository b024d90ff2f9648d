"""Polling policies, and the one loop that plays recorded rounds to any of them."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.progress import Advance
from motewise._runtime.threads import checkpoint
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.replay.scores import Run

Poll = Callable[[Ints], Floats]
"""Polls sensors, by their rows in the sensors table. NaN is a poll that got no answer."""

Radio = Callable[[int, Ints, Bools, bool], Bools]
"""From a round, some sensors, which of them are up and whether they were asked, to who is heard.

Each round starts with one call for the sensors that report unasked, even if there are none.
"""


@runtime_checkable
class PollingPolicy(Protocol):
    """Whatever decides whom to poll. It sees only the readings that reach the gateway."""

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        """Poll among the `pollable` sensors, in one batch or many; return every estimate.

        `reports` holds what the other sensors sent unasked, and NaN elsewhere.
        """


class CenterPolicy:
    """A copy of `center` polls up to `budget` sensors a round, or until it expects `error`."""

    def __init__(self, center: FusionCenter, budget: int, error: float | None = None) -> None:
        self.center, self._budget, self._error = center.copy(), budget, error
        self._ids = center.sensors["id"].to_numpy(object)
        self._rows = {name: row for row, name in enumerate(self._ids)}
        self.intervals: list[Floats] = []
        """Each round's low and high (2, n)."""

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        center, left, heard = self.center, self._budget, np.isfinite(reports)
        center.tell(time, dict(zip(self._ids[heard], reports[heard].tolist(), strict=True)))
        available = None if pollable.all() else self._ids[pollable]
        while left and (asked := center.ask(time, left, available, error=self._error)):
            answers = poll(np.array([self._rows[name] for name in asked], np.int64))
            center.tell(time, dict(zip(asked, answers.tolist(), strict=True)))
            left = left - len(asked) if self._error else 0
        summary = center.estimate().to_numpy().T
        self.intervals.append(summary[1:])
        return np.asarray(summary[0])


def play_rounds(
    policy: PollingPolicy,
    rounds: pd.DataFrame,
    advance: Advance,
    *,
    pollable: Bools,
    unasked: Bools,
    radio: Radio = lambda row, sensors, up, asked: up,
) -> Run:
    """Show `rounds` of true readings to a policy, only through its polls and the unasked reports.

    `pollable` and `unasked` are (sensors) or (rounds, sensors). By default no message is lost.
    """
    truth = rounds.to_numpy(float)
    pollable, unasked = (
        np.broadcast_to(pollable, truth.shape),
        np.broadcast_to(unasked, truth.shape),
    )
    estimate, answered = np.empty(truth.shape), np.zeros(truth.shape, bool)
    for row, time in enumerate(rounds.index):
        checkpoint()

        def poll(sensors: Ints, asked: bool = True, row: int = row) -> Floats:
            sensors = np.asarray(sensors, np.int64)
            heard = radio(row, sensors, np.isfinite(truth[row, sensors]), asked)
            answered[row, sensors[heard]] = True
            return np.where(heard, truth[row, sensors], np.nan)

        reports = np.full(truth.shape[1], np.nan)
        reports[unasked[row]] = poll(np.flatnonzero(unasked[row]), asked=False)
        estimate[row] = policy.play_round(time, reports, pollable[row].copy(), poll)
        advance(1)
    return Run(truth, np.where(answered, truth, estimate), answered)
