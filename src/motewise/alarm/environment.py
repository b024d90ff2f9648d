"""Alarm access as a PettingZoo parallel environment, on the simulator's own traffic and air."""

import math
import operator
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from motewise._runtime.arrays import Array, Complexes, Floats, Ints
from motewise._runtime.compiling import kernel
from motewise._runtime.errors import InputError, listed, unknown
from motewise.alarm.inputs import alarm_settings, load_network, take_inputs
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.air import begin_alarm, exchange_pilots, resolve_slot
from motewise.alarm.simulate.loop import all_reported
from motewise.alarm.simulate.world import World
from motewise.files.source import Source

Observations = dict[str, dict[str, Array]]
Infos = dict[str, dict[str, Any]]
Pilots = Literal["all", "none", "chosen"] | Mapping[str, int]

_BLOCK = 1024
_PILOT_SLOT = -1


class AlarmEnvironment(ParallelEnv):  # type: ignore[misc]
    """An agent is a device, a step is a slot, and an episode is `settings.alarms` alarms.

    An action is a pattern: a bit mask over the channels. `observation` is (2 channels + 2,): the
    context's real parts, its imaginary parts, 1 if the device has an alarm to send, and the slot
    from 0. With feedback, each channel's last slot follows: 0 idle, 1 success, -1 collision.
    Every other device sees zeros, may only stay silent, and has its action ignored. The reward is
    1 for a device that hears its ACK. Agents that choose their pilots do so in slot -1.

    >>> from motewise import alarm_environment
    >>> env = alarm_environment(devices=1, alarms=10)
    >>> _ = env.reset()
    >>> env.step({"1": 0b0001})[1]
    {'1': 1.0}
    """

    metadata: ClassVar = {"name": "motewise_alarms_v1", "render_modes": []}
    render_mode = None
    _woken: Ints
    _events: Ints
    _senders: dict[int, str]  # by their row in the air
    _delivered: bool

    def __init__(self, world: World, pilots: Pilots, scaled: bool, feedback: bool) -> None:
        ids = self.possible_agents = list(world.ids)
        self.agents: list[str] = []
        self._world, self._episode = world, -1
        self._scales = 1 + world.expected_snr if scaled else np.zeros(0)
        self._air, self._medium = world.air(), world.needed_medium()
        self._pilots = self._fixed_pilots(pilots)
        channels = world.settings.channels
        self._seen = np.zeros((len(ids), (2 + feedback) * channels + 2))
        self.state_space = spaces.Box(-np.inf, np.inf, (self._seen.size,), np.float64)
        self.action_spaces: dict[str, Any] = {agent: spaces.Discrete(2**channels) for agent in ids}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=spaces.Box(-np.inf, np.inf, self._seen.shape[1:], np.float64),
                action_mask=spaces.MultiBinary(2**channels),
            )
            for agent in ids
        }

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def state(self) -> Array:
        """Every device's observation, end to end, for a central critic."""
        return self._seen.flatten()

    def render(self) -> None:
        """Nothing is drawn."""

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Observations, Infos]:
        """Start episode number `seed`, or else the next one. The network stays the same."""
        self._episode = self._episode + 1 if seed is None else int(seed)
        settings = self._world.settings
        self._next = self._episode * settings.alarms % 2**62  # episode 0 is the simulator's run
        self._end = self._next + settings.alarms
        shifted = settings.replace(faults={"change_at": self._next + settings.change_at})
        self._episode_world = replace(self._world, settings=shifted)
        self._coming: deque[tuple[Ints, Ints]] = deque()
        self.agents = list(self.possible_agents)
        return self._begin_next_alarm(), {agent: {} for agent in self.agents}

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play one slot. Each info says whether the alarm has `ended` and was `delivered`."""
        if not self.agents:
            raise InputError("no episode is under way; call reset() first")
        air, agents, woken = self._air, self.agents, self._woken
        patterns, waiting = air.patterns[: len(woken)], air.waiting[: len(woken)]
        patterns[:] = 0
        for rank, agent in self._senders.items():
            patterns[rank] = self._pattern(agent, actions)
        rewards, feedback = dict.fromkeys(agents, 0.0), (0, 0)
        if self._slot == _PILOT_SLOT:
            self._send_pilots(patterns)
        else:
            successes = resolve_slot(air, self._medium, woken, len(woken))
            feedback = successes, reduce(operator.or_, patterns.tolist())
            self._delivered |= successes != 0
            if len(self._events):
                self._delivered = bool(all_reported(self._events, air.arrived))
            for rank, agent in self._senders.items():
                rewards[agent], waiting[rank] = float(air.acked[rank]), not air.acked[rank]
        self._slot += 1
        ended = self._slot == self._world.settings.slots or not any(waiting.tolist())
        infos = {agent: {"ended": ended, "delivered": self._delivered} for agent in agents}
        seen = self._begin_next_alarm() if ended else self._observe(*feedback)
        truncations = dict.fromkeys(agents, not self.agents)
        return seen, rewards, dict.fromkeys(agents, False), truncations, infos

    def _begin_next_alarm(self) -> Observations:
        self._slot, self._delivered = _PILOT_SLOT if self._pilots is None else 0, False
        if self._next == self._end:
            self.agents, self._woken = [], self._woken[:0]
            return self._observe(0, 0)
        if not self._coming:
            block = self._episode_world.alarms(self._next, min(_BLOCK, self._end - self._next))
            spans = pairwise(block.starts.tolist())
            self._coming = deque((block.woken[a:b], block.events[a:b]) for a, b in spans)
        woken, self._events = self._coming.popleft()
        begin_alarm(self._air, self._next, len(woken))
        self._woken = woken
        self._next += 1
        self._send_pilots(0 * woken if self._pilots is None else self._pilots[woken])
        return self._observe(0, 0)

    def _send_pilots(self, pilots: Ints) -> None:
        self._air.pilots[: len(pilots)], self._air.contexts[: len(pilots)] = pilots, 0
        if any(pilots.tolist()):
            exchange_pilots(self._air, self._woken)

    def _fixed_pilots(self, pilots: Pilots) -> Ints | None:
        """Each device's pilot, or None if the agents choose."""
        agents, every_channel = self.possible_agents, 2**self._air.channels - 1
        if isinstance(pilots, Mapping):
            if strangers := set(pilots).difference(agents):
                raise InputError(f"pilots names {listed(sorted(strangers))}, which is no device")
            masks = np.array([pilots.get(agent, 0) for agent in agents])
            if masks.dtype.kind != "i" or (masks & ~every_channel).any():
                raise InputError(f"pilots must be bit masks from 0 to {every_channel}")
            return masks
        if pilots not in (choices := ("all", "none", "chosen")):
            raise InputError(unknown("choice of pilots", str(pilots), choices))
        masks = np.full(len(agents), every_channel if pilots == "all" else 0)
        return None if pilots == "chosen" else masks

    def _pattern(self, agent: str, actions: Mapping[str, int]) -> int:
        patterns = 2**self._air.channels
        with suppress(KeyError, TypeError):
            if 0 <= (pattern := operator.index(actions[agent])) < patterns:
                return pattern
        raise InputError(f"device {agent!r} is awake and needs an action below {patterns}, an int")

    def _observe(self, successes: int, used: int) -> Observations:
        """Each agent's view. The senders are those that have noticed the alarm and have no ACK."""
        air, woken, slot, agents = self._air, self._woken, self._slot, self.possible_agents
        self._senders = {
            rank: agents[device]
            for rank, device in enumerate(woken.tolist())
            if air.waiting[rank] and (slot == _PILOT_SLOT or air.delays[rank] <= slot)
        }
        ranks = np.fromiter(self._senders, np.int64)
        seen = self._seen = np.zeros_like(self._seen)
        allowed = np.zeros((len(agents), 2**air.channels), np.int8)
        allowed[:, 0] = allowed[woken[ranks]] = 1
        _show(seen, woken, ranks, air.contexts, air.delays, self._scales, slot, successes, used)
        return {
            agent: {"observation": seen[device], "action_mask": allowed[device]}
            for device, agent in enumerate(agents)
        }


@kernel(allocates=False)
def _show(
    seen: Floats,
    woken: Ints,
    ranks: Ints,
    contexts: Complexes,
    delays: Ints,
    scales: Floats,
    slot: int,
    successes: int,
    used: int,
) -> None:
    """Fill the senders' rows. A part x is scaled as in nnbb: sign(x) log2(1 + |x| / scale) / 4."""
    channels = contexts.shape[1]
    for rank in ranks:
        device = woken[rank]
        for place in range(2 * channels):
            heard = contexts[rank, place % channels]
            part = heard.real if place < channels else heard.imag
            if len(scales):
                part = math.copysign(math.log2(1 + abs(part) / scales[device]) / 4, part)
            seen[device, place] = part
        seen[device, 2 * channels] = 1
        seen[device, 2 * channels + 1] = slot - delays[rank] if slot > 0 else slot
        for channel in range(seen.shape[1] - 2 * channels - 2):
            carried = 2 * (successes >> channel & 1) - (used >> channel & 1)
            seen[device, 2 * channels + 2 + channel] = carried


def alarm_environment(
    sensors: Source | None = None,
    *,
    pilots: Pilots = "all",
    scaled: bool = True,
    feedback: bool = False,
    render_mode: None = None,
    **options: Any,
) -> AlarmEnvironment:
    """The network of `compare_alarms`' first run, for agents of your own, named by their ids.

    `pilots` is "all", "none", a mask for each id, or "chosen" by the agents in a step of its own.
    `scaled` brings the context near 1. `feedback` shows what each channel carried in the slot
    before. The tables and other keywords are those of `compare_alarms`.

    >>> env = alarm_environment(devices=5, channels=2, alarms=10)
    >>> observations, infos = env.reset(seed=0)
    >>> observations["1"]["observation"].shape, env.state().shape
    ((6,), (30,))
    """
    if render_mode is not None:
        raise InputError("the environment draws nothing, so render_mode must be None")
    inputs = take_inputs(options)
    world = load_network(AlarmSettings.parse(alarm_settings(options)), sensors, **inputs)
    return AlarmEnvironment(world, pilots, scaled, feedback)
