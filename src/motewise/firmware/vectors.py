"""Test vectors: Python's decisions, for an export's self-test to repeat."""

from typing import Any, NamedTuple, cast

import numpy as np

from motewise._runtime.arrays import Array, Complexes, Ints
from motewise.alarm.contract import Scheme
from motewise.alarm.plan.patterns import next_try
from motewise.alarm.schemes.adaptive import Adaptive
from motewise.alarm.simulate.loop import OUTCOMES, run_alarms
from motewise.alarm.simulate.world import World
from motewise.firmware.images import saved_state

_ALARMS_A_BLOCK = 16
_BACKOFF_TESTED = 61


class Vectors(NamedTuple):
    """Decisions, sorted by device and then by time."""

    rows: Ints  # device, slot, pilot, pattern, ack; then a learner's CRC, or a plan's next try
    contexts: Array  # (decisions, 2 channels), float32


class _Recorder:
    """A scheme that hears its context in single precision, as the C does, and keeps notes."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self.pilot = state.pilot
        self.rows: list[list[int]] = []
        self.contexts: list[Array] = []

    def act(self, device: int, slot: int, context: Complexes) -> int:
        return int(self._state.act(device, slot, _single(context).astype(float).view(complex)))

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        self._state.learn(device, slot, context, pattern, ack)
        row = [device, slot, self.pilot(device), pattern, ack]
        if isinstance(self._state, Adaptive):
            row.append(int.from_bytes(saved_state(self._state, device)[-4:], "little"))
        self.rows.append(row)
        self.contexts.append(_single(context))


def _single(context: Complexes) -> Array:
    largest = np.finfo(np.float32).max
    return context.view(float).clip(-largest, largest).astype(np.float32)


def simulated_vectors(state: Any, world: World, first_alarm: int, count: int) -> Vectors:
    """The first `count` decisions on the alarms that follow a scheme's training."""
    recorder, air = _Recorder(state), world.air(state)
    while len(recorder.rows) < count:
        alarms = world.alarms(first_alarm, _ALARMS_A_BLOCK)
        outcomes = np.empty((len(OUTCOMES), alarms.size), np.int64)
        run_alarms(cast(Scheme, recorder), air, alarms, world.settings.slots, outcomes)
        first_alarm += alarms.size
    rows = np.array(recorder.rows[:count], np.int64)
    order = np.argsort(rows[:, 0], kind="stable")
    return Vectors(rows[order], np.array(recorder.contexts)[order])


def plan_vectors(patterns: Ints, length: int, count: int) -> Vectors:
    """Evenly spread slots of a plan of `length` slots, and of the backoff after it."""
    span = length + _BACKOFF_TESTED
    rows = []
    for entry in range(count):
        device, slot = divmod(entry * len(patterns) * span // count, span)
        due, mask = next_try(patterns, device, slot)
        rows.append([device, slot, 0, mask * (due == slot < length), 0, due, mask])
    return Vectors(np.array(rows), np.empty((count, 0), np.float32))
