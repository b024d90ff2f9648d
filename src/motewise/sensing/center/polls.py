"""One list of polls for all of a center's quantities, and for its limits."""

from collections.abc import Sequence

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.center.series import Series
from motewise.sensing.fusion.polls.asking import ask

_MISSED_ALERT = 20.0
"""A missed alert weighs as much as this many sensors' usual squared errors."""

_LATE_ENDING = 0.05
"""An alert that ends late weighs this share of a missed one."""

_URGENT = 0.3
"""A sensor this likely to be outside its limits, with no alert, is polled before others."""

_QUIETEST = 0.01
"""The least variance that a sensor is weighed by, as a share of the usual one."""


def measuring(series: Sequence[Series]) -> Bools:
    """(quantities, n): who measures what. Until it is heard, a sensor may measure anything."""
    heard = np.array([one.heard for one in series])
    return np.asarray(heard | ~heard.any(axis=0) | ~heard.any(axis=1, keepdims=True))


def choose_polls(
    series: Sequence[Series], count: int, available: Bools, errors: list[float | None] | None
) -> Ints:
    """Up to `count` polls, of which at most half are urgent."""
    measures, engines = measuring(series), [one.engine for one in series]
    importance, pressing = measures.astype(float), np.zeros(len(available))
    for one, own, weights in zip(series, measures, importance, strict=True):
        one.engine.pollable = own
        if one.has_limits:
            risk, variance = _risk(one)
            weights *= 1 + _MISSED_ALERT * risk / np.maximum(variance, _QUIETEST)
            answers = (own & available & ~one.engine.ledger.sent) * 0.5**one.engine.ledger.misses
            pressing = np.maximum(pressing, risk * answers)
    urgent = pressing > _URGENT
    if urgent.any():
        most = (count + engines[0].rounds % 2) // 2  # an odd poll goes to each purpose in turn
        urgent[np.argsort(-pressing * urgent / engines[0].costs, kind="stable")[most:]] = False
    return ask(engines, count, available, errors, importance, urgent)


def _risk(series: Series) -> tuple[Floats, Floats]:
    """The expected cost of each standing alert being wrong, and variances over their mean."""
    probability, (_, low, high) = series.alerts()[0], series.engine.summary()
    risk = np.where(series.earlier.active, _LATE_ENDING * (1 - probability), probability)
    variance = np.nan_to_num(high - low) ** 2
    return risk * np.isnan(series.engine.readings), variance / (variance.mean() or 1.0)
