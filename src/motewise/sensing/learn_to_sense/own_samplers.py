"""Users' samplers: making one for a network, and checking that it keeps the contract."""

import copy
from typing import Any, cast

import numpy as np

from motewise._runtime.errors import InputError
from motewise.sensing.learn_to_sense.episodes import Learner, Trace, play
from motewise.sensing.learn_to_sense.gateway import Gateway
from motewise.sensing.learn_to_sense.samplers import Sampler
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import Task, synthetic_task

_READ_ONLY = [name for name in Gateway._fields if name not in ("rule", "streams", "state")]
_COUNTERS = ["step", "polled", "reachable", "spent", "stored_step"]


def sampler_name(given: object) -> str:
    """The name of a sampler's class."""
    return (given if isinstance(given, type) else type(given)).__name__


class _Uncompiled:
    """Runs any sampler as plain Python."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def choose(self, gateway: Gateway, step: int, polled: int) -> int:
        return self.sampler.choose(gateway, step, polled)


class _Watched(_Uncompiled):
    """Runs a sampler as plain Python, and stops at its first breach of the contract."""

    def choose(self, gateway: Gateway, step: int, polled: int) -> int:
        name, sensors = sampler_name(self.sampler), len(gateway.order)
        before = _contents(gateway)
        try:
            sensor: Any = self.sampler.choose(gateway, step, polled)
        except Exception as error:
            raise InputError(
                f"{name}.choose failed at step {step}, with {polled} of {sensors} sensors "
                f"polled: {type(error).__name__}: {error}"
            ) from error
        if changed := [part for part, now in _contents(gateway).items() if now != before[part]]:
            raise InputError(f"{name}.choose changed gateway.{changed[0]}, which it may only read")
        if not isinstance(sensor, int | np.integer) or not 0 <= sensor < sensors:
            raise InputError(
                f"{name}.choose returned {sensor!r}, but must return an int from 0 to {sensors - 1}"
            )
        return int(sensor)


class _Strict(_Watched):
    """Also refuses a draw that would only lose its step."""

    def choose(self, gateway: Gateway, step: int, polled: int) -> int:
        sensor = super().choose(gateway, step, polled)
        if gateway.place[sensor] >= gateway.state[0]["reachable"]:
            raise InputError(
                f"{sampler_name(self.sampler)}.choose drew a sensor that cannot be polled; "
                'draw from gateway.order[:gateway.state[0]["reachable"]]'
            )
        return sensor


def _contents(gateway: Gateway) -> dict[str, Any]:
    state = gateway.state[0]
    contents: dict[str, Any] = {name: getattr(gateway, name).tobytes() for name in _READ_ONLY}
    return contents | {"state": [state[name] for name in (*_COUNTERS, "level", "loss")]}


def _instance(given: Any, learner: Learner) -> Sampler:
    name = sampler_name(given)
    if not callable(getattr(given, "choose", None)):
        raise InputError(f"{name} is no sampler: it needs choose(self, gateway, step, polled)")
    if not isinstance(given, type):
        return cast(Sampler, given)
    create = getattr(given, "create", None)
    try:
        sampler = create(learner.positions.copy(), learner.matrix.copy()) if create else given()
    except Exception as error:
        call = f"{name}.create(positions, basis)" if create else f"{name}()"
        raise InputError(f"{call} failed: {type(error).__name__}: {error}") from error
    if not isinstance(sampler, given):
        raise InputError(f"{name}.create must return a {name}")
    return cast(Sampler, sampler)


def prepare_sampler(given: object, task: Task) -> Sampler:
    """A class or instance, tried on a few steps and ready to run: compiled if it compiles."""
    sampler = _instance(given, task.learner)
    brief = task.learner.with_rule(steps=min(task.learner.rule.steps, 20))
    trial = task.training.readings[:1], task.training.seeds(1)
    play(brief, _Watched(copy.deepcopy(sampler)), *trial)
    return sampler


def check_conformance(given: object) -> None:
    """Raise `InputError` at a sampler's first breach of the contract, on three small networks."""
    name = sampler_name(given)
    for devices, dimensions, centres, budget in ((40, 2, 16, 40), (2, 1, 3, 2), (25, 3, 8, 5)):
        sizes = {"devices": devices, "dimensions": dimensions, "centres": centres, "steps": 60}
        task = synthetic_task(SamplerSettings.parse(sizes | {"fields": 3, "updates": 1}))
        learner = task.learner.with_rule(budget=budget)
        readings, seeds = task.test.readings.copy(), task.test.seeds(3)
        readings[1, ::2] = np.nan
        readings[2] = 0.0

        def draws(sampler: Sampler, first: int = 0) -> Trace:
            return play(learner, copy.deepcopy(sampler), readings[first:], seeds[first:])  # noqa: B023

        sampler = _instance(given, learner)
        drawn = draws(_Strict(sampler)).drawn
        if not np.array_equal(drawn, draws(_Uncompiled(_instance(given, learner))).drawn):
            raise InputError(
                f"{name} drew differently from the same seed; take randomness from gateway.streams"
            )
        if not np.array_equal(drawn[1:], draws(_Uncompiled(sampler), 1).drawn):
            raise InputError(f"{name} carries state from round to round; reset it at step 0")
        if not np.array_equal(drawn, draws(prepare_sampler(sampler, task)).drawn):
            raise InputError(f"{name} draws differently when compiled than as plain Python")
