"""A round's polls for one engine or several, where one poll returns every quantity."""

from collections.abc import Sequence

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.polls.planning import Demand, Offer, plan_polls
from motewise.sensing.fusion.tracking import screen
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.polls
_TOKEN_APPEAL = 1e-9


def ask(
    engines: Sequence[Engine], count: int, available: Bools, costs: Floats, measures: Bools,
    importance: Floats, urgent: list[int], errors: Sequence[float | None],
) -> Ints:  # fmt: skip
    """Up to `count` polls, or fewer if they should bring each RMS error down to its target.

    The Q engines share their patches. `measures` (Q, n) says which sensors have each quantity,
    `importance` (Q, n) is the factor on their squared errors, and `urgent` sensors go first.
    Quantities count alike in relative terms: each gain is divided by that quantity's variance.
    """
    first, targets = engines[0], [(q, error) for q, error in enumerate(errors) if error is not None]
    pace = max(*[engine.ledger.pace for engine in engines], 0 if targets else count, 1)
    limit = (first.settings.patience or np.inf) * len(available) / pace
    given = [engine.accounted_for() for engine in engines]
    for known in given:  # a sensor that has reported anything in this round has had its say
        available = available & ~known
    free = [available & measures[q] & ~engine.ledger.sent for q, engine in enumerate(engines)]
    due = _due(engines, free, urgent, count, limit, pace)
    appeal, informing = np.empty(measures.shape), np.array(given)
    for q, engine in enumerate(engines):
        engine.prepare_polls()
        appeal[q] = free[q] * engine.ledger.appeal(limit) / costs
        if due:
            informing[q, due], appeal[q, due] = measures[q, due], 0
        if np.count_nonzero(mute := engine.uninformative()):
            informing[q, mute], appeal[q, mute] = False, _TOKEN_APPEAL * appeal[q, mute]
        if len(engines) > 1:
            covariance, unit, _ = engine.prospect(0)
            appeal[q] /= np.median(covariance.diagonal() * unit**2) or 1
    if targets:  # the error is a plain one, so importance only orders the polls
        appeal, importance = appeal * np.maximum(importance, 1), np.sign(importance)
    demand = Demand([e.prospect for e in engines], appeal, informing, importance, bool(targets))
    key = [engine.kernel_readings for engine in engines]
    offer = plan_polls(first.patches, demand, count - len(due), first.offers, key)
    needs = [_needed(engines[q], offer, q, error, measures[q], len(due)) for q, error in targets]
    polls, offered = offer.sensors[: max(needs, default=count)], np.zeros(len(available), bool)
    polls = np.append(due, polls) if due else polls
    offered[polls] = True
    for q, engine in enumerate(engines):
        engine.ledger = engine.ledger._replace(offered=offered & measures[q])
    return polls


def _due(
    engines: Sequence[Engine], free: list[Bools], urgent: list[int], count: int, limit: float,
    pace: int,
) -> list[int]:  # fmt: skip
    """Polls that do not wait on merit: the surprising, the urgent, the overdue, the maybe stuck."""
    surprising, overdue, suspect = [], [], []
    for engine, own in zip(engines, free, strict=True):
        surprising += (engine.ledger.recheck & own).nonzero()[0].tolist()
        overdue += engine.ledger.overdue(own, limit, pace).tolist()
        suspect += [i for i in engine.repeats.suspects(engine.settings.stuck_after) if own[i]]
    urgent = [i for i in urgent if any(own[i] for own in free)]
    return list(dict.fromkeys(surprising + urgent + overdue + suspect[: count // 2]))[:count]


def _needed(
    engine: Engine, offer: Offer, quantity: int, error: float, measures: Bools, due: int
) -> int:
    """How many of the offered polls should bring a quantity's RMS error down to `error`."""
    gains, total = offer.gains[:, quantity], int(np.count_nonzero(measures))
    known = int(np.isfinite(engine.received).sum()) + due
    # The error of a few unread sensors can be far above its mean, above all for a young model.
    unread = np.maximum(total - known - np.arange(len(gains)), 1)
    tail = _RULES.margin + _RULES.tail / (1 + engine.rounds / _RULES.tail_rounds) / np.sqrt(unread)
    left = (offer.variance[quantity] - np.cumsum(gains) + gains) * tail * _caution(engine)
    # Polls that cannot help this quantity are not spent on it.
    useful = int(np.count_nonzero(np.cumsum(gains[::-1]) > 0))
    needed = int(np.count_nonzero(left[:useful] > error**2 * total))
    if engine.tracks:
        # A model that hears too little never learns that it is too sure.
        checks = _RULES.checks if engine.tracks[0].model.rounds else _RULES.first
        checks = min(checks, len(measures) // _RULES.sensors_a_check + 1)
        return max(needed, min(checks - known, useful))
    # The error is then judged from this round's readings, so they come in steps.
    first = max(_RULES.first, round(_RULES.first_roots * len(measures) ** 0.5))
    if known < first or not engine.kernels:
        return min(max(first - known, 1), useful)
    return min(needed, known // 2)


def _caution(engine: Engine) -> float:
    """The factor on a model's variance: for its youth, and for this round's surprises so far."""
    if not engine.tracks:
        return 1
    squares = count = _RULES.check_prior
    for patch, track in zip(engine.patches, engine.tracks, strict=True):
        seen = screen(track, engine.readings[patch.sensors])
        if len(seen.told):
            squares += float(np.sum(seen.innovation.residuals**2)) / seen.scale
            count += len(seen.told)
        squares += int(np.sum(seen.surprising() & ~seen.believed())) * TUNING.faults.wild**2
    return max(squares / count, 1) * (1 + _RULES.young_rounds / max(engine.rounds, 1))
