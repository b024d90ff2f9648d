"""The best plan on the papers' channel in which no device sends twice.

A cell is one channel in one slot. If each device has at most one, cells fail independently in a
scene, so every choice of one device is priced exactly by one pass over its scenes.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.compiling import jitable
from motewise.alarm.plan.search.annealing import anneal
from motewise.alarm.plan.search.scenes import Scenes, by_device, span

_SUREST = 0.995  # a device that is sure to wake could not be divided out of a product again
_HOTTEST, _COLDEST = 0.18, 0.008
_STEPS, _MOST_SWEEPS, _ROUND_SWEEPS = 3.3e7, 5000, 500


class CellLandscape(NamedTuple):
    """A `Landscape` whose choices are the cells and, last, silence."""

    starts: Ints  # (devices + 1,)
    scenes: Array  # (entries,)
    chances: Floats  # (entries,)
    chosen: Ints  # (devices,)
    missed: Floats  # (scenes,), weight times the chance that every cell fails
    empty: Floats  # (scenes, cells), the chance of no sender
    odds: Floats  # (scenes, cells), the chance of one sender over that of none
    spoil: Floats  # (scenes, cells), the factor on `missed` if one more device sends there
    arrival: float  # 1 - packet loss

    def price(self, device: int, costs: Floats) -> None:
        silence, own = len(costs) - 1, self.chosen[device]
        silent = staying = 0.0
        for entry in span(self.starts, device):
            scene, chance = self.scenes[entry], self.chances[entry]
            missed = chance * self.missed[scene]
            if own < silence:  # divide the device out of its own cell
                asleep = 1 / (1 - chance)
                clear, odds = self.arrival * self.empty[scene, own], self.odds[scene, own]
                missed /= 1 - clear * odds
                staying += missed * (1 - clear * asleep)
                missed *= 1 - clear * asleep * (odds - chance * asleep)
            silent += missed
            for cell in range(silence):
                costs[cell] += missed * self.spoil[scene, cell]
        costs[own], costs[silence] = staying, silent

    def move(self, device: int, choice: int) -> None:
        if choice != self.chosen[device]:
            _shift(self, device, -1)
            self.chosen[device] = choice
            _shift(self, device, 1)

    def settle(self, last: bool) -> None:
        """Moves are exact."""


@jitable
def _shift(cells: CellLandscape, device: int, sign: int) -> None:
    """Add a device to its cell (sign 1) or take it out (sign -1)."""
    if cells.chosen[device] == cells.empty.shape[1]:
        return
    for entry in span(cells.starts, device):
        scene, chance = cells.scenes[entry], cells.chances[entry]
        at, asleep = (scene, cells.chosen[device]), 1 / (1 - chance)
        before = 1 - cells.arrival * cells.empty[at] * cells.odds[at]
        empty = cells.empty[at] = min(1, cells.empty[at] * (1 - chance if sign > 0 else asleep))
        odds = cells.odds[at] = max(0, cells.odds[at] + sign * chance * asleep)
        after = 1 - cells.arrival * empty * odds
        cells.spoil[at] = (1 - cells.arrival * empty) / after
        cells.missed[scene] *= after / before


def assign_cells(
    scenes: Scenes,
    devices: int,
    count: int,
    must_send: bool,
    packet_loss: float,
    scale: float,
    rng: np.random.Generator,
) -> Ints:
    """Each device's cell, or `count` for silence. The work grows with `scale`.

    The cells that deliver most often come first, so that most alarms need only the first slot.
    """
    starts, rows, entries = by_device(scenes.starts, scenes.devices, devices)
    chances = np.minimum(scenes.chances[entries], _SUREST)
    # Neighbours follow each other, which keeps their scenes in the cache.
    order = np.argsort(np.append(rows, 0)[(starts[:-1] + starts[1:]) // 2], kind="stable")
    tolls = np.ones((devices, count + 1))
    tolls[:, count] = np.inf if must_send else 1
    sweep_cost = (len(rows) + 20 * devices) * (1 + count / 12)
    sweeps = max(5, int(scale * min(_STEPS / sweep_cost, _MOST_SWEEPS)))
    rounds = max(1, sweeps // min(20 + 8 * devices, _ROUND_SWEEPS))  # small problems start anew
    heats = np.append(np.geomspace(_HOTTEST, _COLDEST, sweeps // rounds), [0, 0, 0])

    def annealed(_: int) -> CellLandscape:
        empty, odds, spoil = (
            np.full((len(scenes.weights), count), at) for at in (1.0, 0.0, packet_loss)
        )
        silent = np.full(devices, count)
        cells = CellLandscape(
            starts,
            rows,
            chances,
            silent,
            scenes.weights.copy(),
            empty,
            odds,
            spoil,
            1 - packet_loss,
        )
        anneal(cells, order, tolls, heats, rng)
        return cells

    best = min(map(annealed, range(rounds)), key=lambda cells: cells.missed.sum())
    useful = scenes.weights @ (best.empty * best.odds)
    return np.append(np.argsort(-useful, kind="stable").argsort(), count)[best.chosen]
