"""A round's polls for one engine or several, where one poll returns every quantity."""

from collections.abc import Sequence

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.faults.outliers import Screening
from motewise.sensing.fusion.polls.planning import Demand, Offer, plan_polls
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.polls
_TOKEN_APPEAL = 1e-9


def ask(
    engines: Sequence[Engine], count: int, available: Bools,
    errors: Sequence[float | None] | None = None, importance: Floats | None = None,
    urgent: Bools | None = None,
) -> Ints:  # fmt: skip
    """Up to `count` polls, or fewer if they should bring each RMS error down to its target.

    The engines share their patches, and the first has the costs. `importance` (Q, n) is the factor
    on each sensor's squared error, and `urgent` sensors go first. Quantities count alike in
    relative terms: each gain is divided by that quantity's variance.
    """
    first, total = engines[0], len(available)
    targets = [(q, error) for q, error in enumerate(errors or ()) if error is not None]
    importance = np.ones((len(engines), total)) if importance is None else importance
    pace = max(*(engine.ledger.pace for engine in engines), 0 if targets else count, 1)
    limit = (first.settings.patience or np.inf) * total / pace
    given = np.array([np.isfinite(engine.received) | engine.bounded() for engine in engines])
    # A sensor that has reported anything in this round has had its say.
    free = np.array([engine.pollable & ~engine.ledger.sent for engine in engines])
    free &= available & ~given.any(axis=0)
    due = _due(engines, free, urgent, count, limit, pace)
    given[:, due], free[:, due] = importance[:, due] > 0, False
    appeal = free / first.costs
    for q, engine in enumerate(engines):
        engine.prepare_polls()
        mute = engine.uninformative()
        appeal[q] *= engine.ledger.appeal(limit) * np.where(mute, _TOKEN_APPEAL, 1)
        appeal[q] /= engine.mean_variance() if len(engines) > 1 else 1
        given[q] &= ~mute
    if targets:  # the error is a plain one, so importance only orders the polls
        appeal, importance = appeal * np.maximum(importance, 1), np.sign(importance)
    demand = Demand([engine.poll_problem for engine in engines], appeal, given, importance)
    key = str([engine.kernel_readings for engine in engines])
    offer = plan_polls(first.patches, demand, count - len(due), bool(targets), first.offers, key)
    needs = [
        _needed(engines[q], offer, q, e**2 * importance[q].sum(), len(due)) for q, e in targets
    ]
    polls = np.concatenate([due, offer.sensors[: max(needs, default=count)]])
    offered = np.bincount(polls, minlength=total) > 0
    for engine in engines:
        engine.ledger = engine.ledger._replace(offered=offered & engine.pollable)
    return polls


def _due(
    engines: Sequence[Engine],
    free: Bools,
    urgent: Bools | None,
    count: int,
    limit: float,
    pace: int,
) -> Ints:
    """Polls that do not wait on merit: the surprising, the urgent, the overdue, the maybe stuck."""
    pairs = list(zip(engines, free, strict=True))
    due = [i for engine, own in pairs for i in (engine.ledger.recheck & own).nonzero()[0]]
    if urgent is not None:
        due += [i for i in urgent.nonzero()[0] if free[:, i].any()]
    due += [i for engine, own in pairs for i in engine.ledger.overdue(own, limit, pace)]
    masks = [engine.repeats.suspect(engine.settings.stuck_after) & own for engine, own in pairs]
    due += [i for mask in masks for i in mask.nonzero()[0]][: count // 2]
    return np.array(list(dict.fromkeys(due))[:count], np.int64)


def _needed(engine: Engine, offer: Offer, quantity: int, allowed: float, due: int) -> int:
    """How many of the offered polls should bring a quantity's summed variance to `allowed`."""
    gains, known = offer.gains[:, quantity], int(np.isfinite(engine.received).sum()) + due
    left = (offer.variance[quantity] - np.cumsum(gains) + gains) * _caution(engine)
    # Polls that cannot help this quantity are not spent on it.
    useful = int(np.count_nonzero(np.cumsum(gains[::-1]) > 0))
    needed = int(np.count_nonzero(left[:useful] > allowed))
    if engine.tracks:
        # A model that hears too little never learns that it is too sure.
        fitted = engine.tracks[0].model.rounds
        checks = min(
            _RULES.checks if fitted else _RULES.first,
            len(engine.received) // _RULES.sensors_a_check + 1,
        )
        return max(needed, min(checks - known, useful))
    # The error is then judged from this round's readings, so they come in steps.
    first = max(_RULES.first, round(_RULES.first_roots * len(engine.received) ** 0.5))
    if known < first or not engine.kernels:
        return min(max(first - known, 1), useful)
    return min(needed, known // 2)


def _caution(engine: Engine) -> float:
    """The factor on a model's variance: for its youth, and for this round's surprises so far."""
    if not engine.tracks:
        return _RULES.first_caution
    squares = count = _RULES.check_prior
    for patch, track in zip(engine.patches, engine.tracks, strict=True):
        readings, scale = engine.readings[patch.sensors], track.adaptation.variance_scale
        seen = Screening(track.model, track.prediction, scale, track.outliers, readings)
        if len(seen.told):
            squares, count = (
                squares + seen.residuals @ seen.residuals / scale,
                count + len(seen.told),
            )
        newly_wild = seen.surprising()
        newly_wild[seen.told] = False
        squares += np.count_nonzero(newly_wild) * TUNING.faults.wild**2
    return max(squares / count, 1) * (1 + _RULES.young_rounds / max(engine.rounds, 1))
