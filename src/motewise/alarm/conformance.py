"""The checks that every scheme must pass, built in or a user's."""

import copy
import traceback
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.alarm.catalogue import Entry, SchemeName, find_scheme
from motewise.alarm.contract import Scheme, observe
from motewise.alarm.inputs import alarm_settings
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.loop import OUTCOMES, run_alarms
from motewise.alarm.simulate.run import compiled_loop
from motewise.alarm.simulate.world import World
from motewise.alarm.stored import flatten, rebuild
from motewise.streams import generator

# Devices, channels and slots all differ, so that an index along the wrong axis shows.
_SIZES = ((1, 1, 1), (2, 5, 3), (6, 3, 2))
_SIZE_NAMES = ("devices", "channels", "slots")
_ALARMS = range(240)
_WAKINGS_AT_FULL_SIZE = 4000
_SHARE_NOTHING = "when the others slept; devices must share no state, not even a random generator"
_MARGIN = 4096  # bytes on each side of an array
Decisions = dict[tuple[int, int], list[int]]
"""By alarm and device: the pilot, and then each slot's pattern."""


class CheckResult(NamedTuple):
    """The result of one check.

    >>> check_scheme("random")[0].outcome
    'passed'
    """

    check: str
    outcome: str  # passed, failed or skipped
    detail: str


class ConformanceError(AssertionError):
    """A scheme breaks the contract."""


class _InapplicableError(Exception):
    """A check cannot be made on this kind of scheme."""


@dataclass(frozen=True)
class _Trial:
    """A scheme in one small network."""

    entry: Entry
    world: World
    alarms: range = _ALARMS

    def create(self) -> Scheme:
        return self.entry.create(self.world)

    def fresh(self) -> Scheme:
        """A new scheme, copied where that is sure to work, because `create` may be slow."""
        return copy.deepcopy(self._first) if isinstance(self._first, tuple) else self.create()

    @property
    def devices(self) -> int:
        return len(self.world.site.positions)

    @cached_property
    def _first(self) -> Scheme:
        return self.create()

    @cached_property
    def _script(self) -> tuple[Array, Array, Array]:
        """By alarm and device: whether it wakes, its context, and each slot's ACK."""
        settings = self.world.settings
        rng, shape = generator(settings.seed, "conformance"), (len(self.alarms), self.devices)
        parts = rng.normal(size=(*shape, 2 * settings.channels))
        contexts = parts.view(np.complex128) * 10 ** rng.uniform(0, 6, (*shape, 1))
        return rng.random(shape) < 0.7, contexts, rng.random((*shape, settings.slots)) < 0.5

    def play(
        self, scheme: Scheme, alarms: range | None = None, only: Container[int] | None = None
    ) -> Decisions:
        """Feed the devices, in the loop's order, contexts and ACKs that ignore what they send."""
        decisions = Decisions()
        for alarm in alarms or self.alarms:
            wakes, contexts, acks = (part[alarm].copy() for part in self._script)
            woken = np.flatnonzero(wakes).tolist()
            waiting = [device for device in woken if only is None or device in only]
            for device in waiting:
                decisions[alarm, device] = [self._mask("pilot", scheme.pilot(device))]
            for slot, heard in enumerate(acks.T.tolist()):
                for device in waiting:
                    pattern = scheme.act(device, slot, contexts[device])
                    decisions[alarm, device].append(self._mask("act", pattern))
                for device in waiting:
                    pattern = decisions[alarm, device][-1]
                    observe(scheme, device, slot, int(heard[device]), 1 - heard[device])
                    scheme.learn(device, slot, contexts[device], pattern, heard[device])
                waiting = [device for device in waiting if not heard[device]]
        return decisions

    def _mask(self, method: str, mask: Any) -> int:
        patterns = 2**self.world.settings.channels
        if not isinstance(mask, int | np.integer | np.bool_) or not 0 <= mask < patterns:
            raise ConformanceError(f"{method} gave {mask!r}, not an integer in 0..{patterns - 1}")
        return int(mask)


def _require_same(found: Decisions, expected: Decisions, problem: str) -> None:
    for (alarm, device), masks in found.items():
        if masks != expected[alarm, device]:
            raise ConformanceError(f"device {device} decided otherwise at alarm {alarm} {problem}")


def _fenced(state: Any, filler: int, margins: list[Array]) -> Any:
    """`state` with each array moved between margins of `filler` bytes, kept in `margins`."""
    if hasattr(state, "_fields"):
        return state._make(_fenced(part, filler, margins) for part in state)
    if not isinstance(state, np.ndarray) or state.dtype.hasobject:
        return state
    memory = np.full(state.nbytes + 2 * _MARGIN, filler, np.uint8)
    moved = memory[_MARGIN:-_MARGIN].view(state.dtype).reshape(state.shape)
    moved[...] = state
    margins += [memory[:_MARGIN], memory[-_MARGIN:]]
    return moved


def _bounds(trial: _Trial) -> None:
    """No index lies outside its array."""
    # NumPy checks the methods' own indices. The margins catch those of compiled helpers.
    plays = []
    for filler in (0x00, 0x41):
        margins: list[Array] = []
        try:
            plays.append(trial.play(_fenced(trial.fresh(), filler, margins)))
        except ConformanceError:
            return  # a mask out of range, which the next check reports
        if any((margin != filler).any() for margin in margins):
            raise ConformanceError("it wrote past the end of one of its arrays")
    if plays[0] != plays[1] and plays[0] == trial.play(_fenced(trial.fresh(), 0x00, [])):
        raise ConformanceError("it read past the end of one of its arrays")


def _masks(trial: _Trial) -> None:
    """Pilots and patterns are integers from 0 to 2^channels - 1."""
    trial.play(trial.fresh())


def _repeatable(trial: _Trial) -> None:
    """The same setup gives the same decisions."""
    advice = "in a second run; draw random numbers from setup.streams or setup.seed alone"
    _require_same(trial.play(trial.create()), trial.play(trial.fresh()), advice)


def _isolated(trial: _Trial) -> None:
    """A device decides from its own contexts and ACKs alone."""
    together = trial.play(trial.fresh())
    for device in range(trial.devices):
        _require_same(trial.play(trial.fresh(), only=[device]), together, _SHARE_NOTHING)


def require_isolated(entry: Entry, world: World) -> None:
    """Refuse a scheme whose devices share state in this network, where its score would flatter it.

    Playing each device alone would take too long, so halves of the network play apart.
    """
    if getattr(entry.scheme, "shares_state", False):
        return
    devices = np.arange(len(world.site.positions))
    alarms = range(int(np.clip(_WAKINGS_AT_FULL_SIZE // len(devices), 4, len(_ALARMS))))
    trial = _Trial(entry, world, alarms)
    shuffled = generator(world.settings.seed, "halves").permutation(devices)
    try:
        together = trial.play(trial.fresh())
    except (ConformanceError, IndexError) as error:
        raise InputError(f"{entry.name} breaks the contract: {_cause(error)}") from error
    for half in (devices[::2], devices[1::2], shuffled[::2], shuffled[1::2]):
        try:
            apart = trial.play(trial.fresh(), only=set(half.tolist()))
            _require_same(apart, together, _SHARE_NOTHING)
        except ConformanceError as error:
            if trial.play(trial.fresh()) != together:
                log.warning(f"{entry.name} does not repeat, so it is not checked for shared state.")
                return
            raise InputError(
                f"{entry.name} with {len(devices):,} devices: {error}. If that is meant, give the "
                "class `shares_state = True`"
            ) from None


def _resumable(trial: _Trial) -> None:
    """A saved and restored scheme goes on exactly."""
    scheme, half = trial.create(), len(_ALARMS) // 2
    trial.play(scheme, _ALARMS[:half])
    try:
        restored = rebuild(type(scheme), flatten(scheme, "state"), "state")
    except InputError:  # it cannot go to a file, but it can be resumed within a process
        restored = copy.deepcopy(scheme)
    unbroken = trial.play(scheme, _ALARMS[half:])
    advice = "after a save and load; keep all state in fields, and no field a view of another"
    _require_same(trial.play(restored, _ALARMS[half:]), unbroken, advice)


class _Outcomes(np.ndarray[Any, Any]):
    """Tells how a loop ran: compiled code writes to an array without calling `__setitem__`."""

    filled_by_python = False

    def __setitem__(self, index: Any, value: Any) -> None:
        self.filled_by_python = True
        super().__setitem__(index, value)


def _compiled(trial: _Trial) -> None:
    """Compiled code gives what plain Python gives."""
    world = trial.world
    alarms = world.alarms(0, len(_ALARMS))
    fast, plain = (_Outcomes((len(OUTCOMES) + 1, alarms.size), np.int64) for _ in range(2))
    compiled = compiled_loop(trial.fresh(), world)
    for loop, outcomes in ((compiled, fast), (run_alarms, plain)):
        outcomes.fill(0)
        scheme, slots = trial.fresh(), world.settings.slots
        loop(scheme, world.air(scheme), alarms, slots, outcomes, world.needed_medium())
        if fast.filled_by_python:
            raise _InapplicableError("it runs as plain Python")
    differing = np.flatnonzero((fast != plain).any(axis=0))
    if len(differing):
        raise ConformanceError(
            f"alarm {differing[0]} ends otherwise when compiled; look for integers past 64 bits, "
            "globals that change, and NumPy's own random functions"
        )


# Each of the first three must pass before the later ones are safe to run or mean anything.
_CHECKS, _BASIC_CHECKS = (_bounds, _masks, _repeatable, _isolated, _resumable, _compiled), 3


def _outcome(check: Callable[[_Trial], None], trials: list[_Trial]) -> tuple[str, str]:
    for trial in trials:
        try:
            check(trial)
        except _InapplicableError as reason:
            return "skipped", str(reason)
        except Exception as error:
            size = ", ".join(
                f"{name}={getattr(trial.world.settings, name)}" for name in _SIZE_NAMES
            )
            return "failed", f"With {size}: {_cause(error)}"
    return "passed", check.__doc__ or ""


def _cause(error: Exception) -> str:
    if isinstance(error, ConformanceError | InputError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}: {error}"


def examine_scheme(scheme: SchemeName, **settings: Any) -> list[CheckResult]:
    """Each check's finding, on three small networks. `settings` are those of `AlarmSettings`."""
    entry, parsed = find_scheme(scheme), AlarmSettings.parse(alarm_settings(settings))
    sizes = (dict(zip(_SIZE_NAMES, size, strict=True)) | parsed.stated() for size in _SIZES)
    trials = [_Trial(entry, World(parsed.parse(size))) for size in sizes]
    findings: list[CheckResult] = []
    for check in _CHECKS:
        blocked = any(finding.outcome == "failed" for finding in findings[:_BASIC_CHECKS])
        outcome, detail = (
            ("skipped", "mend the above first") if blocked else _outcome(check, trials)
        )
        findings.append(CheckResult(check.__name__[1:], outcome, detail))
    return findings


def check_scheme(scheme: SchemeName, **settings: Any) -> list[CheckResult]:
    """Raise an `AssertionError` unless a scheme keeps the contract; return each check's finding.

    `scheme` is a class, `file.py:Class` or a built-in name. A scheme that needs a certain number
    of `devices`, `channels` or `slots`, or `custom` options, is given them as keywords.

    >>> [finding.check for finding in check_scheme("random", devices=3)]
    ['bounds', 'masks', 'repeatable', 'isolated', 'resumable', 'compiled']
    """
    findings = examine_scheme(scheme, **settings)
    if failed := [f"{one.check}: {one.detail}" for one in findings if one.outcome == "failed"]:
        raise ConformanceError("\n".join(failed))
    return findings
