"""A whole network's devices played on a recording, and the plain deadband that they must beat.

That rival has one width for all sensors, and a receiver that holds the last value.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.send_on_delta.devices import Devices, Memory, Played
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import Run, Runs, sent_by

Fleet = dict[str, Devices]
"""The devices of each quantity."""

_HALVINGS = 16
_NARROWEST, _RANGE = 1e-7, 100.0
"""Widths are sought from this share of the readings' span, and then within this factor."""


class Rig:
    """Its columns are those of `Recording.stacked`, and it loses what the recording's link does."""

    def __init__(self, recording: Recording, fleet: Fleet) -> None:
        self._recording, self._times = recording, np.concatenate(recording.times)
        self._units = (first, *_) = [*fleet.values()]
        if not first.predictor:  # stock devices run as one, since quantities may share a message
            kit = recording.equipment
            deadband, heartbeat = np.hstack([one[:2] for one in self._units])
            stock = [one.stock for one in self._units if one.stock is not None]
            frames = recording.frames if kit.is_joint else None
            rules = np.hstack(stock) if stock else None
            self._units = [Devices(deadband, heartbeat, ack=kit.ack, stock=rules, frames=frames)]

    def start(self) -> list[Memory]:
        """The devices at the end of the history. Nobody can set the phase of a device's clock."""
        recording, memories = self._recording, []
        phases = np.random.default_rng(0).random(len(recording.frames))[recording.frames]
        history = np.hsplit(recording.stacked[: recording.cut], len(self._units))
        for own, past in zip(self._units, history, strict=True):
            memories.append(memory := own.after(recording.times[0], past))
            timed = np.flatnonzero(np.isinf(own.deadband) & np.isfinite(own.heartbeat))
            memory.time[timed] -= phases[timed] * own.heartbeat[timed]
        return memories

    def play(self, rows: Any, memories: list[Memory] | None = None) -> list[Played]:
        """Some of all the rounds, for each quantity. Without `memories`, the devices are new."""
        recording, count = self._recording, len(self._units)
        lost = np.tile(recording.lost[rows], len(recording.rounds) // count)
        readings = np.hsplit(recording.stacked[rows], count)
        played = [
            own.play(self._times[rows], readings[at], memories[at] if memories else None, lost=lost)
            for at, own in enumerate(self._units)
        ]
        if self._units[0].predictor:
            return played
        parts = (np.hsplit(part, len(recording.rounds)) for part in played[0][:3])
        return [Played(*one) for one in zip(*parts, strict=True)]

    def frames(self, rows: Any) -> Any:
        """How often each frame is sent in these rounds. The first only switches the devices on."""
        return self._recording.in_frames(one.sent[1:] for one in self.play(rows)).sum(axis=0)

    def held(self) -> Runs:
        """The later rounds, if the receiver believes the middle of each band."""
        recording, runs = self._recording, {}
        played = self.play(later := slice(recording.cut, None), self.start())
        for (name, part), own in zip(recording.parts.items(), played, strict=True):
            middle = np.where(np.isnan(own.middle), part.held, own.middle)
            runs[name] = Run(part.truth, middle, own.sent, recording.lost[later])
        return runs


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
) -> tuple[Runs, dict[str, float]]:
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
            widths[name] *= _factors(part, widths, part.messages([like[name].sent]), ends)[1]
        ends = 1 / _RANGE, _RANGE
    factors = _factors(recording, widths, allowed, ends)
    narrow, wide = (_plain(recording, widths, factor).held() for factor in factors)
    rates, found = [recording.messages(sent_by(runs)) for runs in (wide, narrow)], {}
    for name in parts:
        errors = [wide[name].rmse, narrow[name].rmse]
        if min(*rates, *errors, allowed) > 0:
            found[name] = np.exp(np.interp(np.log(allowed), np.log(rates), np.log(errors)))
        else:
            found[name] = np.interp(allowed, rates, np.square(errors)) ** 0.5
    return wide if 2 * allowed <= sum(rates) else narrow, found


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
        return recording.messages(one.sent for one in played) <= allowed

    return bracket(is_enough, *ends)
