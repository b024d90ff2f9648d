"""Devices that report by themselves: when they send, and what band their silence leaves."""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.send_on_delta.predictor import (
    FIRST_GAIN,
    GAIN,
    MEANS,
    Predictor,
    run_predictors,
)

_EARLY, _ALMOST = 1 - 1e-9, 1 - 1e-5
"""A heartbeat is due, and a band is reached, at these shares, so that rounding decides neither."""

_LONGEST_ODDS = 100
"""A predictor takes no care of reports that are lost more seldom than one in so many."""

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
    earlier: Floats | None = None
    """(n, 9): a predictor's report before the last. A center does not keep it."""

    @classmethod
    def blank(cls, count: int) -> "Memory":
        means = np.zeros((count, MEANS))
        means[:, GAIN] = FIRST_GAIN
        value, time, latest = np.full((3, count), np.nan)
        return cls(value, time, np.zeros((count, 5)), latest, means, np.full((count, 9), np.nan))


class Played(NamedTuple):
    """Each array starts with (rounds, n)."""

    sent: Bools
    middle: Floats
    half: Floats
    """To the receiver, silence means a reading less than `half` from `middle`."""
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
    loss: float = 0.0
    """The share of reports that are expected not to arrive."""
    ack: bool = False
    """Whether a device learns that a report was lost, and sends its next reading."""
    stock: Floats | None = None
    """(3, n): a stock device's low and high threshold, past which it sends too, and the least
    seconds between its reports. Each is NaN where it has none."""
    frames: Ints | None = None
    """(n): where stock devices share a message, the first of those that it carries."""

    @property
    def odds(self) -> int:
        """The reports that arrive for each that is lost unnoticed; 0 if that is no concern."""
        is_lossy = self.loss * _LONGEST_ODDS > 1 and not self.ack
        return max(round(1 / self.loss - 1), 1) if is_lossy else 0

    def only(self, rows: Any) -> "Devices":
        own = self.predictor
        own = own and own._replace(cycle=own.cycle[rows], limits=own.limits[rows])
        return Devices(self.deadband[rows], self.heartbeat[rows], own, self.loss, self.ack)

    def scaled(self, factor: Floats | float) -> "Devices":
        """With wider deadbands, and longer intervals for the devices that have none."""
        heartbeat = self.heartbeat * np.where(np.isinf(self.deadband), factor, 1)
        return self._replace(deadband=self.deadband * factor, heartbeat=heartbeat)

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
        self, times: Floats, readings: Floats, memory: Memory | None = None, notes: bool = False,
        lost: Bools | None = None,
    ) -> Played:  # fmt: skip
        """Show the devices their true `readings` (rounds, n); NaN is a device that is down.

        Without a `memory` they have just been switched on. `notes` keeps a predictor's means. What
        is sent where `lost` (rounds, n) is true does not arrive.
        """
        count = len(self.deadband)
        memory = memory or Memory.blank(count)
        readings = np.require(readings, float, ["C", "W"])
        sent, middle = np.zeros(readings.shape, bool), np.empty(readings.shape)
        lost = sent.copy() if lost is None else np.array(lost, order="C")
        if (own := self.predictor) is None:
            stock = np.full((3, count), np.nan) if self.stock is None else self.stock
            rules = np.vstack([self.deadband * _ALMOST, self.heartbeat * _EARLY, stock])
            _run_deadbands(
                readings, np.array(times), rules, memory.value, memory.time, memory.value.copy(),
                np.arange(count) if self.frames is None else self.frames, np.full(count, -1),
                lost, self.ack, sent, middle,
            )  # fmt: skip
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
        earlier = reports.copy() if memory.earlier is None else memory.earlier
        run_predictors(
            own.counts(readings), rounds, np.ascontiguousarray(cycle), constants, own.hidden,
            own.output, reports, earlier, reports.copy(), memory.means, work, lost, self.ack,
            float(self.odds), sent, middle, half, shown, means,
        )  # fmt: skip
        news = sent.any(axis=0)
        memory.value[news] = reports[news, 0] * own.unit
        memory.time[news] = own.origin + reports[news, 6] * own.step
        memory.forecast[:], memory.latest[:] = reports[:, 1:6], reports[:, 8]
        return Played(sent, middle * own.unit, np.maximum(half, 1) * own.unit, shown, means)


@kernel(allocates=False)
def _run_deadbands(
    readings: Floats, times: Floats, rules: Floats, value: Floats, time: Floats, heard: Floats,
    frames: Ints, due: Ints, lost: Bools, ack: bool, sent: Bools, middle: Floats,
) -> None:  # fmt: skip
    """`heard` is the last value that arrived, and `due` the last round in which a frame was due."""
    for t in range(len(readings)):
        for i in range(len(value)):
            reading, middle[t, i] = readings[t, i], heard[i]
            calm = abs(reading - value[i]) < rules[0, i] and times[t] - time[i] < rules[1, i]
            leaves = reading < rules[2, i] <= value[i] or reading > rules[3, i] >= value[i]
            if reading == reading and (leaves or not (calm or times[t] - time[i] < rules[4, i])):
                due[frames[i]] = t
        for i in range(len(value)):
            if due[frames[i]] == t and readings[t, i] == readings[t, i]:
                sent[t, i], value[i], time[i] = True, readings[t, i], times[t]
                if not lost[t, i]:
                    heard[i] = value[i]
                elif ack:
                    value[i] = np.nan
