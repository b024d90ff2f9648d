"""Learning what silence means, by showing the history to simulated devices."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.perceptron import Weights, trust
from motewise.sensing.fusion.seasons import supported_frequencies, waves
from motewise.sensing.fusion.silence.correction import learn_correction
from motewise.sensing.fusion.silence.devices import Devices
from motewise.sensing.fusion.silence.dynamics import (
    Dynamics,
    find_groups,
    fit_dynamics,
    guess_dynamics,
    stacked,
)
from motewise.sensing.fusion.silence.features import Heard, Trail, follow
from motewise.sensing.fusion.silence.logs import on_grid, resolution

FEWEST_ROUNDS = 24
_MOST_ROUNDS, _MOST_CELLS, _LEAST_KEPT = 9000, 400_000, 400
_SAMPLES, _REUSE, _FEWEST_SAMPLES = 72_000, 4, 500
"""The readings to train on, at most so many times those of the history, and the fewest of use."""

_STRETCH, _SETTLING, _WARM_UP = 150, 4, 30
"""The rounds in one simulation, its first that are not learnt from, and those run at the end."""

_TRAINED_GROUPS, _HALF_TRUSTED = 8, 2500
_WIDTHS = np.exp([0, -0.4, 0.4, 1.1, -0.2, 0.2, -1, 0, 1.9, -0.1, 0.1, 0.6])
"""The simulated deadbands over the real ones, which may be retuned. The far ones count less."""

_ACTIVITY = np.exp([0, 0, 0, 0, 1, 0, 0, 0, 0, -0.8, 1.6, 0])
"""How much busier than the history each simulation seems to the filter, as in another season."""

_SHIFTED, _SHIFT = 0.05, 3.0
"""The share of simulated sensors that are shifted, and by how many of their deviations."""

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


class Rehearsal(NamedTuple):
    """Stretches of the history as the center would have heard them: (rounds, stretches, m)."""

    features: Array
    truth: Floats
    heard: Heard
    trail: Trail


def learn(devices: Devices, times: Floats, history: Floats, is_true: bool) -> tuple[Learnt, Trail]:
    """What to make of these devices' silence, and the trail at the end of `history`.

    The correction is learnt only if the history `is_true`. A filled-in one would teach it the way
    in which it was filled.
    """
    count, finite = history.shape[1], np.isfinite(devices.deadband)
    usual = _STEP_OF_BAND * np.where(finite, devices.deadband, np.median(devices.deadband[finite]))
    kept = min(_MOST_ROUNDS, max(_MOST_CELLS // count, _LEAST_KEPT))
    times, history, step = on_grid(times[-kept:], history[-kept:])
    groups, rounds = find_groups(history), len(times)
    home = np.unique(groups, return_index=True)[1]
    is_enough = np.isfinite(np.diff(history, axis=0)).any(axis=1).sum() >= FEWEST_ROUNDS
    frequencies = supported_frequencies(times, step) if is_enough else np.empty(0)
    design = waves(times, frequencies)[:, 1:]
    stretch = max(min(rounds // 2, _STRETCH), 1)

    @cache
    def fitted(group: int, fold: int = -1) -> Dynamics:
        """Without the stretches of one fold, so that the filter is met as new rounds meet it."""
        checkpoint()
        sensors, rows = groups[group], np.arange(rounds)[::-1] // stretch % 2 != fold
        if not is_enough:
            return guess_dynamics(usual[sensors], 0)
        return fit_dynamics(history[:, sensors], design, rows, usual[sensors])

    dynamics = stacked([fitted(group) for group in range(len(groups))])
    learnt = Learnt(groups, home, step, frequencies, dynamics, (), resolution(history), rounds)
    if not rounds:
        return learnt, Trail.blank(*groups.shape)
    polled = ~finite & np.isinf(devices.heartbeat)
    devices = devices._replace(heartbeat=np.where(polled, _POLLED_EVERY * step, devices.heartbeat))
    if is_enough and is_true:
        learnt = learnt._replace(weights=_train(learnt, fitted, devices, times, history, stretch))
    rows = np.tile(np.arange(rounds)[-_WARM_UP:], (len(groups), 1))
    members = [devices.only(sensors) for sensors in groups]
    return learnt, rehearse(learnt, dynamics, members, groups, rows, times, history).trail


def _train(
    learnt: Learnt,
    fitted: Callable[[int, int], Dynamics],
    devices: Devices,
    times: Floats,
    history: Floats,
    stretch: int,
) -> Weights:
    random, size = np.random.default_rng(0), learnt.groups.shape[1]
    count = min(_SAMPLES, _REUSE * history.size) // (stretch * size) + 1
    with_bands = np.flatnonzero(np.isfinite(devices.deadband)[learnt.groups].any(axis=1))
    groups = np.resize(random.permutation(with_bands)[:_TRAINED_GROUPS], count)
    back = np.linspace(0, len(times) // stretch, count, endpoint=False).astype(int)
    rows = len(times) - (back[:, None] + 1) * stretch + np.arange(stretch)
    factors = np.resize(_WIDTHS, count)
    sensors = learnt.groups[groups]
    members = [devices.only(own).scaled(f) for own, f in zip(sensors, factors, strict=True)]
    dynamics = stacked([fitted(g, b % 2) for g, b in zip(groups, back, strict=True)])
    # Some sensors are shown far from their usual level, as after a lasting step or a new season.
    shifts = _SHIFT * random.normal(size=sensors.shape) * (random.random(sensors.shape) < _SHIFTED)
    deviations = dynamics.scale * dynamics.habits.quantiles.std(axis=1)
    scale = dynamics.scale / np.resize(_ACTIVITY, (count, 1))
    dynamics = dynamics._replace(level=dynamics.level + shifts * deviations, scale=scale)
    features, truth, heard, _ = rehearse(learnt, dynamics, members, sensors, rows, times, history)
    offsets = (truth - heard.middle) / heard.half
    silent = np.isnan(heard.readings) & np.isfinite(offsets) & np.isfinite(heard.half)
    silent &= heard.half >= learnt.resolution[sensors]
    silent[:_SETTLING] = False
    if silent.sum() < _FEWEST_SAMPLES:
        return ()
    widths = heard.half / factors[:, None]
    importance = np.clip(widths / np.median(widths[silent]), 0.5, 3) ** 2
    importance = (importance / (1 + 2 * np.log(factors[:, None]) ** 2))[silent]
    *hidden, last = learn_correction(features[silent], offsets[silent], importance)
    return *hidden, last * trust(history, _HALF_TRUSTED)


def rehearse(
    learnt: Learnt,
    dynamics: Dynamics,
    devices: list[Devices],
    sensors: Ints,
    rows: Ints,
    times: Floats,
    history: Floats,
) -> Rehearsal:
    """Follow several stretches at once. Each has its dynamics, devices, `sensors` and `rows`."""
    truth = history[rows.T[:, :, None], sensors]
    readings, middle, half = np.empty((3, *truth.shape))
    for index, (own, stretch) in enumerate(zip(devices, rows, strict=True)):
        lead = np.arange(max(stretch[0] - _WARM_UP, 0), stretch[-1] + 1)
        played = own.play(times[lead], history[np.ix_(lead, sensors[index])])
        sent, middle[:, index], half[:, index] = (part[-len(stretch) :] for part in played[:3])
        readings[:, index] = np.where(sent, truth[:, index], np.nan)
    middle[np.isnan(truth)] = np.nan
    trail, features = Trail.blank(*sensors.shape), []
    with np.errstate(invalid="ignore"):
        for row, design in enumerate(learnt.waves(times[rows.T])):
            checkpoint()
            heard = Heard(readings[row], middle[row], half[row])
            trail, found = follow(dynamics, trail, heard, design, 1.0)
            features.append(found)
    return Rehearsal(np.array(features), truth, Heard(readings, middle, half), trail)
