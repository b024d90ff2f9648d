"""Who has a poll outstanding, and who has gone silent.

The methods that name changes make none: a caller stores them first, and then applies them.
"""

from collections.abc import Iterable
from statistics import median

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.service.rounds.clock import Round
from motewise.service.store.store import Device, Reading

_GAP_MEMORY = 0.9


class Devices(dict[str, Device]):
    """Each sensor's state, in the order of the sensors table."""

    def polling(self, names: Iterable[str], now: float) -> dict[str, Device]:
        """The changes when polls go out."""
        return {name: self[name]._replace(polled=now, waiting=True) for name in names}

    def timing_out(self, sent_before: float) -> dict[str, Device]:
        """The changes when the polls sent up to a time are given up."""
        return {
            name: device._replace(waiting=False, unanswered=device.unanswered + 1)
            for name, device in self.items()
            if device.waiting and device.polled is not None and device.polled <= sent_before
        }

    def hearing(self, readings: Iterable[Reading], tolerance: float) -> dict[str, Device]:
        """The changes when readings come. A late one answers the poll that it was taken for."""
        changes: dict[str, Device] = {}
        for reading in readings:
            if reading.status not in ("fresh", "late"):
                continue
            name, time = reading.payload.sensor, reading.time
            polled, waiting, unanswered, heard, gap = changes.get(name) or self[name]
            if reading.status == "fresh" or polled is None or time >= polled - tolerance:
                waiting, unanswered = False, 0
            if heard is not None and time > heard:
                # An outage must not pass for the device's habit.
                gap = max(_GAP_MEMORY * gap, min(time - heard, 2 * gap or np.inf))
            heard = time if heard is None else max(heard, time)
            changes[name] = Device(polled, waiting, unanswered, heard, gap)
        return changes

    def polled_since(self, time: float) -> list[str]:
        return [name for name, d in self.items() if d.polled is not None and d.polled >= time]

    def silent(self, polled: Bools, current: Round, since: float, after: int) -> Bools:
        """A `polled` sensor missed `after` polls in a row; another, so many of its own reports."""
        flags = np.array([device.unanswered >= after for device in self.values()])
        if polled.all():
            return flags
        usual = median([device.gap for device in self.values() if device.gap] or [np.inf])
        overdue = [
            current.time - (since if device.heard is None else device.heard)
            > after * max(device.gap or usual, current.length)
            for device in self.values()
        ]
        return np.where(polled, flags, overdue)
