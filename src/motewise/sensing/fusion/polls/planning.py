"""One list of polls for the whole network and all its quantities, from its patches' offers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.geometry import Patch
from motewise.sensing.fusion.polls.greedy import choose
from motewise.sensing.fusion.tracking import Track
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.polls


class Prospect(NamedTuple):
    """What a patch's readings would tell, before any is taken."""

    covariance: Floats
    """(n, n): of the readings, each in a unit of its own."""
    unit: Floats
    """(n): the size of that unit."""
    later: Floats | None
    """(n, n): the readings' covariance with the field a little later, if there is a model."""


def prospect(track: Track) -> Prospect:
    model, (_, (mean, covariance), cross), wild = track.model, track.prediction, track.outliers
    unit = model.unit_at(mean) * track.adaptation.variance_scale**0.5
    later = model.lookahead @ cross.reshape(len(mean), 3, len(mean))
    if wild:  # a wild sensor tells nothing of the others, and is polled for its own sake
        pairs = np.outer(*[np.where(wild.offset, 1e-6, 1)] * 2)
        own = np.diag(wild.worth_a_poll() * (model.scale.span / unit) ** 2)
        covariance, later = covariance * pairs + own, later * pairs
    return Prospect(covariance, unit, later)


class Demand(NamedTuple):
    """What Q quantities want of the polls. The arrays are (Q, n)."""

    prospects: Sequence[Callable[[int], Prospect]]
    """By the patch's index."""
    appeal: Floats
    given: Bools
    importance: Floats
    """The factor on each sensor's squared error."""
    for_now: bool
    """Whether later rounds do not count."""


class Offer(NamedTuple):
    """Polls in order of merit."""

    sensors: Ints
    gains: Floats
    """(polls, Q): the summed variance of each quantity's targets that each poll removes."""
    variance: Floats
    """(Q): the summed variance of this round's readings before any of them, if it is `for_now`."""


Offers = dict[int, tuple[object, Offer]]
"""Each patch's last offer in the open round, with what it was made for."""


def plan_polls(
    patches: tuple[Patch, ...], demand: Demand, count: int, offers: Offers, key: object
) -> Offer:
    """Up to `count` polls. `offers` are reused while `key` says that the prospects are the same."""
    if len(patches) == 1:
        return _offer(demand, 0, patches[0].core, count, swaps=not demand.for_now)
    wanted, made = np.logical_or.reduce(demand.appeal), []
    stacked = np.array([demand.appeal, demand.given, demand.importance])
    share = _RULES.patch_share * count / max(int(np.count_nonzero(wanted)), 1)
    for index, (sensors, core) in enumerate(patches):
        own = stacked.take(sensors, 2)
        quota = min(count, int(share * np.count_nonzero(wanted[sensors[:core]])) + _RULES.spare)
        mark = own.tobytes(), quota, demand.for_now, key
        if index not in offers or offers[index][0] != mark:
            own[0, :, core:] = 0  # its neighbours are for other patches to offer
            part = demand._replace(appeal=own[0], given=own[1] > 0, importance=own[2])
            offer = _offer(part, index, core, quota)
            offers[index] = mark, Offer(sensors[offer.sensors], *offer[1:])
        made.append(offers[index][1])
    # A patch's later polls assume its earlier ones, so they must not outrank them.
    worths = [np.vecdot(offer.gains, demand.appeal.T[offer.sensors]) for offer in made]
    best = np.argsort(-np.concatenate(list(map(np.minimum.accumulate, worths))), kind="stable")
    polls, removed, variances = zip(*made, strict=True)
    best, total = best[:count], np.sum(variances, axis=0)
    return Offer(np.concatenate(polls)[best], np.concatenate(removed)[best], total)


def _offer(demand: Demand, index: int, core: int, count: int, swaps: bool = False) -> Offer:
    """One patch's polls, for its own part of a demand.

    The targets are its `core` sensors now, and their differences a little later.
    """
    prospects, appeal, given, importance, for_now = demand
    size, roots = appeal.shape[1], np.sqrt(importance[:, :core])
    ahead = [prospect_of(index) for prospect_of in prospects]
    looks_ahead = not for_now and any(one.later is not None for one in ahead)
    tables = np.empty((len(ahead), size, size + core * (1 + looks_ahead)))
    variance = np.zeros(len(ahead))
    for q, (covariance, unit, later) in enumerate(ahead):
        table, weights = tables[q], unit[:core] * roots[q]
        table[:, :size], table[:, size : size + core] = covariance, covariance[:, :core] * weights
        if for_now:
            variance[q] = covariance.diagonal()[:core] @ weights**2
        elif later is None:
            table[:, size + core :] = 0
        else:
            common = later @ (unit / size)
            table[:, size + core :] = later[:, :core] * weights - common[:, None] * roots[q]
    polls, gains, had = choose(tables, appeal, given, count, swaps and count > 1)
    return Offer(polls, gains, variance - had)
