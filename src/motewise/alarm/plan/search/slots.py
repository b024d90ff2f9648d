"""Plans in which a device may send several times, annealed one slot at a time.

Only alarms that all other slots miss bear on a slot's choices. Each visit to a slot draws a fresh
sample of those, so a miss rate of 0.001 costs little more than one of 0.1, and no sample is fitted
for long.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.annealing import draw_choice
from motewise.alarm.plan.search.exact_scenes import sampled_misses
from motewise.alarm.plan.search.sampling import (
    count_bits,
    draw_misses,
    list_senders,
    new_draws,
    share_out,
    stencils,
)
from motewise.alarm.plan.search.scenes import Scenes, by_device, slices
from motewise.streams import next_below, next_uniform

# A transmission must save this share of the misses that wake its device, or it is dropped.
_SPARE = 0.002
_SWEEPS = 3
_MOST_LISTED = 4e7  # bounds the memory


class Goal(NamedTuple):
    """What a plan is for."""

    channels: int
    slots: int
    multi_channel: bool
    packet_loss: float
    every_message: bool = False

    @property
    def must_send(self) -> bool:
        """Whether each device needs one of the first slots, as no later ones will carry it."""
        return self.slots > 1 and not self.every_message


class _Slot(NamedTuple):
    starts: Ints  # (devices + 1,)
    alarms: Array  # (entries,), those that wake each device
    masks: Ints  # (devices,)
    must_send: Bools  # (devices,)
    counts: Array  # (alarms, channels), of senders
    crowds: Array  # (alarms, 3), masks of the channels with 0, 1 and 2 senders
    all_lost: Floats  # (channels + 2,), the chance of losing n packets
    multi_channel: bool


def refine_slot(
    scenes: Scenes, plan: Ints, slot: int, goal: Goal, work: float, heat: float, streams: Streams
) -> None:
    """Choose one slot of `plan` anew, for about `work` draws of 64 alarms at one device."""
    others = np.delete(plan, slot, axis=1)
    starts, devices = _missed_alarms(scenes, others, goal.packet_loss, work, streams)
    device_starts, alarms, _ = by_device(starts, devices, len(plan))
    crowds = np.zeros((len(starts) - 1, 3), np.uint16)
    crowds[:, 0] = 2**goal.channels - 1
    state = _Slot(
        device_starts,
        alarms,
        np.zeros(len(plan), np.int64),
        (others.sum(axis=1) == 0) & goal.must_send,
        np.zeros((len(crowds), goal.channels), np.int32),
        crowds,
        np.power(float(goal.packet_loss), np.arange(goal.channels + 2)),
        goal.multi_channel,
    )
    parts = list(slices(np.diff(device_starts) * goal.channels, 1e8))
    for part in parts:
        _adopt(state, part.start, plan[part, slot].copy())
    for _ in range(_SWEEPS):
        for part in parts:
            _sweep(state, part.start, part.stop, heat, np.empty(goal.channels + 1), streams)
    plan[:, slot] = state.masks


def _missed_alarms(
    scenes: Scenes, plan: Ints, packet_loss: float, work: float, streams: Streams
) -> tuple[Ints, Array]:
    """A sample of the alarms that a plan misses, as lists of woken devices."""
    senders = list_senders(plan)
    sizes = np.diff(scenes.starts)
    words = work / float(scenes.weights @ sizes + senders.cell_count)
    # Listing a miss costs more than drawing a word, so a trial finds how many are affordable.
    trial = max(words / 32, 8.0)
    repeats = share_out(scenes.weights, trial, next_uniform(streams, 0))
    listed = int(sampled_misses(scenes, senders, packet_loss, repeats, streams) @ (sizes + 8))
    words = max(8.0, min(words, trial * min(work, _MOST_LISTED) / (listed + 1)))

    repeats = share_out(scenes.weights, words, next_uniform(streams, 0))
    draws = new_draws(scenes, senders, int(2 * (listed + 50 * sizes.max()) * words / trial))
    kept, flips = 0, stencils()
    for part in slices(repeats * sizes, 2e7):
        kept = draw_misses(
            scenes, senders, packet_loss, part.start, repeats[part], flips, streams, draws, kept
        )
    return draws.starts[: kept + 1], draws.devices[: draws.starts[kept]]


@kernel(allocates=False)
def _adopt(state: _Slot, first: int, masks: Ints) -> None:
    for index in range(len(masks)):
        _change(state, first + index, masks[index])


@kernel(allocates=False)
def _sweep(
    state: _Slot, first: int, last: int, heat: float, costs: Floats, streams: Streams
) -> None:
    """Offer each device a base pattern, or that pattern with any one channel flipped."""
    channels = len(costs) - 1
    for device in range(first, last):
        own = state.masks[device]
        base = 0
        if state.multi_channel and own:
            base = own & ~(1 << next_below(streams, 0, channels))
        _price(state, device, base, costs)
        for choice in range(channels + 1):
            mask = base ^ (1 << choice) if choice < channels else base
            # Half an alarm keeps a device where it is when the sample has nothing to say.
            costs[choice] += 0.0 if mask == own else 0.5
            costs[choice] *= 1.0 + _SPARE * count_bits(np.uint64(mask))
            if mask == 0 and state.must_send[device]:
                costs[choice] = np.inf
        choice = draw_choice(costs, channels + 1, heat, streams)
        _change(state, device, base ^ (1 << choice) if choice < channels else base)


@kernel(allocates=False)
def _price(state: _Slot, device: int, base: int, costs: Floats) -> None:
    """The misses among a device's alarms with each channel of `base` flipped and, last, none."""
    channels, own = len(costs) - 1, state.masks[device]
    for channel in range(channels):
        costs[channel] = 0.0
    unflipped = 0.0
    for entry in range(state.starts[device], state.starts[device + 1]):
        alarm = state.alarms[entry]
        one = np.int64(state.crowds[alarm, 1])
        free = state.crowds[alarm, 0] | one & own
        taken = one & ~own | state.crowds[alarm, 2] & own
        solos = taken & ~base | free & base
        count = count_bits(np.uint64(solos))
        now = state.all_lost[count]
        better, worse = state.all_lost[count + 1] - now, state.all_lost[max(count - 1, 0)] - now
        unflipped += now
        if better or worse:
            gained = (free | taken) & ~solos
            for channel in range(channels):
                costs[channel] += (gained >> channel & 1) * better + (solos >> channel & 1) * worse
    for channel in range(channels):
        costs[channel] += unflipped
    costs[channels] = unflipped


@kernel(allocates=False)
def _change(state: _Slot, device: int, mask: int) -> None:
    for channel in range(state.counts.shape[1]):
        step = (mask >> channel & 1) - (state.masks[device] >> channel & 1)
        if step:
            bit = 1 << channel
            for entry in range(state.starts[device], state.starts[device + 1]):
                alarm = state.alarms[entry]
                count = state.counts[alarm, channel] + step
                state.counts[alarm, channel] = count
                for size in range(3):
                    state.crowds[alarm, size] = (
                        np.int64(state.crowds[alarm, size]) & ~bit | (count == size) * bit
                    )
    state.masks[device] = mask
