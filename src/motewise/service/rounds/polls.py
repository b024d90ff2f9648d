"""Whom to poll in the open round."""

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, polls_in
from motewise.sensing.times import DAY
from motewise.service.network import Network
from motewise.service.rounds.devices import Devices
from motewise.service.rounds.refits import moment
from motewise.service.settings import ServeSettings

_TIMEOUT_ROUNDS = 1.5


class Polls:
    """Sensors that report on change are polled only if a budget or an error is stated."""

    def __init__(self, network: Network, settings: ServeSettings) -> None:
        self._network, self._settings = network, settings
        is_stated = settings.budget is not None or settings.error is not None
        self._is_capped = settings.budget is not None
        candidates = np.ones(len(network.ids), bool) if is_stated else ~network.on_change
        share = settings.budget if self._is_capped else "100%" if is_stated else USUAL_BUDGET
        self.budget = polls_in(share or 0, int(candidates.sum())) if candidates.any() else 0
        self.among: Bools = network.pollable & candidates & (self.budget > 0)
        self.sole: Bools = self.among & network.on_demand & ~network.on_change
        """The sensors that are read by polling."""
        self.budget = min(self.budget, int(self.among.sum()))

    def choose(
        self, center: FusionCenter, time: float, now: float, devices: Devices, gap_end: float
    ) -> list[str]:
        """Further polls for the round at `time`. Reports before `gap_end` may have been lost."""
        network, settings = self._network, self._settings
        polled = np.fmax(devices.column("polled"), -np.inf)
        free = network.pollable & ~devices.column("waiting").astype(bool) & (polled < time)
        if downlinks := settings.gateway.downlinks:
            free &= now - polled > DAY / downlinks
        left = max(0, self.budget - int((polled >= time).sum()))
        is_behind = np.fmax(devices.column("heard"), polled) < gap_end
        most = left if self._is_capped else polls_in(USUAL_BUDGET, len(free))
        behind = np.flatnonzero(free & is_behind & network.on_change & network.on_demand)[:most]
        free[behind] = False
        left -= len(behind) * self._is_capped
        others = [network.ids[at] for at in np.flatnonzero(free & self.among).tolist()]
        chosen = (
            center.ask(moment(center, time), left, others, error=settings.error) if left else []
        )
        return [network.ids[at] for at in behind.tolist()] + chosen

    def timeouts(self, round_length: float) -> Floats:
        """How long each sensor's poll stays outstanding."""
        usual: Floats = np.maximum(_TIMEOUT_ROUNDS * round_length, DAY * ~self._network.on_demand)
        return np.full_like(usual, stated) if (stated := self._settings.poll_timeout) else usual
