"""A round's readings enter a patch's filter, and the filter adapts to how they surprised it."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise.sensing.fusion.algebra import whitener
from motewise.sensing.fusion.belief import UNREST_POWER, Belief, Forecast
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.screening import Screening, wildness
from motewise.sensing.fusion.warp import in_units, summarise

_ODD = 3.5
"""The standard deviations past which a reading counts for less and less."""

_MISSES = 0.04
"""The share of readings that the intervals are steered to miss."""


class Update(NamedTuple):
    """A round after its readings."""

    belief: Belief
    field: Floats
    """(4, n): the mean, low, high and variance of a sound sensor's reading."""


def update(model: Model, ahead: Forecast, readings: Floats) -> Update:
    """Condition on `readings` (n), which are NaN where there is none."""
    floor, span, _ = model.scale
    seen = Screening(model, ahead, (readings - floor) / span)
    belief, mean, variance = ahead.belief, ahead.mean, ahead.covariance.diagonal()
    if len(seen.told):
        belief, mean, variance = _condition(seen)
    variance = variance * (belief.volatility / ahead.belief.stir)
    field = summarise(mean[None], variance[None], np.array([model.bend]), belief.width)[:, 0]
    if belief.wildness or len(seen.told) < seen.heard:
        belief = belief._replace(wildness=wildness(seen, seen.scaled - field[0]))
    return Update(belief, in_units(field, floor, span))


def _condition(seen: Screening) -> tuple[Belief, Floats, Floats]:
    """The Kalman update. An odd reading gets variance of its own, half lasting and half white."""
    ahead, told, count, whiten = seen.ahead, seen.told, len(seen.scaled), seen.whitener
    links, variance = ahead.links[told], ahead.covariance.diagonal()
    own = np.maximum(seen.deviations**2 / (seen.level * _ODD**2) - 1, 0) / seen.sharpness / 2
    if is_odd := own.any():
        links[np.arange(len(told)), count + told] += own
        whiten = whitener(seen.covariance + np.diag(2 * own))
    if seen.shock is not None:
        links[:, count:-count] += seen.shock[told]
        variance = variance + seen.shock.diagonal()
    news, gain, reach = whiten @ seen.surprises[told], whiten @ links, whiten @ seen.rows
    spread = -gain.T @ gain
    spread += ahead.belief.spread
    if is_odd:
        spread[count + told, count + told] += own
    if seen.shock is not None:
        spread[count:-count, count:-count] += seen.shock
    move = news @ reach
    belief = _adapted(seen, ahead.belief.state + news @ gain, spread, float(news @ news), move)
    return belief, ahead.mean + move, variance - np.einsum("ij,ij->j", reach, reach)


def _adapted(seen: Screening, state: Floats, spread: Floats, misfit: float, move: Floats) -> Belief:
    """Track the size and shape of recent surprises, and how often the intervals would miss."""
    belief, count = seen.ahead.belief, len(seen.told)
    excess = belief.excess
    # With many readings, one round is enough to show that the field has turned rough.
    sudden = min(misfit / count, seen.typical) / excess / (1 + 30 / count)
    volatility = belief.volatility * max(0.9 + 0.1 * min(misfit / count / excess, 20), sudden)
    volatility = min(max(volatility, 1e-4), 1e12)
    unrest, echoes, moves = belief.unrest**0.98, belief.echoes.copy(), 0.95 * belief.moves
    misses, repeated = _note_surprises(
        seen.told, seen.deviations / excess**0.5, (excess / seen.level) ** 0.5, belief.width,
        unrest, echoes, move, 0.05 * belief.stir / volatility, moves,
    )  # fmt: skip
    width = min(max(belief.width + 0.3 * (misses - _MISSES * count) / (count + 15), 1.9), 3.0)
    tilt = min(max(0.98 * belief.tilt + repeated / (count + 10), -1.0), 6.0)
    return Belief(state, spread, volatility, unrest, moves, echoes, tilt, width, belief.wildness)


@kernel(allocates=False)
def _note_surprises(
    told: Ints, deviations: Floats, damping: float, width: float,
    unrest: Floats, echoes: Floats, move: Floats, weight: float, moves: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Update `unrest`, `echoes` and `moves`. Returns the misses, and how far surprises repeated."""
    misses, repeated, common = 0, 0.0, 0.0
    for index in range(len(told)):
        sensor, deviation = told[index], deviations[index]
        score = deviation * deviation * unrest[sensor] ** (2 * UNREST_POWER - 1)
        unrest[sensor] *= 0.85 + 0.15 * min(score, 15.0)
        misses += abs(deviation) > width
        echo = np.tanh(damping * deviation)
        repeated += echo * echoes[sensor]
        echoes[sensor] = echo
    for i in range(len(move)):
        common += move[i] / len(move)
    for i in range(len(move)):
        for j in range(len(move)):
            moves[i, j] += weight * ((move[i] - common) * (move[j] - common))
    return misses, repeated
