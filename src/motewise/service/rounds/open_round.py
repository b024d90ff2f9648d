"""What has come, and what has been asked, in the round that is open."""

from dataclasses import dataclass
from math import inf

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.service.rounds.intake import Verdict
from motewise.service.rounds.savings import MESSAGES_OF_A_POLL, Traffic


@dataclass
class Hearing:
    """Whether a sensor's silence is its own. Times are the rounds' clock's."""

    since: float = -inf
    """The service has listened without a break since then; infinite while it does not."""
    gap_end: float = -inf
    """Reports before then may have been lost."""
    polls_refused: bool = False


class OpenRound:
    """Arrays are (quantities, sensors), or else (sensors)."""

    def __init__(self, time: float, readings: Floats, polled: list[str], is_whole: bool) -> None:
        self.time, self.readings, self.polled = time, readings, polled
        self.untold = readings.copy()
        """The readings that the center has not seen."""
        self.is_whole = is_whole
        """All its messages were counted, as it did not begin before a restart."""
        self.answers, self.unasked = 0, np.zeros(readings.shape[1], np.int64)
        self.done_asking = self.reported = self.told_down = False
        self._times = np.full(readings.shape, -inf)

    def hear(self, row: int, verdict: Verdict) -> None:
        reading = verdict.reading
        if verdict.is_answer:
            self.answers += 1
        else:
            self.unasked[row] += 1
        for at, value in enumerate(reading.payload.values if reading.round == self.time else ()):
            if value == value and reading.time >= self._times[at, row]:
                self.readings[at, row] = self.untold[at, row] = value
                self._times[at, row] = reading.time

    def traffic(self, need_polls: Bools, polled: Bools, silent: Bools) -> Traffic:
        """Only sensors that sent nothing, and would have answered a poll, count as spared.

        So a poll of a device that reports anyway saves nothing, and neither does a dead network.
        """
        polls, needed = len(self.polled), need_polls & (self.unasked == 0)
        uplinks = self.answers + int(self.unasked.sum())
        cost = max(MESSAGES_OF_A_POLL, 1 + self.answers / polls) if polls and self.answers else 0
        spared = int((needed & ~polled & ~silent).sum())
        return Traffic(
            self.time, polls, uplinks, uplinks + int((needed & polled).sum()) + spared * cost
        )
