"""One list of polls for the whole network, from the best offers of its patches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.polls.greedy import choose
from motewise.sensing.fusion.tracking import Track
from motewise.sensing.fusion.tuning import TUNING


class Offer(NamedTuple):
    """Polls in order of merit."""

    sensors: Ints
    gains: Floats
    """The summed variance of this round's readings that each removes."""
    variance: float
    """The summed variance before any of them."""


Problem = Callable[[int], tuple[Floats, Floats]]
"""From a patch's index to the `covariance` and `targets` of `greedy.choose`."""

Offers = dict[int, tuple[bytes, Offer]]
"""Each patch's last offer, under what it was made for. It holds while the problem does."""


def poll_problem(track: Track, core: int) -> tuple[Floats, Floats]:
    """The readings' covariance, and theirs with what polls should reveal, in the readings' unit.

    That is the first `core` sensors now, and how they will differ from each other a little later.
    """
    model, (_, readings, cross), adaptation, wild = track
    unit, count = model.unit_at(readings.mean) * np.sqrt(adaptation.variance_scale), len(cross)
    if wild:
        unit[wild.offset != 0] *= 1e-6  # it tells nothing of the others
    pairs = unit[:, None] * unit
    covariance = readings.covariance * pairs
    if wild:
        doubt = wild.trust * (1 - wild.trust) * np.minimum(wild.offset**2, 1) / 4
        covariance.flat[:: count + 1] += (wild.recheck + wild.jumps + doubt) * model.scale.span**2
    lasting = TUNING.polls.lookahead * np.exp(-model.rates * TUNING.polls.horizon)
    later = lasting @ cross.reshape(count, 3, count) * pairs
    later -= later.sum(axis=1, keepdims=True) / count
    return covariance, np.concatenate([covariance[:, :core], later[:, :core]], axis=1)


def plan_polls(
    patches: tuple[Patch, ...], problem: Problem, appeal: Floats, given: Bools, count: int,
    for_now: bool, offers: Offers,
) -> Offer:  # fmt: skip
    """Up to `count` polls beside those `given`. With `for_now`, later rounds do not count."""
    whole = len(patches) == 1
    share = TUNING.polls.patch_share * count / max(int(np.count_nonzero(appeal)), 1)
    for index, patch in enumerate(patches):
        local, known = appeal[patch.sensors], np.flatnonzero(given[patch.sensors])
        local[patch.core :] = 0
        quota = min(count, int(share * np.count_nonzero(local)) + 3)
        key = local.tobytes() + known.tobytes() + f"{quota} {for_now}".encode()
        if index not in offers or offers[index][0] != key:
            covariance, targets = problem(index)
            targets = targets[:, : patch.core] if for_now else targets
            swaps = int(whole and not for_now)
            chosen, gains, had = choose(covariance, targets, local, known, quota, swaps)
            variance = float(covariance.diagonal()[: patch.core].sum() - had.sum())
            offers[index] = key, Offer(patch.sensors[chosen], gains, variance)
    made = [offers[index][1] for index in range(len(patches))]
    if whole:
        return made[0]
    # A patch's later polls assume its earlier ones, so they must not outrank them.
    worth = np.concatenate([np.minimum.accumulate(o.gains * appeal[o.sensors]) for o in made])
    best = np.argsort(-worth, kind="stable")[:count]
    sensors, gains = (np.concatenate([offer[part] for offer in made])[best] for part in (0, 1))
    return Offer(sensors, gains, sum(offer.variance for offer in made))
