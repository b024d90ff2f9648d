"""The plain deadband: one width for all sensors, and a receiver that holds the last value."""

from collections.abc import Callable

import numpy as np

from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import Run, Runs, messages

_HALVINGS = 16
_SHARINGS, _CLOSE, _OVERSTEP = 8, 0.01, 1.3
"""Quantities meet in one message, so their readings must change by more than the messages."""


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


def held_run(recording: Recording, devices: Devices) -> Run:
    """The later rounds of one quantity, if the receiver believes the middle of each band."""
    (past, later), truth = recording.times, recording.truth
    played = devices.play(later, truth, devices.after(past, recording.history))
    return Run(truth, np.where(played.sent, truth, played.middle), played.sent)


def plain_deadband(recording: Recording, readings: float) -> tuple[Run, float]:
    """The plain deadband that sends so many `readings` a round, and its RMSE.

    Its width is chosen with hindsight, and it has no heartbeat. Where coarse readings leave no
    width with that many, the RMSE lies between those of the two nearest widths.
    """
    (past, later), truth = recording.times, recording.truth
    never = np.full(truth.shape[1], np.inf)
    last = Devices(never, never).after(past, recording.history)

    def of_width(width: float) -> Devices:
        return Devices(np.full(len(never), width), never)

    def is_enough(width: float) -> bool:
        sent = of_width(width).play(later, truth, last.copy()).sent
        return int(np.count_nonzero(sent)) <= readings * len(truth)

    span = float(np.nanmax(truth) - np.nanmin(truth)) + float(np.nanstd(recording.history)) or 1.0
    narrow, wide = (held_run(recording, of_width(w)) for w in bracket(is_enough, 1e-7 * span, span))
    rates, errors = [wide.polls_per_round, narrow.polls_per_round], [wide.rmse, narrow.rmse]
    nearest = wide if readings - rates[0] <= rates[1] - readings else narrow
    if min(*rates, *errors, readings) > 0:
        return nearest, float(np.exp(np.interp(np.log(readings), np.log(rates), np.log(errors))))
    return nearest, float(np.interp(readings, rates, np.square(errors)) ** 0.5)


def plain_deadbands(
    recording: Recording, like: Runs, allowed: float
) -> dict[str, tuple[Run, float]]:
    """Each quantity's `plain_deadband`. They share `allowed` messages a round as `like` does."""
    factor = allowed / (messages(like) or 1)
    for _ in range(_SHARINGS if len(like) > 1 else 1):
        found = {
            name: plain_deadband(recording.parts[name], factor * run.polls_per_round)
            for name, run in like.items()
        }
        ratio = allowed / (messages({name: run for name, (run, _) in found.items()}) or 1)
        if abs(ratio - 1) < _CLOSE:
            break
        factor *= ratio**_OVERSTEP
    return found
