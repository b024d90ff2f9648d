"""One list of polls for all of a center's quantities, and for its limits."""

from collections.abc import Sequence

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise.sensing.center.series import Series
from motewise.sensing.fusion.polls.asking import ask

_WORTH_A_POLL = 0.05
"""A sensor is polled for its limits when its alert is this likely to be wrong."""


def measuring(series: Sequence[Series]) -> Bools:
    """(quantities, n): who measures what. Until it is heard, a sensor may measure anything."""
    heard = np.array([one.heard for one in series])
    return np.asarray(heard | ~heard.any(axis=0) | ~heard.any(axis=1, keepdims=True))


def choose_polls(
    series: Sequence[Series], count: int, available: Bools, errors: list[float | None] | None
) -> Ints:
    """Up to `count` polls. Up to half go to the sensors whose alerts are most in doubt."""
    measures, engines = measuring(series), [one.engine for one in series]
    doubt = np.zeros(len(available))
    for one, own in zip(series, measures, strict=True):
        one.engine.pollable = own
        if one.has_limits:
            doubt = np.maximum(doubt, one.alert_doubt() * (own & available))
    urgent = doubt > _WORTH_A_POLL
    if urgent.any():
        urgent[
            np.argsort(-doubt * urgent / engines[0].costs, kind="stable")[(count + 1) // 2 :]
        ] = False
    return ask(engines, count, available, errors, measures.astype(float), urgent)
