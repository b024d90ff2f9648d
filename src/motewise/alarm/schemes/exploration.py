"""The epsilon-greedy rule that the paper's two learners share."""

from typing import NamedTuple

from pydantic import Field

from motewise._runtime.arrays import Streams
from motewise._runtime.compiling import kernel
from motewise._runtime.settings import Settings
from motewise.streams import next_uniform


class Exploration(NamedTuple):
    """Epsilon after n of a device's own decisions is max(floor, start - step n)."""

    start: float
    step: float
    floor: float


class ExplorationSettings(Settings):
    """Epsilon-greedy exploration."""

    epsilon_start: float = Field(1.0, ge=0, le=1)
    """Chance of a random pattern at a device's first alarm."""
    epsilon_step: float = Field(0.005, ge=0, le=1)
    """Its fall after each of the device's alarms."""
    epsilon_floor: float = Field(0.1, ge=0, le=1)
    """Its last value."""

    def exploration(self) -> Exploration:
        return Exploration(self.epsilon_start, self.epsilon_step, self.epsilon_floor)


@kernel(allocates=False)
def explores(exploration: Exploration, decisions: int, streams: Streams, device: int) -> bool:
    """Whether a device with `decisions` behind it tries a random pattern now."""
    epsilon = max(exploration.floor, exploration.start - exploration.step * decisions)
    return next_uniform(streams, device) < epsilon
