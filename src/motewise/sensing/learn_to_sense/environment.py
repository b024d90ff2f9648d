"""Polling as a Gymnasium environment, on the model and step of Learn to Sense."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from motewise._runtime.errors import InputError, unknown
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.sensing.learn_to_sense.budgeted import Poller
from motewise.sensing.learn_to_sense.gateway import RICH_FEATURES, take_step
from motewise.sensing.learn_to_sense.samplers import Mixture, draw_mixture
from motewise.sensing.learn_to_sense.tasks import PURPOSES, FieldMaker, build_task, draw_fields

Observation = dict[str, Any]
_LARGEST = 1e30


class PollingEnv(gymnasium.Env[Observation, Any]):
    """An episode is T steps of the base learner on one field.

    The action is the sensor behind the next step, or with `action="rho"` the chance of drawing
    it uniformly and not by importance. The reward is the fall in the loss over all sensors, less
    `poll_cost` for a poll. The observation is what a gateway knows: `features`, `weights`, and
    for each sensor `polled`, `available` and `readings` (0 until polled).

    Fields are synthetic, or with `readings` the training rounds of a history in units of its
    spread. `reset(options={"fields": "test"})` or `"validation"` draws from those held out.
    The other keywords are those of `compare_samplers`; `seed` fixes the synthetic network.

    >>> env = PollingEnv(devices=20)
    >>> observation, info = env.reset(seed=0)
    >>> env.step(3)[-1]["polls"]
    1
    """

    def __init__(
        self,
        sensors: Source | None = None,
        readings: Readings | None = None,
        *,
        action: Literal["sensor", "rho"] = "sensor",
        field: FieldMaker | str | None = None,
        read: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        if action not in ("sensor", "rho"):
            raise InputError(unknown("action", action, ("sensor", "rho")))
        self.task = build_task(sensors, readings, settings, field, read=read)
        self._synthetic = readings is None and field is None
        self._poller = Poller(self.task.learner, Mixture())
        self._gateway = self._poller.gateway
        count, centres = self.task.learner.matrix.shape
        self._playing = False
        self.action_space = spaces.Discrete(count) if action == "sensor" else spaces.Box(0, 1, (1,))
        self.observation_space = spaces.Dict(
            features=spaces.Box(-_LARGEST, _LARGEST, (RICH_FEATURES,)),
            weights=spaces.Box(-_LARGEST, _LARGEST, (centres,)),
            readings=spaces.Box(-_LARGEST, _LARGEST, (count,)),
            polled=spaces.MultiBinary(count),
            available=spaces.MultiBinary(count),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start on a new field."""
        super().reset(seed=seed)
        split, rng = (options or {}).get("fields", "training"), self.np_random
        if split not in PURPOSES:
            raise InputError(unknown("fields", str(split), PURPOSES))
        if self._synthetic and split == "training":
            self._readings = draw_fields(self.task.learner, self.task.settings, 1, rng)[0][0]
        else:
            self._readings = rng.choice(getattr(self.task, split).readings)
        self._gateway.streams[:] = rng.integers(2**64, size=2, dtype=np.uint64)
        self._poller.start(np.isfinite(self._readings))
        self._playing = True
        return self._observe()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Draw a sensor, poll it if it is new, and take one proximal step."""
        if not self._playing:
            raise gymnasium.error.ResetNeeded("call reset() to start an episode")
        gateway, loss = self._gateway, self._loss
        state = gateway.state[0]
        spent, sensor = int(state["spent"]), self._sensor(action)
        take_step(gateway, sensor, float(self._readings[sensor]), True)
        observation, info = self._observe()
        reward = loss - self._loss - self.task.poll_cost * (info["polls"] - spent)
        self._playing = bool(state["step"] < gateway.rule.steps)
        return observation, reward, not self._playing, False, info

    def _sensor(self, action: Any) -> int:
        if isinstance(self.action_space, spaces.Discrete):
            if self.action_space.contains(action):
                return int(action)
        elif np.size(action) == 1 and 0 <= (rho := float(np.ravel(action)[0])) <= 1:
            return draw_mixture(self._gateway, rho)
        raise InputError(f"action {action!r} is not in {self.action_space}")

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        gateway, available = self._gateway, np.isfinite(self._readings)
        errors = np.nan_to_num(self._poller.estimate()) - self._readings
        self._loss = float(np.square(errors[available]).mean())
        observation = {
            "features": gateway.features.copy(),
            "weights": gateway.weights.copy(),
            "readings": np.nan_to_num(gateway.readings).astype(np.float32),
            "polled": self._poller.polled.astype(np.int8),
            "available": available.astype(np.int8),
        }
        return observation, {"loss": self._loss, "polls": int(gateway.state[0]["spent"])}
