"""One list of polls for the whole network and all its quantities, from its patches' offers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.polls.greedy import choose_for_all
from motewise.sensing.fusion.tracking import Track
from motewise.sensing.fusion.tuning import TUNING


class Offer(NamedTuple):
    """Polls in order of merit."""

    sensors: Ints
    gains: Floats
    """(polls, Q): the summed variance of each quantity's targets that each poll removes."""
    variance: Floats
    """(Q): the summed variance of this round's readings before any of them."""


class Demand(NamedTuple):
    """What Q quantities want of the polls. The arrays are (Q, n)."""

    problems: Sequence[Callable[[int], tuple[Floats, Floats]]]
    """From a patch's index to its `poll_problem`."""
    appeal: Floats
    given: Bools
    importance: Floats
    """The factor on each sensor's squared error."""


Offers = dict[int, tuple[bytes, Offer]]
"""Each patch's last offer, under what it was made for. It holds while the problem does."""


def poll_problem(track: Track) -> tuple[Floats, Floats]:
    """The readings' covariance, and theirs with how the sensors will differ a little later.

    Both are (n, n), in the readings' unit.
    """
    model, (_, readings, cross), wild = track.model, track.prediction, track.outliers
    unit = model.unit_at(readings.mean) * np.sqrt(track.adaptation.variance_scale)
    if wild:
        unit[wild.offset != 0] *= 1e-6  # it tells nothing of the others
    pairs, count = unit[:, None] * unit, len(unit)
    covariance = readings.covariance * pairs
    if wild:
        covariance.flat[:: count + 1] += wild.worth_a_poll() * model.scale.span**2
    lasting = TUNING.polls.lookahead * np.exp(-model.rates * TUNING.polls.horizon)
    later = lasting @ cross.reshape(count, 3, count) * pairs
    later -= later.sum(axis=1, keepdims=True) / count
    return covariance, later


def plan_polls(
    patches: tuple[Patch, ...], demand: Demand, count: int, for_now: bool, offers: Offers, key: str
) -> Offer:
    """Up to `count` polls. With `for_now`, later rounds do not count.

    `offers` are reused while `key`, which stands for the problems, is the same.
    """
    whole, wanted = len(patches) == 1, demand.appeal.sum(axis=0)
    share = TUNING.polls.patch_share * count / max(int(np.count_nonzero(wanted)), 1)
    for index, patch in enumerate(patches):
        appeal, given = demand.appeal.take(patch.sensors, 1), demand.given.take(patch.sensors, 1)
        appeal[:, patch.core :], importance = 0, demand.importance[:, patch.own]
        quota = min(count, int(share * np.count_nonzero(wanted[patch.own])) + 3)
        facts = appeal.tobytes(), given.tobytes(), importance.tobytes()
        mark = b"".join([*facts, f"{quota} {for_now} {key}".encode()])
        if index in offers and offers[index][0] == mark:
            continue
        size, core = len(patch.sensors), patch.core
        tables = np.empty((len(appeal), size, size + core * (2 - for_now)))
        for table, problem, root in zip(tables, demand.problems, np.sqrt(importance), strict=True):
            table[:, :size], later = problem(index)
            np.multiply(table[:, :core], root, out=table[:, size : size + core])
            if not for_now:
                np.multiply(later[:, :core], root, out=table[:, size + core :])
        variance = np.einsum("qii,qi->q", tables[:, :core, :core], importance)
        chosen, gains, had = choose_for_all(tables, appeal, given, quota, whole and not for_now)
        offers[index] = mark, Offer(patch.sensors[chosen], gains, variance - had.sum(axis=0))
    made = [offers[index][1] for index in range(len(patches))]
    if whole:
        return made[0]
    # A patch's later polls assume its earlier ones, so they must not outrank them.
    worths = [(offer.gains * demand.appeal.T[offer.sensors]).sum(axis=1) for offer in made]
    best = np.argsort(-np.concatenate(list(map(np.minimum.accumulate, worths))), kind="stable")
    sensors, removed, variances = zip(*made, strict=True)
    best, total = best[:count], np.sum(variances, axis=0)
    return Offer(np.concatenate(sensors)[best], np.concatenate(removed)[best], total)
