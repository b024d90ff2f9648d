"""Whom to poll in the open round, or whom a service that only listens would have polled."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.readings.times import DAY
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, polls_in
from motewise.service.network import ServedNetwork
from motewise.service.rounds.intake import DeviceStates
from motewise.service.rounds.refits import moment, tell
from motewise.service.settings import ServeSettings

_TIMEOUT_ROUNDS = 1.5


class Polls:
    """Sensors that report on change are polled only if a budget or an error is stated."""

    are_refused = False
    """The broker refuses polls, so no sensor is to blame for not answering."""

    def __init__(self, network: ServedNetwork, settings: ServeSettings) -> None:
        self._network, self._settings, self._ids = network, settings, np.array(network.ids, object)
        self._is_capped = settings.budget is not None
        is_stated = self._is_capped or settings.error is not None
        candidates = ~network.on_change | is_stated
        share = settings.budget if self._is_capped else "100%" if is_stated else USUAL_BUDGET
        budget = polls_in(share or 0, int(sum(candidates))) if any(candidates) else 0
        self.among: Bools = network.pollable & candidates & (budget > 0)
        self.sole: Bools = self.among & network.on_demand & ~network.on_change
        """The sensors that are read by polling."""
        self.budget = min(budget, int(sum(self.among)))

    def choose(
        self,
        center: FusionCenter,
        time: float,
        now: float,
        devices: DeviceStates,
        gap_end: float,
        spent: Ints,
        overdue: Bools,
    ) -> list[str]:
        """Further polls for the round at `time`. Reports before `gap_end` may have been lost.

        A watched sensor that is `overdue` is asked first, once. Each has `spent` some downlinks.
        """
        network, polled = self._network, devices.column("polled")
        free = network.pollable & (devices.column("waiting") == 0) & (polled < time)
        if downlinks := self._settings.gateway.downlinks:
            free &= (now - polled > DAY / downlinks) & (spent < downlinks)
        left = max(0, self.budget - int(np.sum(polled >= time)))
        is_behind = np.maximum(devices.column("heard"), polled) < gap_end
        most = left if self._is_capped else polls_in(USUAL_BUDGET, len(free))
        behind = np.flatnonzero(free & is_behind & network.on_change & network.on_demand)[:most]
        free[behind] = False
        left -= len(behind) * self._is_capped
        due = np.flatnonzero(free & overdue & self.sole & (devices.column("unanswered") == 0))[
            :left
        ]
        free[due], left = False, left - len(due)
        return [*self._ids[[*behind, *due]], *self._ask(center, time, left, free & self.among)]

    def rehearse(self, center: FusionCenter, time: float, readings: Floats) -> Bools:
        """Tell a center just the readings that it would have had, and say whose those are.

        They are those that it polls, and those of sensors that would go on reporting.
        """
        heard, polls = np.isfinite(readings).any(axis=0), 0
        seen = new = heard & ~self.among
        while True:
            tell(center, self._network.ids, time, np.where(new, readings, np.nan))
            if not (asked := self._ask(center, time, self.budget - polls, heard & ~seen)):
                return np.asarray(seen)
            new = np.isin(self._ids, asked)
            seen, polls = seen | new, polls + len(asked)

    def timeouts(self, round_length: float) -> Floats:
        """How long each sensor's poll stays outstanding."""
        usual: Floats = np.maximum(_TIMEOUT_ROUNDS * round_length, DAY * ~self._network.on_demand)
        return np.full_like(usual, stated) if (stated := self._settings.poll_timeout) else usual

    def _ask(self, center: FusionCenter, time: float, most: int, free: Bools) -> list[str]:
        error = self._settings.error
        return center.ask(moment(center, time), most, self._ids[free], error=error) if most else []
