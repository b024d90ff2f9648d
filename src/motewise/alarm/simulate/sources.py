"""Traffic beyond the paper's: a user's own source, and several events at once."""

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise._runtime.errors import InputError
from motewise.alarm.contract import TrafficSource
from motewise.alarm.simulate.traffic import Alarms, Traffic

_MOST_TRIES = 2_000


class OwnTraffic:
    """The alarms of a user's source. One that wakes no living device is drawn again."""

    def __init__(self, source: TrafficSource, seed: int, alive: Bools) -> None:
        self._source, self._seed, self._alive = source, seed, alive

    def alarms(self, first: int, most: int) -> Alarms:
        sets, undetected = zip(*map(self._wake, range(first, first + most)), strict=True)
        starts = np.cumsum([0, *map(len, sets)])
        nowhere = np.full((most, 2), np.nan)
        return Alarms(first, starts, np.concatenate(sets), np.array(undetected), nowhere)

    def _wake(self, number: int) -> tuple[Ints, int]:
        rng, name = np.random.default_rng([self._seed, number]), type(self._source).__name__
        for undetected in range(_MOST_TRIES):
            woken = np.unique(list(self._source.wake(number, rng)))
            if not len(woken):
                continue
            if woken.dtype.kind not in "iu" or woken[0] < 0 or woken[-1] >= len(self._alive):
                raise InputError(
                    f"{name}.wake must give device numbers from 0 to {len(self._alive) - 1}"
                )
            if self._alive[woken].any():
                return woken[self._alive[woken]].astype(np.int64), undetected
        raise InputError(f"{name}.wake woke nobody in {_MOST_TRIES:,} tries at alarm {number}")


def several_at_once(traffic: Traffic | OwnTraffic, count: int, first: int, most: int) -> Alarms:
    """Up to `most` alarms, each of `count` detected events. A device reports all in one message."""
    blocks = [traffic.alarms(first * count, most * count)]
    while (made := sum(block.size for block in blocks)) < count:
        blocks.append(traffic.alarms(first * count + made, count - made))
    size = made // count
    sizes = np.concatenate([np.diff(block.starts) for block in blocks])[: size * count]
    woken = np.concatenate([block.woken for block in blocks])[: sizes.sum()]
    alarm, event = np.divmod(np.repeat(np.arange(size * count), sizes), count)
    span = woken.max() + 1
    keys, place = np.unique(alarm * span + woken, return_inverse=True)
    undetected = np.concatenate([block.undetected for block in blocks])[: size * count]
    return Alarms(
        first,
        np.searchsorted(keys // span, np.arange(size + 1)),
        keys % span,
        undetected.reshape(size, count).sum(axis=1),
        np.full((size, 2), np.nan),
        np.bincount(place, 1 << event).astype(np.int64),
    )
