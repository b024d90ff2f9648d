"""Polling policies, and the one loop that plays recorded rounds to any of them."""

from collections.abc import Callable, Iterable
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


class EstimateLog:
    """Notes a center's estimates and alerts, round after round."""

    def __init__(self, center: FusionCenter) -> None:
        self._center = center
        self._summaries: dict[str, list[Floats]] = {name: [] for name in center.quantities}
        self._alerts: dict[str, list[Bools]] = {
            name: [] for name in center.quantities if center.limits(quantity=name).count().any()
        }

    def note(self) -> Floats:
        """The means (n, quantities) of the center's open round."""
        for name, summaries in self._summaries.items():
            summaries.append(self._center.estimate(quantity=name).to_numpy().T)
        for name, alerts in self._alerts.items():
            alerts.append(self._center.alerts(quantity=name)["active"].to_numpy())
        return np.column_stack([summaries[-1][0] for summaries in self._summaries.values()])

    def run(self, quantity: str, truth: Floats, sent: Bools, lost: Bools) -> Run:
        mean, low, high = np.stack(self._summaries[quantity], axis=1)
        alerts = np.array(self._alerts[quantity]) if quantity in self._alerts else None
        covered = (low <= truth) & (truth <= high)
        return Run.of(truth, mean, sent, lost, covered, alerts)


class CenterPolicy:
    """A copy of `center` polls up to `budget` sensors a round, or until it expects `error`.

    If the center has several quantities, readings and estimates have a column for each.
    """

    def __init__(
        self, center: FusionCenter, budget: int, error: float | dict[str, float] | None = None
    ) -> None:
        self._center, self._budget, self._error = center.copy(), budget, error
        self._ids, self._names = center.sensors["id"].to_numpy(object), list(center.quantities)
        self._rows = {name: row for row, name in enumerate(self._ids)}
        self.watch = EstimateLog(self._center)

    def play_round(
        self, time: pd.Timestamp, reports: Floats, pollable: Bools, poll: Poll
    ) -> Floats:
        left, heard = self._budget, np.isfinite(reports).reshape(len(reports), -1).any(axis=1)
        if heard.any() or not left:
            self._tell(time, self._ids[heard], reports[heard])
        available = None if pollable.all() else self._ids[pollable]
        while left and (asked := self._center.ask(time, left, available, error=self._error)):
            self._tell(time, asked, poll(np.array([self._rows[name] for name in asked], np.int64)))
            left = left - len(asked) if self._error else 0
        return self.watch.note().reshape(reports.shape)

    def _tell(self, time: pd.Timestamp, ids: Iterable[str], readings: Floats) -> None:
        columns = readings.reshape(-1, len(self._names)).T.tolist()
        for name, values in zip(self._names, columns, strict=True):
            self._center.tell(time, dict(zip(ids, values, strict=True)), quantity=name)


def play_rounds(
    policy: PollingPolicy,
    rounds: pd.DataFrame | list[pd.DataFrame],
    advance: Advance,
    *,
    pollable: Bools,
    unasked: Bools,
    radio: Radio = lambda row, sensors, up, asked: up,
) -> Run:
    """Show `rounds` of true readings to a policy, only through its polls and the unasked reports.

    `pollable` and `unasked` are (sensors) or (rounds, sensors). By default no message is lost. A
    list of frames holds several quantities, which all come in one message.
    """
    if isinstance(rounds, list):
        times, truth = rounds[0].index, np.stack(rounds, axis=-1)
    else:
        times, truth = rounds.index, rounds.to_numpy(float)
    up = np.isfinite(np.atleast_3d(truth)).any(axis=2)
    pollable, unasked = np.broadcast_to(pollable, up.shape), np.broadcast_to(unasked, up.shape)
    estimate, answered = np.empty(truth.shape), np.zeros(up.shape, bool)
    for row, time in enumerate(times):
        checkpoint()

        def poll(sensors: Ints, asked: bool = True, row: int = row) -> Floats:
            sensors = np.asarray(sensors, np.int64)
            heard, readings = radio(row, sensors, up[row, sensors], asked), truth[row, sensors]
            answered[row, sensors[heard]], readings[~heard] = True, np.nan
            return np.asarray(readings)

        reports = np.full(truth.shape[1:], np.nan)
        reports[unasked[row]] = poll(np.flatnonzero(unasked[row]), asked=False)
        estimate[row] = policy.play_round(time, reports, pollable[row].copy(), poll)
        advance(1)
    estimate[answered] = truth[answered]
    return Run(truth, estimate, answered)
