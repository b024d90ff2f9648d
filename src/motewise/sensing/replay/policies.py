"""Polling policies, and the loop that plays recorded rounds to one of them over a radio."""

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
    """Whatever decides whom to poll. It sees only the readings that reach the gateway.

    >>> class FirstTen:
    ...     def play_round(self, time, reports, pollable, poll):
    ...         return np.full(len(pollable), np.nanmean(poll(np.flatnonzero(pollable)[:10])))
    >>> isinstance(FirstTen(), PollingPolicy)
    True
    """

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        """Poll among the `pollable` sensors, in one batch or many; return every estimate.

        `reports` holds what the other sensors sent unasked, and NaN elsewhere.
        """


class CenterPolicy:
    """A copy of a `center` of one quantity polls `budget` sensors a round."""

    def __init__(self, center: FusionCenter, budget: int) -> None:
        self._center, self._budget, self._ids = (
            center.copy(),
            budget,
            pd.Index(center.sensors["id"]),
        )

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        center, ids, heard = self._center, self._ids, np.isfinite(reports)
        center.tell(time, dict(zip(ids[heard], reports[heard], strict=True)))
        asked = center.ask(time, self._budget, ids[pollable])
        center.tell(time, dict(zip(asked, poll(ids.get_indexer(asked)), strict=True)))
        return center.estimate()["mean"].to_numpy()


def play_rounds(
    policy: PollingPolicy, rounds: pd.DataFrame, advance: Advance, *, pollable: Bools,
    unasked: Bools, radio: Radio,
) -> Run:  # fmt: skip
    """Show `rounds` of true readings to a policy, only through its polls and the unasked reports.

    `pollable` and `unasked` have an entry for each sensor.
    """
    truth = rounds.to_numpy(float)
    estimate, answered = np.empty(truth.shape), np.zeros(truth.shape, bool)
    for row, time in enumerate(rounds.index):
        checkpoint()

        def poll(sensors: Ints, asked: bool = True, row: int = row) -> Floats:
            sensors = np.asarray(sensors, np.int64)
            heard = radio(row, sensors, np.isfinite(truth[row, sensors]), asked)
            answered[row, sensors[heard]] = True
            return np.where(heard, truth[row, sensors], np.nan)

        reports = np.full(len(unasked), np.nan)
        reports[unasked] = poll(np.flatnonzero(unasked), asked=False)
        estimate[row] = policy.play_round(time, reports, pollable.copy(), poll)
        advance(1)
    return Run(truth, estimate, answered)
