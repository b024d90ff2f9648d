"""One scheme through one run, in memory that does not grow with the number of alarms."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from motewise._runtime.compiling import specialised
from motewise._runtime.progress import Advance, unseen
from motewise._runtime.threads import checkpoint
from motewise.alarm.contract import Scheme
from motewise.alarm.simulate.loop import OUTCOMES, run_alarms
from motewise.alarm.simulate.world import World

_CURVE_POINTS = 50
_FIRST_BLOCK, _LARGEST_BLOCK = 2, 16_384
_BLOCK_SECONDS = 0.1


class RunScore(NamedTuple):
    """Means over the scored alarms of one run, and its learning curve."""

    success: float
    own_success: float
    """Share of the woken devices whose own message arrived."""
    undetected: float
    """Share of all alarms that woke nobody; these are not among the scored ones."""
    airtime: float
    """Slots until the alarm is through or given up, pilot and broadcast included."""
    transmissions: float
    pilot_symbols: float
    scored_alarms: int
    alarm: list[int]
    """The alarm at which each stretch of the curve ends."""
    curve: list[float]


MEASURES = RunScore._fields[:6]


def simulate(
    scheme: Scheme,
    world: World,
    first: int = 0,
    advance: Advance = unseen,
    trained_in: World | None = None,
) -> RunScore:
    """Play `world.settings.alarms` alarms from number `first` on. `scheme` learns in place.

    The alarms before the scored ones are those of `trained_in`, if that is given.
    """
    settings = world.settings
    scored = max(1, round(settings.scored_share * settings.alarms))
    points = np.linspace(0, settings.alarms, min(_CURVE_POINTS, settings.alarms) + 1)
    marks = np.append(points.round().astype(np.int64), settings.alarms - scored)
    # Each outcome, and then the undetected alarms, summed up to each mark.
    totals = np.zeros((len(OUTCOMES) + 1, len(marks)), np.int64)
    done, size = 0, _FIRST_BLOCK
    stretches = [(trained_in, int(marks[-1]))] if trained_in else []
    for where, stop in (*stretches, (world, settings.alarms)):
        air, medium, loop = where.air(scheme), where.needed_medium(), compiled_loop(scheme, where)
        while done < stop:
            checkpoint()
            started = time.perf_counter()
            alarms = where.alarms(first + done, min(size, stop - done))
            outcomes = np.empty((len(totals), alarms.size), np.int64)
            outcomes[-1] = alarms.undetected
            loop(scheme, air, alarms, settings.slots, outcomes, medium)
            totals[:, marks >= done + alarms.size] += outcomes.sum(axis=1, keepdims=True)
            for inside in np.flatnonzero((done < marks) & (marks < done + alarms.size)):
                totals[:, inside] += outcomes[:, : marks[inside] - done].sum(axis=1)
            done += alarms.size
            advance(alarms.size)
            # No result depends on a block's size; it is kept short so that Ctrl-C is prompt.
            fitting = int(alarms.size * _BLOCK_SECONDS / (time.perf_counter() - started + 1e-9))
            size = max(1, min(fitting, 32 * size, _LARGEST_BLOCK))
    *means, undetected = (totals[:, -2] - totals[:, -1]) / scored
    mean = dict(zip(OUTCOMES, map(float, means), strict=True))
    return RunScore(
        success=mean["delivered"],
        own_success=mean["arrived"] / mean["woken"],
        undetected=float(undetected / (settings.at_once + undetected)),
        airtime=mean["data_slots"] + settings.pilot_airtime * mean["pilot_phases"],
        transmissions=mean["transmissions"],
        pilot_symbols=mean["pilot_symbols"],
        scored_alarms=scored,
        alarm=(first + marks[1:-1]).tolist(),
        curve=(np.diff(totals[0, :-1]) / np.diff(marks[:-1])).tolist(),
    )


def compiled_loop(scheme: Scheme, world: World) -> Callable[..., None]:
    """`run_alarms` for this scheme and this world's receiver."""
    return specialised(run_alarms, type(scheme), world.network.receiver, allocates=False)
