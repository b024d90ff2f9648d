"""Who has a poll outstanding, and who has gone silent.

The methods that name changes make none: a caller stores them first, and then applies them.
"""

from collections.abc import Iterable

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.service.network import Network
from motewise.service.store.store import Device

ANSWER_SECONDS = 10.0
"""A device that is awake answers a poll within this time."""

_GAP_MEMORY, _HEARTBEAT_SLACK = 0.9, 1.25
_ZIGBEE_GAP_SECONDS = 3600.0
"""Zigbee sensors report on change, in bursts, and usually once an hour if nothing changes."""


def hearing(device: Device, time: float, answers: bool) -> Device:
    """A device after a message that it sent at `time`."""
    polled, waiting, unanswered, heard, gap, skew, cache = device
    if answers:
        waiting, unanswered = False, 0
    if heard is not None and time > heard:
        # An outage must not pass for the device's habit.
        gap = max(_GAP_MEMORY * gap, min(time - heard, 2 * gap or np.inf))
    heard = time if heard is None else max(heard, time)
    return Device(polled, waiting, unanswered, heard, gap, skew, cache)


class Devices(dict[str, Device]):
    """Each sensor's state, in the order of the sensors table."""

    def column(self, name: str) -> Floats:
        """One field of every device, with NaN for None."""
        at = Device._fields.index(name)
        return np.array([device[at] for device in self.values()], float)

    def polling(self, names: Iterable[str], now: float) -> dict[str, Device]:
        """The changes when polls go out."""
        return {name: self[name]._replace(polled=now, waiting=True) for name in names}

    def timing_out(self, sent_before: Floats, blamed_from: float) -> dict[str, Device]:
        """The changes when polls are given up. Those from before an outage are nobody's fault."""
        return {
            name: d._replace(waiting=False, unanswered=d.unanswered + (d.polled >= blamed_from))
            for (name, d), latest in zip(self.items(), sent_before.tolist(), strict=True)
            if d.waiting and d.polled is not None and d.polled <= latest
        }

    def patience(self, network: Network, round_length: float, gaps: int) -> Floats:
        """How long each may say nothing: a heartbeat, or so many of its usual gaps, or forever."""
        own = self.column("gap")
        usual = np.where(own > 0, own, np.median(own[own > 0]) if own.any() else np.inf)
        usual = np.where(network.listed, np.maximum(own, _ZIGBEE_GAP_SECONDS), usual)
        usual = np.maximum(usual, round_length)
        heartbeat = np.fmin.reduce(network.heartbeats, initial=np.inf)
        return np.where(
            np.isfinite(heartbeat), _HEARTBEAT_SLACK * heartbeat + round_length, gaps * usual
        )

    def reported_since(self, time: float) -> Bools:
        """Whose latest message is known to be its own last report.

        A poll's answer is not: the device goes on measuring its deadband from the report before.
        """
        heard = np.fmax(self.column("heard"), -np.inf)
        wait = heard - self.column("polled")
        return (heard >= time) & ~((wait >= 0) & (wait <= ANSWER_SECONDS))

    def silent(self, polled: Bools, after: int, overdue: Floats, since: float) -> Bools:
        """A `polled` one missed `after` polls in a row; another was last heard before `overdue`."""
        is_late = np.fmax(self.column("heard"), since) < overdue
        return np.where(polled, self.column("unanswered") >= after, is_late)
