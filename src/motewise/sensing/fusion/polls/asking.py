"""A round's polls for one engine or several, where one poll returns every quantity."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.engine import FIRST_READINGS, Engine
from motewise.sensing.fusion.gating import WILD
from motewise.sensing.fusion.polls.greedy import choose
from motewise.sensing.fusion.tracking import screen

_TOKEN_WEIGHT = 1e-9  # of a sensor that tells nothing of the others, so that it comes last
_PATCH_SHARE, _SPARE = 1.5, 3  # a patch offers this many times its share of polls, and so many more
_FIRST_ROOTS = 2.0  # times the root of the number of sensors: the first polls without a model
_MARGIN = 1.2  # on the variance that a stated error is judged by
_TAIL = 8.0  # is added to that margin, over the root of the number of unread sensors
_TAIL_ROUNDS = 3.0  # after which that addition is halved
_CHECKS, _SENSORS_A_CHECK = 3, 8  # polls always test a fitted model, but at most one in so many
_CHECK_PRIOR = 2.0  # the weight of the model against them
_YOUNG_ROUNDS = 3.0  # over the rounds seen, the share added to a model's variance


class Offer(NamedTuple):
    """Polls in order of merit."""

    sensors: Ints
    gains: Floats
    """(polls, Q): the summed variance of each quantity's targets that each poll removes."""
    variance: Floats
    """(Q): the summed variance of this round's readings before any of the polls."""


def ask(
    engines: Sequence[Engine], count: int, available: Bools, costs: Floats, importance: Floats,
    urgent: list[int], errors: Mapping[int, float],
) -> Ints:  # fmt: skip
    """Up to `count` polls, or fewer if they should bring the RMS errors down to these `errors`.

    The Q engines share their patches. `importance` (Q, n) is the factor on each squared error, and
    0 where a sensor lacks the quantity. `urgent` sensors go first. Quantities count alike in
    relative terms: each gain is divided by that quantity's variance.
    """
    pace = max(*[engine.ledger.pace for engine in engines], 0 if errors else count, 1)
    limit = (engines[0].settings.patience or np.inf) * len(available) / pace
    measures, given = importance > 0, np.array([engine.accounted_for() for engine in engines])
    # A sensor that has reported anything in this round has had its say.
    free = available & ~given.any(axis=0) & measures & ~np.array([e.ledger.sent for e in engines])
    due, weights = _due(engines, free, urgent, count, limit, pace), free / costs
    given[:, due], weights[:, due] = measures[:, due], 0
    for engine, weight, informing in zip(engines, weights, given, strict=True):
        engine.prepare_polls()
        mute = engine.uninformative()
        weight *= engine.ledger.weights(limit) * np.where(mute, _TOKEN_WEIGHT, 1)
        informing[mute] = False
        if len(engines) > 1:
            covariance, unit, _ = engine.prospect(0)
            weight /= np.median(covariance.diagonal() * unit**2) or 1
    if errors:  # the error is a plain one, so importance only orders the polls
        weights, importance = weights * np.maximum(importance, 1), np.sign(importance)
    offer = _plan(engines, np.array([weights, given, importance]), count - len(due), bool(errors))
    needs = [_needed(engines[q], offer, q, errors[q], measures[q], len(due)) for q in errors]
    polls = np.array([*due, *offer.sensors[: max(needs, default=count)].tolist()], int)
    for engine, own in zip(engines, measures, strict=True):
        engine.offer(polls[own[polls]])
    return polls


def _plan(engines: Sequence[Engine], demand: Floats, count: int, for_now: bool) -> Offer:
    """The best `count` of the patches' offers. Later rounds do not count if it is `for_now`.

    `demand` (3, Q, n) holds the weights on the gains, who has been read, and the importances.
    """
    patches, offers, wanted, made = engines[0].patches, engines[0].offers, demand[0].any(axis=0), []
    if len(patches) == 1:
        return _offer(engines, 0, demand, count, for_now)
    share = _PATCH_SHARE * count / max(wanted.sum(), 1)
    for index, patch in enumerate(patches):
        own = demand.take(patch.sensors, 2)
        own[0, :, patch.core :] = 0  # its neighbours are for other patches to offer
        quota = min(count, int(share * np.count_nonzero(wanted[patch.own])) + _SPARE)
        key = own.tobytes(), quota, for_now, [engine.kernel_readings for engine in engines]
        if index not in offers or offers[index][0] != key:
            offers[index] = key, _offer(engines, index, own, quota, for_now)
        made.append(offers[index][1])
    # A patch's later polls assume its earlier ones, so they must not outrank them.
    worths = [np.vecdot(offer.gains, demand[0].T[offer.sensors]) for offer in made]
    best = np.argsort(-np.concatenate([*map(np.minimum.accumulate, worths)]), kind="stable")[:count]
    polls, gains, variances = zip(*made, strict=True)
    return Offer(np.concatenate(polls)[best], np.concatenate(gains)[best], np.sum(variances, 0))


def _offer(
    engines: Sequence[Engine], index: int, demand: Floats, count: int, for_now: bool
) -> Offer:
    """One patch's polls. The targets are its own sensors now, and their differences later."""
    (sensors, core), (weights, given, importance) = engines[0].patches[index], demand
    size = len(sensors)
    tables = np.zeros((len(engines), size, size + core * (2 - for_now)))
    variance = np.zeros(len(engines))
    for q, engine in enumerate(engines):
        (covariance, unit, later), roots = engine.prospect(index), np.sqrt(importance[q, :core])
        table, scale = tables[q], unit[:core] * roots
        table[:, :size], table[:, size : size + core] = covariance, covariance[:, :core] * scale
        variance[q] = covariance.diagonal()[:core] @ scale**2
        if later is not None and not for_now:
            common = later @ (unit / size)
            table[:, size + core :] = later[:, :core] * scale - common[:, None] * roots
    polls, gains, had = choose(tables, weights, given > 0, count)
    return Offer(sensors[polls], gains, variance - had)


def _due(
    engines: Sequence[Engine], free: Bools, urgent: list[int], count: int, limit: float,
    pace: int,
) -> list[int]:  # fmt: skip
    """Polls that do not wait on merit: the surprising, the urgent, the overdue, the maybe stuck."""
    surprising, overdue, suspect = [], [], []
    for engine, own in zip(engines, free, strict=True):
        surprising += (engine.ledger.recheck & own).nonzero()[0].tolist()
        overdue += engine.ledger.overdue(own, limit, pace).tolist()
        suspect += [i for i in engine.repeats.suspects(engine.settings.stuck_after) if own[i]]
    urgent = [i for i in urgent if free[:, i].any()]
    return list(dict.fromkeys(surprising + urgent + overdue + suspect[: count // 2]))[:count]


def _needed(
    engine: Engine, offer: Offer, quantity: int, error: float, measures: Bools, due: int
) -> int:
    """How many of the offered polls should bring a quantity's RMS error down to `error`."""
    gains, total = offer.gains[:, quantity], int(np.count_nonzero(measures))
    known = int(np.isfinite(engine.received).sum()) + due
    # The error of a few unread sensors can be far above its mean, above all for a young model.
    unread = np.maximum(total - known - np.arange(len(gains)), 1)
    tail = _MARGIN + _TAIL / (1 + engine.rounds / _TAIL_ROUNDS) / np.sqrt(unread)
    left = (offer.variance[quantity] - np.cumsum(gains) + gains) * tail * _caution(engine)
    # Polls that cannot help this quantity are not spent on it.
    useful = int(np.count_nonzero(np.cumsum(gains[::-1]) > 0))
    needed = int(np.count_nonzero(left[:useful] > error**2 * total))
    if engine.tracks:
        # A model that hears too little never learns that it is too sure.
        checks = _CHECKS if engine.tracks[0].model.rounds else FIRST_READINGS
        checks = min(checks, len(measures) // _SENSORS_A_CHECK + 1)
        return max(needed, min(checks - known, useful))
    # The error is then judged from this round's readings, so they come in steps.
    first = max(FIRST_READINGS, round(_FIRST_ROOTS * len(measures) ** 0.5))
    if known < first or not engine.kernels:
        return min(max(first - known, 1), useful)
    return min(needed, known // 2)


def _caution(engine: Engine) -> float:
    """The factor on a model's variance: for its youth, and for this round's surprises so far."""
    squares = count = _CHECK_PRIOR
    for patch, track in zip(engine.patches, engine.tracks, strict=False):
        seen = screen(track, engine.readings[patch.sensors])
        if len(seen.told):
            squares += float(np.sum(seen.innovation.residuals**2)) / seen.scale
            count += len(seen.told)
        squares += int(np.sum(seen.surprising() & ~seen.believed())) * WILD**2
    return max(squares / count, 1) * (
        1 + _YOUNG_ROUNDS * bool(engine.tracks) / max(engine.rounds, 1)
    )
