"""The best plan in which no device sends twice, annealed on the exact miss rate.

A cell is one channel in one slot. If each device has at most one, cells fail independently in a
scene, so every choice of one device is priced exactly by one pass over its scenes.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints, Streams
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.annealing import draw_choice
from motewise.alarm.plan.search.scenes import Scenes, by_device, slices
from motewise.streams import generator, next_bits

# A device that is sure to wake could not be divided out of a product again.
_SUREST = 0.995


class _State(NamedTuple):
    starts: Ints  # (devices + 1,)
    scenes: Array  # (entries,)
    chances: Floats  # (entries,)
    cells: Ints  # (devices,); -1 is silence
    missed: Floats  # (scenes,), weight times the chance that every cell fails
    empty: Floats  # (scenes, cells), the chance of no sender
    odds: Floats  # (scenes, cells), the chance of one sender over that of none
    spoil: Floats  # (scenes, cells), the factor on `missed` if one more device sends there
    arrival: float  # 1 - packet loss


def assign_cells(
    scenes: Scenes,
    devices: int,
    cells: int,
    must_send: bool,
    packet_loss: float,
    heats: Floats,
    streams: Streams,
) -> tuple[float, Ints]:
    """The share lost, and each device's cell or -1 for silence, after a sweep at each heat.

    The cells that deliver most often come first, so that most alarms need only the first slot.
    """
    starts, rows, entries = by_device(scenes.starts, scenes.devices, devices)
    shape = (len(scenes.weights), cells)
    state = _State(
        starts,
        rows,
        np.minimum(scenes.chances[entries], _SUREST),
        np.full(devices, -1),
        scenes.weights.copy(),
        np.ones(shape),
        np.zeros(shape),
        np.full(shape, float(packet_loss)),
        1.0 - packet_loss,
    )
    costs = np.empty(cells + 1)

    def sweep(order: Ints, heats: Floats) -> None:
        for part in slices(np.diff(starts)[order] * (cells + 8), 1e8):
            _sweep(state, order[part], heats, must_send, costs, streams)

    # The start is greedy. Busy devices tend to choose first, in another order on each call.
    shares = scenes.chances * np.repeat(scenes.weights, np.diff(scenes.starts))
    luck = generator(int(next_bits(streams, 0))).uniform(1, 3, devices)
    sweep(np.argsort(-luck * np.bincount(scenes.devices, shares, devices)), np.zeros(1))
    # From then on neighbours follow each other, which keeps their scenes in the cache.
    order = np.argsort(np.append(rows, 0)[(starts[:-1] + starts[1:]) // 2], kind="stable")
    best, lowest = state.cells, np.inf
    for stage in slices(np.full(len(heats), len(rows) + devices), 300_000):
        sweep(order, heats[stage])
        if state.missed.sum() <= lowest:
            useful = scenes.weights @ (state.empty * state.odds)
            ranks = np.argsort(np.argsort(-useful, kind="stable"))
            best, lowest = np.append(ranks, -1)[state.cells], state.missed.sum()
    return float(lowest), best


@kernel(allocates=False)
def _sweep(
    state: _State, order: Ints, heats: Floats, must_send: bool, costs: Floats, streams: Streams
) -> None:
    cells = len(costs) - 1
    for heat in heats:
        for device in order:
            _price(state, device, costs)
            choice = draw_choice(costs, cells if must_send else cells + 1, heat, streams)
            cell = choice if choice < cells else -1
            if cell != state.cells[device]:
                _shift(state, device, state.cells[device], -1.0)
                _shift(state, device, cell, 1.0)
                state.cells[device] = cell


@kernel(allocates=False)
def _price(state: _State, device: int, costs: Floats) -> None:
    """The missed alarms that wake this device, if it took each cell or, last, stayed silent."""
    cells, own = len(costs) - 1, state.cells[device]
    for cell in range(cells):
        costs[cell] = 0.0
    silent = staying = 0.0
    for entry in range(state.starts[device], state.starts[device + 1]):
        scene, chance = state.scenes[entry], state.chances[entry]
        missed = chance * state.missed[scene]
        if own >= 0:
            asleep = 1.0 / (1.0 - chance)
            clear, odds = state.arrival * state.empty[scene, own], state.odds[scene, own]
            missed /= 1.0 - clear * odds
            staying += missed * (1.0 - clear * asleep)
            missed *= 1.0 - clear * asleep * (odds - chance * asleep)
        silent += missed
        for cell in range(cells):
            costs[cell] += missed * state.spoil[scene, cell]
    costs[cells] = silent
    if own >= 0:
        costs[own] = staying


@kernel(allocates=False)
def _shift(state: _State, device: int, cell: int, sign: float) -> None:
    """Add a device to a cell (sign 1) or take it out (sign -1)."""
    if cell < 0:
        return
    for entry in range(state.starts[device], state.starts[device + 1]):
        scene, chance = state.scenes[entry], state.chances[entry]
        empty, odds = state.empty[scene, cell], state.odds[scene, cell]
        before = 1.0 - state.arrival * empty * odds
        asleep = 1.0 / (1.0 - chance)
        empty = min(1.0, empty * (1.0 - chance if sign > 0 else asleep))
        odds = max(0.0, odds + sign * chance * asleep)
        after = 1.0 - state.arrival * empty * odds
        state.empty[scene, cell], state.odds[scene, cell] = empty, odds
        state.spoil[scene, cell] = (1.0 - state.arrival * empty) / after
        state.missed[scene] *= after / before
