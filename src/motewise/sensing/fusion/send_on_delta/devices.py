"""Devices that report by themselves: when they send, and what band their silence leaves."""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.send_on_delta.predictor import (
    FIRST_GAIN,
    GAIN,
    MEANS,
    Predictor,
    run_predictors,
)

_EARLY = 1 - 1e-9
"""A heartbeat is due at this share of its time, so that rounding cannot put it off a round."""

_WARM_UP = 100
"""The rounds that a predictor's running means need."""


class Memory(NamedTuple):
    """What the devices remember. `Devices.play` updates it in place."""

    value: Floats
    """(n): the last report; NaN before the first."""
    time: Floats
    forecast: Floats
    """(n, 5): a predictor's band, slopes and gain in that report."""
    latest: Floats
    means: Floats
    """A predictor's latest reading (n) and its running means (n, 13)."""

    @classmethod
    def blank(cls, count: int) -> "Memory":
        means = np.zeros((count, MEANS))
        means[:, GAIN] = FIRST_GAIN
        value, time, latest = np.full((3, count), np.nan)
        return cls(value, time, np.zeros((count, 5)), latest, means)

    def copy(self) -> "Memory":
        return Memory(*map(np.copy, self))


class Played(NamedTuple):
    """Each array starts with (rounds, n)."""

    sent: Bools
    middle: Floats
    half: Floats
    """Silence means a reading less than `half` from `middle`."""
    reports: Floats | None = None
    """A predictor's last report after each round, as the six numbers of `predictor.REPORT`."""
    means: Floats | None = None


class Devices(NamedTuple):
    """Each sends when it is `deadband` from its last report, or `heartbeat` seconds after it.

    Both are (n), and infinite where there is none. With a `predictor`, the deadband lies around
    its forecast.
    """

    deadband: Floats
    heartbeat: Floats
    predictor: Predictor | None = None

    def only(self, rows: Any) -> "Devices":
        own = self.predictor
        own = own and own._replace(cycle=own.cycle[rows], limits=own.limits[rows])
        return Devices(self.deadband[rows], self.heartbeat[rows], own)

    def scaled(self, factor: Floats | float) -> "Devices":
        return self._replace(deadband=self.deadband * factor)

    def after(self, times: Floats, history: Floats) -> Memory:
        """The memory of devices whose last report is their last reading in `history`."""
        memory = Memory.blank(len(self.deadband))
        eager = self._replace(heartbeat=np.zeros(len(self.deadband)))
        Devices(*eager[:2]).play(times, history, memory)
        if self.predictor:
            memory.forecast[:, 0] = self.predictor.bands(self.deadband)
            eager.play(times[-_WARM_UP:], history[-_WARM_UP:], memory)
        return memory

    def band(self, time: float, memory: Memory) -> tuple[Floats, Floats]:
        """The middle and half-width (n) of what silence would mean at `time`."""
        if self.predictor is None:
            return memory.value, self.deadband
        played = self.play(np.array([time]), np.full((1, len(memory.value)), np.nan), memory)
        return played.middle[0], played.half[0]

    def play(
        self, times: Floats, readings: Floats, memory: Memory | None = None, notes: bool = False
    ) -> Played:
        """Show the devices their true `readings` (rounds, n); NaN is a device that is down.

        Without a `memory` they have just been switched on. `notes` keeps a predictor's means.
        """
        memory = memory or Memory.blank(len(self.deadband))
        readings = np.require(readings, float, ["C", "W"])
        sent, middle = np.zeros(readings.shape, bool), np.empty(readings.shape)
        if (own := self.predictor) is None:
            rules = np.array([self.deadband, self.heartbeat * _EARLY])
            _run_deadbands(
                readings, np.array(times), rules, memory.value, memory.time, sent, middle
            )
            return Played(sent, middle, np.broadcast_to(self.deadband, sent.shape))
        rounds, then = own.rounds(times), own.rounds(memory.time)
        cycle = own.cycle_at(rounds[:, None] + np.array([-1, 0, 1])[:, None, None])
        wanted, beats = own.bands(self.deadband), own.beats(self.heartbeat)
        constants = np.column_stack([wanted, beats, own.cycle_steps, own.limits])
        reports = np.column_stack(
            [own.counts(memory.value), memory.forecast, then, own.cycle_at(then), memory.latest]
        )
        shown, means = np.empty((*sent.shape, 6)), np.empty((*sent.shape, MEANS * notes))
        half = np.empty(sent.shape)
        work = np.empty(len(own.output))
        run_predictors(
            own.counts(readings), rounds, np.ascontiguousarray(cycle), constants, own.hidden,
            own.output, reports, memory.means, work, sent, middle, half, shown, means,
        )  # fmt: skip
        news = sent.any(axis=0)
        memory.value[news] = reports[news, 0] * own.unit
        memory.time[news] = own.origin + reports[news, 6] * own.step
        memory.forecast[:], memory.latest[:] = reports[:, 1:6], reports[:, 8]
        return Played(sent, middle * own.unit, np.maximum(half, 1) * own.unit, shown, means)


@kernel(allocates=False)
def _run_deadbands(
    readings: Floats, times: Floats, rules: Floats, value: Floats, time: Floats,
    sent: Bools, middle: Floats,
) -> None:  # fmt: skip
    for t in range(len(readings)):
        for i in range(len(value)):
            reading, middle[t, i] = readings[t, i], value[i]
            calm = abs(reading - value[i]) < rules[0, i] and times[t] - time[i] < rules[1, i]
            if reading == reading and not calm:
                sent[t, i], value[i], time[i] = True, reading, times[t]
