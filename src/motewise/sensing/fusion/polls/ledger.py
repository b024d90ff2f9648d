"""Who has been asked, who has answered, and who has waited too long."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints

_IMPATIENCE = 1.5  # the weight that a sensor gains by its waiting limit

_MOST_HALVINGS = 20


class Ledger(NamedTuple):
    """Each sensor's standing. The last three fields are about the open round."""

    waits: Ints
    """Rounds with any reading since it was last polled or heard."""
    misses: Ints
    """Unanswered polls in a row."""
    pace: int
    """The polls of the last round."""
    coded: Bools
    """Its latest value was an error code."""
    recheck: Bools
    """Its reading in the last round was a surprise."""
    offered: Bools
    """In the latest list of polls, which another `ask` may yet replace."""
    sent: Bools
    """In a list that a `tell` has followed."""
    blank: Bools
    """Told as having no reading."""

    @classmethod
    def new(cls, sensors: int) -> "Ledger":
        nobody = np.zeros(sensors, bool)
        return cls(np.ones(sensors, np.int64), np.zeros(sensors, np.int64), 0, *[nobody] * 5)

    def closed(self, told: Bools, coded: Bools, surprising: Bools) -> "Ledger":
        """The ledger for the next round. An error code counts as no answer."""
        polled, nobody = self.offered | self.sent, np.zeros(len(told), bool)
        pace = int(np.count_nonzero(polled))
        waits = np.where(told | polled, 1, self.waits + bool(np.count_nonzero(told)))
        # Beside a list of polls, a blank for any other sensor is only a table's empty cell.
        misses = np.where(told, 0, self.misses + (polled if pace else self.blank))
        # Once is enough: a sensor that goes on surprising is polled on its merit.
        recheck = (surprising | coded & ~self.coded) & ~self.recheck
        return Ledger(waits, misses, pace, coded, recheck, nobody, nobody, nobody)

    def weights(self, limit: float) -> Floats:
        """The factor on each sensor's gain: less while it is silent, more as it nears `limit`.

        The model is surest of what it polls most, so some polls are worth spending on doubt.
        """
        weights = 1 + _IMPATIENCE / limit**2 * np.minimum(self.waits, limit) ** 2
        return np.asarray(weights * 0.5 ** np.minimum(self.misses, _MOST_HALVINGS))

    def overdue(self, free: Bools, limit: float, pace: int) -> Ints:
        """The free sensors to poll now, longest wait first, so that none waits past `limit`."""
        waiting = free.nonzero()[0]
        if self.waits.max() + len(waiting) / pace < limit - 1:
            return waiting[:0]
        waiting = waiting[np.argsort(-self.waits[waiting], kind="stable")]
        rounds_left = np.maximum(int(limit) - self.waits[waiting], 0)
        excess = np.arange(1, len(waiting) + 1) - pace * rounds_left
        return waiting[: excess.max(initial=0)]
