"""A plan as the engine and the firmware hold it, and what a device does once it runs out.

A device's row has an entry for each slot: a mask of channels. To keep long plans small, the bits
above the mask count silent slots that come before the entry. All rows span the same slots.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Ints
from motewise._runtime.compiling import jitable
from motewise._runtime.errors import MAX_CHANNELS

MASK = 2**MAX_CHANNELS - 1
_PADDING = -1 << MAX_CHANNELS
"""An entry that takes no slot, which fills up a short row."""
FIRST_WINDOW, LAST_WINDOW = 8, 2**16
"""Slots. After the plan a device tries once in each window, and each is twice the one before."""
MIXER = 0x45D9F3B


def channel_bits(masks: Ints, channels: int = MAX_CHANNELS) -> Bools:
    """Masks with a last axis of their channels."""
    return (masks[..., None] >> np.arange(channels) & 1).astype(bool)


class Tries(NamedTuple):
    """A plan as a list of transmissions. All count from 0."""

    devices: Ints
    slots: Ints
    channels: Ints

    @classmethod
    def of_table(cls, plan: pd.DataFrame, ids: Sequence[str]) -> "Tries":
        """The rows of a frame from `read_plan` whose ids are among `ids`."""
        sent = plan[plan["slot"].notna() & plan["id"].isin(ids)]
        slots, channels = sent[["slot", "channel"]].to_numpy(np.int64).T - 1
        return cls(pd.Index(ids).get_indexer(pd.Index(sent["id"])), slots, channels)

    @classmethod
    def of_patterns(cls, patterns: Ints, start: int = 0) -> "Tries":
        """In order of device, then of slot. The rows begin at slot `start`."""
        slots = start - 1 + np.cumsum(1 + (patterns >> MAX_CHANNELS), axis=1)
        rows, columns, channels = channel_bits(patterns).nonzero()
        return cls(rows, slots[rows, columns], channels)

    def plus(self, more: "Tries") -> "Tries":
        return Tries(*map(np.append, self, more))

    @property
    def length(self) -> int:
        """The slots up to the last one used."""
        return int(self.slots.max(initial=-1)) + 1

    def masks_in(self, slot: int, devices: int) -> Ints:
        """Each device's channels in a slot."""
        sent = self.slots == slot
        return np.bincount(self.devices[sent], 1 << self.channels[sent], devices).astype(int)

    def last_masks(self, devices: int) -> Ints:
        """The channel of each device's last try in this list, as a mask."""
        masks = np.zeros(devices, int)
        masks[self.devices] = 1 << self.channels
        return masks

    def patterns(self, devices: int, plain: int = 0, length: int = 1) -> Ints:
        """A row a device, of at least `length` slots, whose first `plain` entries have no wait."""
        length = max(1, length, plain, self.length)
        marks = np.union1d(np.arange(plain), [length - 1]).astype(np.int64)
        sent = self.devices * length + self.slots
        keys = np.union1d(sent, np.arange(devices)[:, None] * length + marks)
        rows, slots = np.divmod(keys, length)
        columns = np.arange(len(keys)) - np.searchsorted(rows, rows)
        entries = slots - 1 - np.where(columns, np.roll(slots, 1), -1) << MAX_CHANNELS
        np.bitwise_or.at(entries, np.searchsorted(keys, sent), 1 << self.channels)
        patterns = np.full((devices, columns.max() + 1), _PADDING)
        patterns[rows, columns] = entries
        return patterns


class SlotTable(NamedTuple):
    """Who sends where, and which slots serve what."""

    tries: Tries
    slots: int
    """The first slots, which are planned for an alarm's first message."""
    roll_call: int | None
    """The slot, from 0, at which the roll call begins, if there is one."""

    def patterns(self, devices: int) -> Ints:
        return self.tries.patterns(devices, self.slots)


class Kept(NamedTuple):
    """An earlier plan, to which devices are added."""

    tries: Tries
    roll_call: int | None
    devices: int  # how many it names; they come before all others


NOTHING_KEPT = Kept(Tries(*np.zeros((3, 0), int)), None, 0)


@jitable
def next_try(patterns: Ints, device: int, slot: int) -> tuple[int, int]:
    """The first slot from `slot` on in which a device without its ACK sends, and its channels.

    Once the plan has run out, the device backs off, and goes round the channels of its tries. So
    any plan drains, even if packets were lost or devices woke in different slots. A device that
    never sends gets a mask of 0.
    """
    start = tries = 0
    for column in range(patterns.shape[1]):
        entry = int(patterns[device, column])
        start += 1 + (entry >> MAX_CHANNELS)
        if entry & MASK:
            if start > slot:
                return start - 1, entry & MASK
            tries += 1
    turn, window = 0, FIRST_WINDOW
    while start + _pause(device, turn) % window < slot:
        turn, start, window = turn + 1, start + window, min(2 * window, LAST_WINDOW)
    mask, skipped = 0, turn % max(tries, 1)
    for column in range(patterns.shape[1]):
        if skipped >= 0 and patterns[device, column] & MASK:
            mask, skipped = int(patterns[device, column]) & MASK, skipped - 1
    return start + _pause(device, turn) % window, mask


@jitable
def pattern_at(patterns: Ints, device: int, slot: int) -> int:
    """The channels on which a device without its ACK sends, `slot` slots after it woke."""
    due, mask = next_try(patterns, device, slot)
    return mask if due == slot else 0


@jitable
def _pause(device: int, turn: int) -> int:
    """32 bits that look random, from arithmetic that a microcontroller repeats."""
    bits = (int(device) + 1) * MIXER + turn & 0xFFFFFFFF
    for _ in range(2):
        bits = (bits ^ bits >> 16) * MIXER & 0xFFFFFFFF
    return bits ^ bits >> 16
