"""A whole network's devices, with all their quantities, played on a recording."""

from typing import Any

import numpy as np

from motewise.sensing.fusion.send_on_delta.devices import Devices, Memory, Played
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import Run, Runs, last_readings

Fleet = dict[str, Devices]
"""The devices of each quantity."""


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
        sent = np.hstack([one.sent[1:] for one in self.play(rows)])
        return self._recording.in_frames(sent).sum(axis=0)

    def held(self) -> Runs:
        """The later rounds, if the receiver believes the middle of each band."""
        recording, runs = self._recording, {}
        played = self.play(later := slice(recording.cut, None), self.start())
        for (name, part), own in zip(recording.parts.items(), played, strict=True):
            middle = np.where(np.isnan(own.middle), last_readings(part.history), own.middle)
            runs[name] = Run.of(part.truth, middle, own.sent, recording.lost[later])
        return runs
