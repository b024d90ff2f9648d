"""Alarms drawn 64 at a time, one to each bit of a word, for plans that no formula covers."""

from functools import cache
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints, Streams
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.scenes import Scenes, starts_of
from motewise.network.receiver import add_sender
from motewise.streams import STRIDE, generator, scramble

WORD = 64
_VARIANTS = 64
_NONE = np.uint64(0)
_ONE = np.uint64(1)


class Senders(NamedTuple):
    """A table of patterns as lists. A cell is one channel in one slot."""

    starts: Ints  # (devices + 1,), where each device's options begin
    chances: Floats  # (options,), of taking this option if no earlier one was taken
    cell_starts: Ints  # (options + 1,)
    cells: Ints  # (transmissions,), numbered from 0 among the cells in use
    cell_count: int


def list_senders(patterns: Ints, chances: Floats | None = None) -> Senders:
    """From a plan (devices, slots), or `patterns` (options, slots) and (devices, options)."""
    if chances is None:
        starts, given = np.arange(len(patterns) + 1), np.ones(len(patterns))
    else:
        remaining = np.cumsum(chances[:, ::-1], axis=1)[:, ::-1]
        owners, options = np.nonzero(chances)
        starts = starts_of(np.count_nonzero(chances, axis=1))
        given, patterns = chances[owners, options] / remaining[owners, options], patterns[options]
    width = int(patterns.max(initial=1)).bit_length()
    sent = (patterns[:, :, None] >> np.arange(width) & 1).reshape(
        len(patterns), patterns.shape[1] * width
    )
    sent = sent[:, sent.any(axis=0)]
    cells = np.ascontiguousarray(np.nonzero(sent)[1])
    return Senders(starts, given, starts_of(sent.sum(axis=1)), cells, sent.shape[1])


@cache
def stencils() -> Streams:
    """Words (65, variants) with 0 to 64 bits set, at random places."""
    ranks = generator(0, "stencils").random((WORD + 1, _VARIANTS, WORD)).argsort(axis=2)
    return np.packbits(ranks < np.arange(WORD + 1)[:, None, None], axis=2).view(np.uint64)[:, :, 0]


@kernel(allocates=False, forceinline=True)
def _coin_flips(chance: float, counter: np.uint64, words: Streams) -> np.uint64:
    """64 bits, each set with exactly this chance, from a single random number.

    The number of bits is rounded at random, and a random turn makes every place alike.
    """
    bits = scramble(counter)
    count = np.uint32(chance * WORD + np.int64(bits >> np.uint64(24)) * 2.0**-40)
    word = words[count, bits >> np.uint64(6) & np.uint64(_VARIANTS - 1)]
    turn = bits & np.uint64(63)
    return np.uint64(word << turn | word >> (np.uint64(WORD) - turn & np.uint64(63)))


@kernel(allocates=False, forceinline=True)
def count_bits(word: np.uint64) -> int:
    """The number of bits set. The compiler turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - _ONE
        count += 1
    return count


def share_out(weights: Floats, words: float, offset: float) -> Ints:
    """Whole numbers of words for each scene, which on average are `words` times its weight."""
    return np.diff(np.floor(np.cumsum(weights) * words + offset), prepend=0).astype(np.int64)


class Draws(NamedTuple):
    """Room for the outcome of sampling."""

    misses: Ints  # (scenes,)
    starts: Ints  # (room + 1,), where each kept miss's devices begin; may be just (1,)
    devices: Array  # (room,), int32
    woken: Streams  # (largest scene,), scratch
    heard: Streams  # (2, cells), scratch: at least one sender, and at least two


def new_draws(scenes: Scenes, senders: Senders, room: int = 0) -> Draws:
    """Space to count misses, and to keep `room` of their woken devices."""
    return Draws(
        np.zeros(len(scenes.weights), np.int64),
        np.zeros(room + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(np.diff(scenes.starts).max(initial=0), np.uint64),
        np.zeros((2, senders.cell_count), np.uint64),
    )


@kernel(allocates=False)
def draw_misses(
    scenes: Scenes,
    senders: Senders,
    packet_loss: float,
    first: int,
    repeats: Ints,
    words: Streams,
    streams: Streams,
    draws: Draws,
    kept: int,
) -> int:
    """Draw `repeats` words of alarms in each scene from `first` on, and count those missed.

    While there is room, the devices that each miss woke are listed after the `kept` misses that
    `draws` holds. Returns the number that it then holds.
    """
    counter = streams[0]
    for scene in range(first, first + len(repeats)):
        begin, end = scenes.starts[scene], scenes.starts[scene + 1]
        for _ in range(repeats[scene - first]):
            missed = _NONE
            for entry in range(begin, end):
                counter += STRIDE
                woken = _coin_flips(scenes.chances[entry], counter, words)
                draws.woken[entry - begin] = woken
                if scenes.chances[entry] < 0.002 and not woken:
                    continue  # only where the branch is predictable
                missed |= woken
                device = scenes.devices[entry]
                for option in range(senders.starts[device], senders.starts[device + 1]):
                    sending = woken
                    if senders.chances[option] < 1.0:
                        counter += STRIDE
                        sending &= _coin_flips(senders.chances[option], counter, words)
                        woken &= ~sending
                    for at in range(senders.cell_starts[option], senders.cell_starts[option + 1]):
                        cell = senders.cells[at]
                        marks = add_sender(draws.heard[0, cell], draws.heard[1, cell], sending)
                        draws.heard[0, cell], draws.heard[1, cell] = marks
            for cell in range(senders.cell_count):
                counter += STRIDE
                lost = _coin_flips(packet_loss, counter, words) if packet_loss else _NONE
                missed &= ~draws.heard[0, cell] | draws.heard[1, cell] | lost
                draws.heard[0, cell] = draws.heard[1, cell] = _NONE
            draws.misses[scene] += count_bits(missed)
            while missed and draws.starts[kept] + end - begin < len(draws.devices):
                bit = missed & (~missed + _ONE)
                missed ^= bit
                place = draws.starts[kept]
                for entry in range(begin, end):
                    draws.devices[place] = scenes.devices[entry]
                    place += (draws.woken[entry - begin] & bit) != _NONE
                kept += 1
                draws.starts[kept] = place
    streams[0] = counter
    return kept
