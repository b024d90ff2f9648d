"""One list of polls for all of a center's quantities, and for its limits."""

from collections.abc import Mapping, Sequence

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
    if len(series) == 1:
        return np.ones((1, len(series[0].engine.received)), bool)
    heard = np.array([one.heard for one in series])
    return np.asarray(heard | ~heard.any(axis=0) | ~heard.any(axis=1, keepdims=True))


def choose_polls(
    series: Sequence[Series], count: int, available: Bools, costs: Floats,
    errors: Mapping[int, float],
) -> Ints:  # fmt: skip
    """Up to `count` polls, of which at most half are urgent."""
    measures, engines = measuring(series), [one.engine for one in series]
    importance, pressing, urgent = measures.astype(float), [], []
    for q, one in enumerate(series):
        if one.has_limits:
            (risk, variance), ledger = _risk(one), one.engine.ledger
            importance[q] *= 1 + _MISSED_ALERT * risk / np.maximum(variance, _QUIETEST)
            pressing.append(risk * (measures[q] & available & ~ledger.sent) * 0.5**ledger.misses)
    if pressing:
        risks = np.fmax.reduce(pressing)
        rows = np.flatnonzero(risks > _URGENT)
        most = (count + engines[0].rounds % 2) // 2  # an odd poll goes to each purpose in turn
        urgent = sorted(rows[np.argsort(-(risks / costs)[rows], kind="stable")[:most]].tolist())
    return ask(engines, count, available, costs, importance, urgent, errors)


def _risk(series: Series) -> tuple[Floats, Floats]:
    """The expected cost of each standing alert being wrong, and variances over their mean."""
    probability, (_, low, high) = series.alerts()[0], series.engine.summary()
    risk = np.where(series.earlier.active, _LATE_ENDING * (1 - probability), probability)
    variance = np.nan_to_num(high - low) ** 2
    return risk * np.isnan(series.engine.readings), variance / (variance.mean() or 1.0)
