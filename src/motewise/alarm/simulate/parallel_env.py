"""Alarm access as a PettingZoo parallel environment, on the simulator's own traffic and air."""

import operator
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from motewise._runtime.arrays import Array, Ints
from motewise._runtime.errors import InputError
from motewise.alarm.simulate.air import begin_alarm, exchange_pilots, resolve_slot
from motewise.alarm.simulate.world import World

Observations = dict[str, dict[str, Array]]
Infos = dict[str, dict[str, Any]]

_BLOCK = 1024


class AlarmEnvironment(ParallelEnv):  # type: ignore[misc]
    """An agent is a device, a step is a slot, and an episode is `settings.alarms` alarms.

    An action is a pattern: a bit mask over the channels. `observation` is (2 channels + 2,): the
    context's real parts, its imaginary parts, 1 if the device has an alarm to send, and the slot
    from 0. Every other device sees zeros, may only stay silent, and has its action ignored. The
    reward is 1 for a device that hears its ACK.
    """

    render_mode = None

    def __init__(self, world: World, ids: Sequence[str]) -> None:
        self.metadata = {"name": "motewise_alarms_v0", "render_modes": []}
        self.possible_agents = list(ids)
        self.agents: list[str] = []
        self._world = world
        self._air = world.air()
        self._episode = -1
        channels = world.settings.channels
        self.action_spaces: dict[str, spaces.Space[Any]] = {
            agent: spaces.Discrete(2**channels) for agent in ids
        }
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.Box(-np.inf, np.inf, (2 * channels + 2,), np.float64),
                action_mask=spaces.MultiBinary(2**channels),
            )
            for agent in ids
        }

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Observations, Infos]:
        """Start episode number `seed`, or else the next one. The network stays the same."""
        self._episode = self._episode + 1 if seed is None else int(seed)
        settings = self._world.settings
        self._next = self._episode * settings.alarms % 2**62  # episode 0 is the simulator's run
        self._end = self._next + settings.alarms
        shifted = settings.replace(faults={"change_at": self._next + settings.change_at})
        self._episode_world = World(shifted, self._world.layout, self._world.run)
        self._coming: deque[Ints] = deque()
        self.agents = list(self.possible_agents)
        self._begin_next_alarm()
        return self._observe(), {agent: {} for agent in self.agents}

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play one slot. Each info says whether the alarm has `ended` and was `delivered`."""
        if not self.agents:
            raise InputError("no episode is under way; call reset() first")
        air, agents, senders = self._air, self.agents, self._senders()
        air.patterns[: len(self._woken)] = 0
        for rank, agent in senders.items():
            air.patterns[rank] = self._pattern(agent, actions)
        self._delivered |= resolve_slot(air, len(self._woken), 0) != 0
        rewards = dict.fromkeys(agents, 0.0)
        for rank, agent in senders.items():
            rewards[agent] = float(air.acked[rank])
            air.waiting[rank] = not air.acked[rank]

        self._slot += 1
        ended = self._slot == self._world.settings.slots or not self._senders()
        infos = {agent: {"ended": ended, "delivered": self._delivered} for agent in agents}
        if ended:
            self._begin_next_alarm()
        truncations = dict.fromkeys(agents, not self.agents)
        return self._observe(), rewards, dict.fromkeys(agents, False), truncations, infos

    def _begin_next_alarm(self) -> None:
        number, left = self._next, self._end - self._next
        if left and not self._coming:
            block = self._episode_world.alarms(number, min(_BLOCK, left))
            self._coming = deque(block.woken_sets())
        self._woken = self._coming.popleft() if left else np.zeros(0, np.int64)
        self._next += 1
        self._slot, self._delivered = 0, False
        if not len(self._woken):
            self.agents = []
            return
        begin_alarm(self._air, number, len(self._woken))
        self._air.pilots[: len(self._woken)] = 2**self._air.channels - 1
        exchange_pilots(self._air, self._woken)

    def _senders(self) -> dict[int, str]:
        """The agents that wait for an ACK, by their row in the air."""
        ranks = np.flatnonzero(self._air.waiting[: len(self._woken)]).tolist()
        return {rank: self.possible_agents[self._woken[rank]] for rank in ranks}

    def _pattern(self, agent: str, actions: Mapping[str, int]) -> int:
        patterns = 2**self._air.channels
        with suppress(KeyError, TypeError):
            if 0 <= (pattern := operator.index(actions[agent])) < patterns:
                return pattern
        raise InputError(f"device {agent!r} is awake and needs an action below {patterns}, an int")

    def _observe(self) -> Observations:
        channels, agents = self._air.channels, self.possible_agents
        seen = np.zeros((len(agents), 2 * channels + 2))
        allowed = np.zeros((len(agents), 2**channels), np.int8)
        allowed[:, 0] = 1
        for rank in self._senders():
            context = self._air.contexts[rank]
            seen[self._woken[rank]] = (*context.real, *context.imag, 1, self._slot)
            allowed[self._woken[rank]] = 1
        return {
            agent: {"observation": seen[device], "action_mask": allowed[device]}
            for device, agent in enumerate(agents)
        }
