"""The chance of a miss in each scene, in which devices wake independently.

Cells (a channel in a slot) fail independently if no device can use two of them. Otherwise the joint
state of all cells is carried while that is affordable, and alarms are sampled beyond that.
"""

import numpy as np

from motewise._runtime.arrays import Floats, Ints, Streams
from motewise._runtime.compiling import kernel
from motewise.alarm.plan.search.sampling import Senders, draw_misses, new_draws, stencils
from motewise.alarm.plan.search.scenes import Scenes, slices

_MOST_JOINT_CELLS = 10


def options_each(senders: Senders) -> float:
    """How many patterns a device chooses from, on average."""
    return len(senders.chances) / (len(senders.starts) - 1)


def is_disjoint(senders: Senders) -> bool:
    """Whether each device has one fixed cell at most."""
    return options_each(senders) == 1 and bool(np.diff(senders.cell_starts).max() <= 1)


def is_affordable(senders: Senders, entries: float, work: float) -> bool:
    """Whether the exact answer costs no more than a few times `work` in samples would."""
    if is_disjoint(senders):
        return True
    states = 3**senders.cell_count
    return senders.cell_count <= _MOST_JOINT_CELLS and (
        states * options_each(senders) * entries <= 4 * work
    )


def detection(scenes: Scenes) -> Floats:
    """The chance that someone wakes, in each scene."""
    detected = np.empty(len(scenes.weights))
    _detect(scenes, detected)
    return detected


@kernel(allocates=False)
def _detect(scenes: Scenes, detected: Floats) -> None:
    for scene in range(len(detected)):
        someone = 0.0
        for entry in range(scenes.starts[scene], scenes.starts[scene + 1]):
            someone += (1.0 - someone) * scenes.chances[entry]
        detected[scene] = someone


def sampled_misses(
    scenes: Scenes, senders: Senders, packet_loss: float, repeats: Ints, streams: Streams
) -> Ints:
    """The misses in each scene, among `repeats` times 64 alarms."""
    draws = new_draws(scenes, senders)
    for part in slices(repeats * np.diff(scenes.starts) * options_each(senders), 2e7):
        draw_misses(
            scenes, senders, packet_loss, part.start, repeats[part], stencils(), streams, draws, 0
        )
    return draws.misses


def exact_misses(scenes: Scenes, senders: Senders, packet_loss: float) -> Floats:
    """The chance, in each scene, that an alarm is detected and not delivered."""
    failed = np.empty(len(scenes.weights))
    if is_disjoint(senders):
        _fail_apart(scenes, senders, packet_loss, np.empty((2, senders.cell_count)), failed)
    else:
        moves, kinds, solos = _joint_moves(senders)
        odds, all_lost = np.empty((2, len(solos))), np.power(float(packet_loss), solos)
        for part in slices(np.diff(scenes.starts) * len(solos) * options_each(senders), 1e8):
            _fail_jointly(scenes, senders, moves, kinds, all_lost, odds, part.start, failed[part])
    missed = failed - (1 - detection(scenes))
    return np.where(missed > 1e-13 * failed + 1e-16, missed, 0.0)  # below that is rounding


@kernel(allocates=False)
def _fail_apart(
    scenes: Scenes, senders: Senders, packet_loss: float, odds: Floats, failed: Floats
) -> None:
    for scene in range(len(failed)):
        for cell in range(senders.cell_count):
            odds[0, cell], odds[1, cell] = 1.0, 0.0  # of no sender, and of one
        for entry in range(scenes.starts[scene], scenes.starts[scene + 1]):
            device, chance = scenes.devices[entry], scenes.chances[entry]
            for at in range(senders.cell_starts[device], senders.cell_starts[device + 1]):
                cell = senders.cells[at]
                odds[1, cell] += chance * (odds[0, cell] - odds[1, cell])
                odds[0, cell] *= 1.0 - chance
        failed[scene] = 1.0
        for cell in range(senders.cell_count):
            failed[scene] *= 1.0 - (1.0 - packet_loss) * odds[1, cell]


def _joint_moves(senders: Senders) -> tuple[Ints, Ints, Ints]:
    """The state that each kind of pattern leads to, each option's kind, and each state's solos.

    A state has one base 3 digit for each cell: no sender, one, or more.
    """
    options = len(senders.chances)
    sent = np.zeros((options, senders.cell_count), np.int64)
    sent[np.repeat(np.arange(options), np.diff(senders.cell_starts)), senders.cells] = 1
    patterns, kinds = np.unique(sent, axis=0, return_inverse=True)
    places = 3 ** np.arange(senders.cell_count)
    digits = np.arange(3**senders.cell_count)[:, None] // places % 3
    moves = np.array([np.minimum(digits + pattern, 2) @ places for pattern in patterns])
    return moves, kinds, (digits == 1).sum(axis=1)


@kernel(allocates=False)
def _fail_jointly(
    scenes: Scenes,
    senders: Senders,
    moves: Ints,
    kinds: Ints,
    all_lost: Floats,
    odds: Floats,
    first: int,
    failed: Floats,
) -> None:
    states = len(all_lost)
    for scene in range(first, first + len(failed)):
        for state in range(states):
            odds[0, state] = state == 0
        for entry in range(scenes.starts[scene], scenes.starts[scene + 1]):
            device, undecided = scenes.devices[entry], scenes.chances[entry]
            for state in range(states):
                odds[1, state] = odds[0, state]
                odds[0, state] *= 1.0 - undecided
            for option in range(senders.starts[device], senders.starts[device + 1]):
                chance, kind = undecided * senders.chances[option], kinds[option]
                undecided -= chance
                for state in range(states):
                    odds[0, moves[kind, state]] += chance * odds[1, state]
        failed[scene - first] = 0.0
        for state in range(states):
            failed[scene - first] += odds[0, state] * all_lost[state]
