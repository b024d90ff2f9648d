"""The plain deadband: one width for all sensors, and a receiver that holds the last value."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.rig import Rig
from motewise.sensing.replay.scores import Run, Runs

_HALVINGS = 16
_NARROWEST, _RANGE = 1e-7, 100.0
"""Widths are sought from this share of the readings' span, and then within this factor."""


def bracket(
    is_enough: Callable[[float], object], low: float, high: float, halvings: int = _HALVINGS
) -> tuple[float, float]:
    """Two close numbers between `low` and `high`, of which only the larger `is_enough`.

    Counts of messages rise in steps, and callers need the side of the step that keeps the budget.
    A root finder returns one point on either side.
    """
    for _ in range(halvings):
        checkpoint()
        middle = (low * high) ** 0.5
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return low, high


def plain_deadbands(
    recording: Recording, like: Runs, allowed: float
) -> dict[str, tuple[Run, float]]:
    """Each quantity's plain deadband and its RMSE, for `allowed` messages a round in all.

    The quantities share them as `like` does. The widths are chosen with hindsight, there is no
    heartbeat, and the link is the recording's. Where coarse readings leave no width with that many
    messages, the RMSE lies between those of the two nearest widths.
    """
    parts = recording.parts
    widths = {
        name: float(np.nanmax(part.truth) - np.nanmin(part.truth) + np.nanstd(part.history)) or 1.0
        for name, part in parts.items()
    }
    ends = _NARROWEST, 1.0
    if len(parts) > 1:
        for name, part in parts.items():
            widths[name] *= _factors(part, widths, part.messages({name: like[name]}), ends)[1]
        ends = 1 / _RANGE, _RANGE
    factors = _factors(recording, widths, allowed, ends)
    narrow, wide = (_plain(recording, widths, factor).held() for factor in factors)
    rates, found = [recording.messages(wide), recording.messages(narrow)], {}
    nearest = wide if allowed - rates[0] <= rates[1] - allowed else narrow
    for name, run in nearest.items():
        errors = [wide[name].rmse, narrow[name].rmse]
        if min(*rates, *errors, allowed) > 0:
            rmse = np.exp(np.interp(np.log(allowed), np.log(rates), np.log(errors)))
        else:
            rmse = np.interp(allowed, rates, np.square(errors)) ** 0.5
        found[name] = run, float(rmse)
    return found


def _plain(recording: Recording, widths: dict[str, float], factor: float) -> Rig:
    ones = np.ones(len(recording.sensors))
    fleet = {name: Devices(factor * widths[name] * ones, np.inf * ones) for name in recording.parts}
    return Rig(recording, fleet)


def _factors(
    recording: Recording, widths: dict[str, float], allowed: float, ends: tuple[float, float]
) -> tuple[float, float]:
    """The multiples of `widths` on either side of `allowed` messages a round."""
    start, later = _plain(recording, widths, 1).start(), slice(recording.cut, None)

    def is_enough(factor: float) -> bool:
        played = _plain(recording, widths, factor).play(later, deepcopy(start))
        sent = recording.in_frames(np.hstack([one.sent for one in played]))
        return bool(recording.per_round * np.count_nonzero(sent) <= allowed * len(sent))

    return bracket(is_enough, *ends)
