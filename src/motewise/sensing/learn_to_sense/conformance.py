"""Users' samplers: making one for a network, and checking that it keeps the contract."""

import copy
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError
from motewise._runtime.plugins import load_class
from motewise.sensing.learn_to_sense.episodes import MetaLearner, play
from motewise.sensing.learn_to_sense.gateway import Aggregator
from motewise.sensing.learn_to_sense.samplers import Sampler
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.learn_to_sense.tasks import Task, failures_of, synthetic_task

_READ_ONLY = [name for name in Aggregator._fields if name not in ("rule", "streams", "state")]
_READ_ONLY_STATE = ("step", "polled", "reachable", "spent", "stored_step", "level", "loss")
# Devices, dimensions, centres and the budget of polls.
_TRIAL_SIZES = ((40, 2, 16, 40), (2, 1, 3, 2), (25, 3, 8, 5))


def sampler_name(given: object) -> str:
    """The name of a sampler's class."""
    return (given if isinstance(given, type) else type(given)).__name__


@dataclass
class _Watched:
    """Runs a sampler as plain Python, and stops at its first breach of the contract."""

    sampler: Sampler
    strict: bool
    """Whether to refuse a draw that would only lose its step."""

    def choose(self, gateway: Aggregator, step: int, polled: int) -> int:
        call, sensors = f"{sampler_name(self.sampler)}.choose", len(gateway.order)
        before = _contents(gateway)
        with failures_of(call, f" at step {step}, with {polled} of {sensors} sensors polled"):
            sensor: Any = self.sampler.choose(gateway, step, polled)
        if changed := [part for part, now in _contents(gateway).items() if now != before[part]]:
            raise InputError(f"{call} changed gateway.{changed[0]}, which it may only read")
        if not isinstance(sensor, int | np.integer) or not 0 <= sensor < sensors:
            raise InputError(
                f"{call} returned {sensor!r}, but must return an int from 0 to {sensors - 1}"
            )
        if self.strict and gateway.place[sensor] >= gateway.state[0]["reachable"]:
            raise InputError(
                f"{call} drew a sensor that cannot be polled; "
                'draw from gateway.order[:gateway.state[0]["reachable"]]'
            )
        return int(sensor)


def _contents(gateway: Aggregator) -> dict[str, Any]:
    contents: dict[str, Any] = {name: getattr(gateway, name).tobytes() for name in _READ_ONLY}
    return contents | {"state": [gateway.state[0][name] for name in _READ_ONLY_STATE]}


def _instance(given: Any, learner: MetaLearner) -> Any:
    name = sampler_name(given)
    if not callable(getattr(given, "choose", None)):
        raise InputError(f"{name} is no sampler: it needs choose(self, gateway, step, polled)")
    if not isinstance(given, type):
        return given
    create = getattr(given, "create", None)
    with failures_of(f"{name}.create(positions, basis)" if create else f"{name}()"):
        sampler = create(learner.positions.copy(), learner.matrix.copy()) if create else given()
    if not isinstance(sampler, given):
        raise InputError(f"{name}.create must return a {name}")
    return sampler


def prepare_sampler(given: object, task: Task) -> Sampler:
    """A class or instance, tried on a few steps and ready to run: compiled if it compiles."""
    sampler: Sampler = _instance(given, task.learner)
    brief = task.learner.with_rule(steps=min(task.learner.rule.steps, 20))
    trial = task.training.readings[:1], task.training.seeds(1)
    play(brief, _Watched(copy.deepcopy(sampler), strict=False), *trial)
    return sampler


def _try_on_network(
    given: object, devices: int, dimensions: int, centres: int, budget: int
) -> None:
    """Raise `InputError` at a sampler's first breach on a whole, a gapped and a flat field."""
    sizes = {"devices": devices, "dimensions": dimensions, "centres": centres, "steps": 60}
    task = synthetic_task(SamplerSettings.parse(sizes | {"fields": 3, "updates": 1}))
    learner, readings = task.learner.with_rule(budget=budget), task.test.readings
    readings[1, ::2], readings[2] = np.nan, 0.0

    def draws(sampler: Any, first: int = 0) -> Ints:
        seeds = task.test.seeds(3)[first:]
        return play(learner, copy.deepcopy(sampler), readings[first:], seeds).drawn

    sampler, twin = _instance(given, learner), _instance(given, learner)
    drawn, plain = draws(_Watched(sampler, strict=True)), SimpleNamespace(choose=twin.choose)
    for other, first, fault in (
        (plain, 0, "drew differently from the same seed; take randomness from gateway.streams"),
        (plain, 1, "carries state from round to round; reset it at step 0"),
        (sampler, 0, "draws differently when compiled than as plain Python"),
    ):
        if not np.array_equal(drawn[first:], draws(other, first)):
            raise InputError(f"{sampler_name(given)} {fault}")


def check_sampler(sampler: object) -> None:
    """Raise `AssertionError`, naming the fault, unless a sampler keeps the contract.

    `sampler` is a class, an instance or `"file.py:Class"`. On small networks with gaps, a flat
    field and a poll budget, it must draw sensors that can be polled, leave the gateway as it is,
    repeat itself from a seed, start each round afresh, and draw the same compiled or not.

    >>> from motewise.sensing.learn_to_sense.samplers import Mixture
    >>> check_sampler(Mixture(rho=0.5))
    """
    loaded = load_class(sampler) if isinstance(sampler, str) else sampler
    try:
        for sizes in _TRIAL_SIZES:
            _try_on_network(loaded, *sizes)
    except InputError as fault:
        raise AssertionError(str(fault)) from fault
