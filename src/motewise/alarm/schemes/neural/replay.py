"""Each device's replay buffer, the paper's E, and the mini-batches drawn from it."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.schemes.neural.lanes import Indices, Singles
from motewise.streams import STRIDE, scramble

_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


class Replay(NamedTuple):
    """Rings of samples: a device's n-th sample is in row n modulo the capacity."""

    inputs: Singles  # (devices, (capacity + 1) * 2M): vector loads run into the spare row
    outcomes: Indices  # (devices, capacity): 2 * pattern + reward
    tries: Ints  # (devices, patterns): samples of each pattern now in the buffer
    seen: Ints  # (devices,): samples ever stored
    batch: int  # the paper's B


def new_replay(devices: int, channels: int, capacity: int, batch: int) -> Replay:
    return Replay(
        np.zeros((devices, (capacity + 1) * 2 * channels), np.float32),
        np.zeros((devices, capacity), np.uint32),
        np.zeros((devices, 2**channels), np.int64),
        np.zeros(devices, np.int64),
        min(batch, capacity),
    )


@jitable
def add_outcome(outcomes: Indices, tries: Ints, seen: int, outcome: int) -> None:
    """Store a device's next outcome, over the oldest if its buffer is full."""
    row = seen % len(outcomes)
    if seen >= len(outcomes):
        tries[outcomes[row] >> 1] -= 1
    outcomes[row] = outcome
    tries[outcome >> 1] += 1


@kernel(allocates=False)
def pick_batch(held: int, batch: int, streams: Streams, device: int, picks: Indices) -> int:
    """Fill `picks` with rows below `held`, and return how many of them are the mini-batch.

    They are drawn with replacement, unless the whole buffer fits in a batch.
    """
    if held <= batch:
        for index in range(len(picks)):
            picks[index] = index if index < held else held - 1
        return held
    counter, bound, draws = streams[device], np.uint64(np.uint32(held)), len(picks) // 2
    later = picks[draws:]
    for index in range(draws):
        counter += STRIDE
        bits = scramble(counter)
        picks[index] = (bits >> _HALF) * bound >> _HALF
        later[index] = (bits & _LOW_HALF) * bound >> _HALF
    streams[device] = counter
    return batch
