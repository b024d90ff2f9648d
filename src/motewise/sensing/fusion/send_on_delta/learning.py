"""Learning what silence means, by showing the history to simulated devices."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.readings.rounds import regrid
from motewise.sensing.fusion.perceptron import Weights, trust
from motewise.sensing.fusion.seasons import supported_frequencies, waves
from motewise.sensing.fusion.send_on_delta.correction import Heard, Recent, follow, learn_correction
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.dynamics import (
    Dynamics,
    find_groups,
    fit_dynamics,
    guess_dynamics,
)
from motewise.sensing.fusion.send_on_delta.logs import LONGEST_SKIP, resolution

ONE_VALUE = 0.75
"""A band from `between_steps` of fewer steps than this holds only one value."""

FEWEST_ROUNDS = 24
_MOST_ROUNDS, _MOST_CELLS, _LEAST_KEPT = 9000, 400_000, 400
_SAMPLES, _REUSE, _FEWEST_SAMPLES = 72_000, 4, 500
"""The readings to train on, at most so many times those of the history, and the fewest of use."""

_STRETCH, _SETTLING, _WARM_UP = 150, 4, 30
"""The rounds in one simulation, its first that are not learnt from, and those run at the end."""

_TRAINED_GROUPS, _HALF_TRUSTED = 8, 2500
_WIDTHS = np.exp([0, -0.4, 0.4, 1.1, -0.2, 0.2, -1, 0, 1.9, -0.1, 0.1, 0.6])
"""The simulated deadbands over the real ones, which may be retuned."""

_ACTIVITY = np.exp([0, 0, 0, 0, 1, 0, 0, 0, 0, -0.8, 1.6, 0])
"""How much busier than the history each simulation seems to the filter, as in another season."""

_ON_EDGE = 1e-3
"""A value within so many steps of a band's edge is reported."""

_FARTHEST = 4.0
"""After a lost report, a reading is trained on as if it were at most so many bands away."""

_POLLED_EVERY = 5
_STEP_OF_BAND = 0.5
"""Until a history shows otherwise, the usual step as a share of the deadband."""


class Learnt(NamedTuple):
    """All that is fitted."""

    groups: Ints
    """(groups, m): sensors."""
    home: Ints
    """(n): each sensor's place in the flattened groups."""
    step: float
    """Seconds a round; NaN if unknown."""
    frequencies: Floats
    dynamics: Dynamics
    weights: Weights
    resolution: Floats
    """(n): the least change that each sensor can show."""
    rounds: int

    def waves(self, times: Floats | float) -> Floats:
        return waves(times, self.frequencies)[..., 1:]


def between_steps(
    middle: Floats | float, half: Floats, last: Floats | float, resolution: Floats
) -> tuple[Floats, Floats]:
    """A band's middle and half-width, ended half a step past the values inside that can be read.

    Those are whole steps of the `resolution` from the `last` report.

    >>> [one.round(3).item() for one in between_steps(*np.array([20.04, 0.1, 20.0, 0.1]))]
    [20.05, 0.1]
    """
    step = np.where((resolution > 0) & np.isfinite(half), resolution, np.nan)
    low = np.floor((middle - half - last) / step + _ON_EDGE) + 0.5
    high = np.maximum(np.ceil((middle + half - last) / step - _ON_EDGE) - 0.5, low + 1)
    centre, reach = last + step * (low + high) / 2, step * (high - low) / 2
    return np.where(np.isnan(centre), middle, centre), np.where(np.isnan(centre), half, reach)


def learn(devices: Devices, times: Floats, history: Floats, is_true: bool) -> tuple[Learnt, Recent]:
    """What to make of these devices' silence, and the state at the end of `history`.

    The correction is learnt only if the history `is_true`. A filled-in one would teach it the way
    in which it was filled.
    """
    count, finite = history.shape[1], np.isfinite(devices.deadband)
    usual = _STEP_OF_BAND * np.where(finite, devices.deadband, np.median(devices.deadband[finite]))
    kept = min(_MOST_ROUNDS, max(_MOST_CELLS // count, _LEAST_KEPT))
    times, history, step, _ = regrid(times[-kept:], history[-kept:], LONGEST_SKIP)
    groups, rounds = find_groups(history), len(times)
    is_enough = np.isfinite(np.diff(history, axis=0)).any(axis=1).sum() >= FEWEST_ROUNDS
    frequencies = supported_frequencies(times, step) if is_enough else np.empty(0)
    design, stretch = waves(times, frequencies)[:, 1:], max(min(rounds // 2, _STRETCH), 1)

    @cache
    def fitted(group: int, fold: int = -1) -> Dynamics:
        """Without the stretches of one fold, so that the filter is met as new rounds meet it."""
        checkpoint()
        own, rows = groups[group], np.arange(rounds)[::-1] // stretch % 2 != fold
        if not is_enough:
            return guess_dynamics(usual[own])
        return fit_dynamics(history[:, own], design, rows, usual[own])

    dynamics = _stacked(map(fitted, range(len(groups))))
    home = np.unique(groups, return_index=True)[1]
    least = resolution(history) * (np.isfinite(history).sum(axis=0) >= FEWEST_ROUNDS)
    learnt = Learnt(groups, home, step, frequencies, dynamics, (), least, rounds)
    if not rounds:
        return learnt, Recent.blank(*groups.shape)
    polled = ~finite & np.isinf(devices.heartbeat)
    devices = devices._replace(heartbeat=np.where(polled, _POLLED_EVERY * step, devices.heartbeat))
    if is_enough and is_true:
        learnt = learnt._replace(weights=_train(learnt, fitted, devices, times, history, stretch))
    rows = np.tile(np.arange(rounds)[-_WARM_UP:], (len(groups), 1))
    return learnt, _rehearse(learnt, [*map(devices.only, groups)], rows, times, history)[0]


def _stacked(groups: Iterable[Dynamics]) -> Dynamics:
    return Dynamics(*map(np.array, zip(*groups, strict=True)))


def _train(
    learnt: Learnt, fitted: Callable[[int, int], Dynamics], devices: Devices, times: Floats,
    history: Floats, stretch: int,
) -> Weights:  # fmt: skip
    random = np.random.default_rng(0)
    if not devices.predictor:  # a band of whole steps stays the same when it is scaled a little
        devices = devices._replace(
            deadband=between_steps(0, devices.deadband, 0, learnt.resolution)[1]
        )
    count = min(_SAMPLES, _REUSE * history.size) // (stretch * learnt.groups.shape[1]) + 1
    with_bands = np.flatnonzero(np.isfinite(devices.deadband)[learnt.groups].any(axis=1))
    groups = np.resize(random.permutation(with_bands)[:_TRAINED_GROUPS], count)
    back = np.linspace(0, len(times) // stretch, count, endpoint=False).astype(int)
    rows = len(times) - (back[:, None] + 1) * stretch + np.arange(stretch)
    factors, sensors = np.resize(_WIDTHS, (count, 1)), learnt.groups[groups]
    members = [devices.only(own).scaled(f) for own, f in zip(sensors, factors, strict=True)]
    dynamics = _stacked(map(fitted, groups, back % 2))
    dynamics = dynamics._replace(scale=dynamics.scale / np.resize(_ACTIVITY, (count, 1)))
    shown = learnt._replace(groups=sensors, dynamics=dynamics)
    _, features, offsets, half = _rehearse(shown, members, rows, times, history)
    offsets = offsets.clip(-_FARTHEST, _FARTHEST)
    silent = np.isfinite(offsets + half) & (
        (half > ONE_VALUE * learnt.resolution[sensors]) | bool(devices.loss)
    )
    silent[:_SETTLING] = False
    if silent.sum() < _FEWEST_SAMPLES:
        return ()
    *hidden, last = learn_correction(features[silent], offsets[silent])
    return *hidden, last * trust(history, _HALF_TRUSTED)


def _rehearse(
    learnt: Learnt, devices: list[Devices], rows: Ints, times: Floats, history: Floats
) -> tuple[Recent, Array, Floats, Floats]:
    """Follow each group, with its `devices`, over its `rows` as the center would have heard them.

    Gives the last state, and for (rounds, groups, m) the features, the place in its band of each
    silent sensor's true reading, and the band's half-width.
    """
    truth = history[rows.T[:, :, None], learnt.groups]
    heard = readings, middle, half = np.empty((3, *truth.shape))
    random = np.random.default_rng(0)
    for at, (own, stretch) in enumerate(zip(devices, rows, strict=True)):
        lead, sensors = slice(max(stretch[0] - _WARM_UP, 0), stretch[-1] + 1), learnt.groups[at]
        lost = random.random((len(times[lead]), len(sensors))) < own.loss
        played = own.play(times[lead], history[lead, sensors], lost=lost)
        middle[:, at], half[:, at] = played.middle[-len(stretch) :], played.half[-len(stretch) :]
        readings[:, at] = np.where((played.sent & ~lost)[-len(stretch) :], truth[:, at], np.nan)
    last = pd.DataFrame(readings.reshape(len(truth), -1)).ffill().shift().to_numpy()
    least = learnt.resolution[learnt.groups]
    middle[:], half[:] = between_steps(middle, half, last.reshape(truth.shape), least)
    middle[np.isnan(truth)] = np.nan
    recent, features = Recent.blank(*learnt.groups.shape), []
    for row, design in enumerate(learnt.waves(times[rows.T])):
        checkpoint()
        recent, found = follow(learnt.dynamics, recent, Heard(*heard[:, row]), design, 1.0)
        features.append(found)
    offsets = np.where(np.isnan(readings), (truth - middle) / half, np.nan)
    return recent, np.array(features), offsets, half
