"""What a patch's Kalman filter holds, and how it carries that to a later time."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import jitable, kernel
from motewise.sensing.fusion.model import Model
from motewise.sensing.fusion.seasons import waves
from motewise.sensing.fusion.warp import slope, unwarp

_MOVES = 0.25
"""The share of the recent corrections' covariance that is added to the process noise."""

_TILTS = np.array([0.5, 0.5, 0.0, -0.5])

UNREST_POWER = 0.15
"""A sensor's departures from the patch are scaled by this power of its unrest."""

_LOOKAHEAD, _HORIZON = 1.2, 2.0


class Wildness(NamedTuple):
    """About the sensors whose readings are kept from the filter; 0 for the others."""

    offset: Floats
    """Its last reading less the field, in scaled units."""
    trust: Floats
    """The share of that which it is expected to show again."""
    streak: Floats
    """How many readings in a row have shown about that offset."""
    recheck: Floats
    """The variance that one more poll, of it or of a neighbour, would settle."""
    jumps: Floats
    """The variance of its recent jumps, which fades once they stop."""


class Belief(NamedTuple):
    """The state of the three layers (3n), and how the field has behaved of late."""

    state: Floats
    spread: Floats
    """(3n, 3n): the state's covariance."""
    volatility: float
    """The size of recent surprises, as a variance, over what the model expects."""
    unrest: Floats
    """(n): the same for each sensor, over the patch's."""
    moves: Floats
    """(n, n): the covariance of recent corrections, less their common part."""
    echoes: Floats
    """(n): each sensor's last surprise, in standard deviations."""
    tilt: float
    """How much more lasting the noise is than was fitted, as shown by surprises that repeat."""
    width: float
    """The half-width of a 95% interval, in standard deviations."""
    wildness: Wildness | None
    """None while no sensor has been wild of late."""

    @property
    def stir(self) -> float:
        """The part of the volatility that scales the filter's noise."""
        return min(max(float(np.sqrt(self.volatility)), 0.2), 10.0)

    @property
    def excess(self) -> float:
        """The rest, which scales the variances that the filter reports."""
        return self.volatility / self.stir


class Forecast(NamedTuple):
    """A round before its readings, in warped units."""

    belief: Belief
    mean: Floats
    covariance: Floats
    links: Floats
    """(n, 3n): the readings' covariance with the state."""


def first_belief(model: Model) -> Belief:
    """The belief before any reading."""
    count = len(model.positions)
    spread = np.zeros((3, count, 3, count))
    for layer in range(3):
        spread[layer, :, layer] = model.layers[layer]
    spread[0, :, 0] += np.diag(model.doubt)
    return Belief(
        np.zeros(3 * count), spread.reshape(3 * count, -1), 1.0, np.ones(count),
        np.zeros((count, count)), np.zeros(count), 0.0, 2.2, None,
    )  # fmt: skip


@jitable
def _add_noise(
    layer: Floats,
    weight: float,
    gains: Floats,
    moves: Floats,
    share: float,
    target: Floats,
    at: int,
) -> None:
    """Add to a diagonal block a layer's covariance, with departures from the mean scaled."""
    count, middle = len(layer), 0.0
    means = np.empty(count)
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += layer[i, j]
        means[i] = gains[i] * total / count
        middle += total / count**2
    for i in range(count):
        row, gain, rest = target[at + i, at:], gains[i], 1 - gains[i]
        lead = means[i] + rest * middle
        for j in range(count):
            scaled = gain * gains[j] * layer[i, j] + lead * (1 - gains[j]) + rest * means[j]
            row[j] += weight * scaled + share * moves[i, j]


@kernel(fastmath={"reassoc", "contract"})
def _carry(
    before: Floats, keep: Floats, layers: Floats, weights: Floats, gains: Floats, moves: Floats,
    shares: Floats, spread: Floats, links: Floats, covariance: Floats,
) -> None:  # fmt: skip
    """Fade the state's covariance and add noise, then fill in the readings' covariances."""
    count = len(gains)
    for i in range(3 * count):
        fade = keep[i]
        for j in range(3 * count):
            spread[i, j] = before[i, j] * (fade * keep[j])
    for layer in range(4):
        target, at = (spread, layer * count) if layer < 3 else (covariance, 0)
        _add_noise(layers[layer], weights[layer], gains, moves, shares[layer], target, at)
    for i in range(count):
        slow, middle, fast, link = spread[i], spread[count + i], spread[2 * count + i], links[i]
        for j in range(3 * count):
            link[j] = slow[j] + middle[j] + fast[j]
        middle, fast = link[count:], link[2 * count :]
        for j in range(count):
            covariance[i, j] += link[j] + middle[j] + fast[j]


def forecast(model: Model, belief: Belief, time: float, elapsed: float) -> Forecast:
    """The round at `time`, `elapsed` seconds on. A gap of any length costs the same."""
    count, steps = len(model.positions), elapsed / model.scale.step
    decay = np.zeros(4)
    decay[:3] = np.exp(model.rates * -steps)
    keep = decay[:3].repeat(count)
    spread, links = np.empty((3 * count, 3 * count)), np.empty((count, 3 * count))
    covariance, tilts = np.zeros((count, count)), np.exp(belief.tilt * _TILTS)
    weights, shares = belief.stir * tilts * (1 - decay**2), model.shares * tilts
    shares *= _MOVES * min(steps, 1) / shares.sum()
    _carry(
        belief.spread, keep, model.layers, weights, belief.unrest**UNREST_POWER,
        belief.moves, shares, spread, links, covariance,
    )  # fmt: skip
    state = belief.state * keep
    mean = waves(time, model.frequencies) @ model.cycle + state.reshape(3, count).sum(axis=0)
    return Forecast(Belief(state, spread, *belief[2:]), mean, covariance, links)


def expected(model: Model, ahead: Forecast) -> Floats:
    """The forecast's median, in the readings' unit."""
    return np.asarray(model.scale.floor + model.scale.span * unwarp(ahead.mean, model.bend))


def nudged(model: Model, ahead: Forecast, surprise: float, variance: float) -> Forecast:
    """The forecast, given that the patch's readings are off by about `surprise` on average."""
    unit = model.scale.span * slope(unwarp(ahead.mean, model.bend), model.bend).mean()
    reach, gain, belief = ahead.covariance.mean(axis=0), ahead.links.mean(axis=0), ahead.belief
    total = reach.mean() + variance / unit**2 / belief.excess
    pull = surprise / unit / total
    spread = belief.spread - np.outer(gain, gain / total)
    return Forecast(
        belief._replace(state=belief.state + pull * gain, spread=spread),
        ahead.mean + pull * reach,
        ahead.covariance - np.outer(reach, reach / total),
        ahead.links - np.outer(reach, gain / total),
    )


def poll_problem(model: Model, ahead: Forecast, core: int) -> tuple[Floats, Floats]:
    """The readings' covariance, and theirs with what polls should reveal, in the readings' unit.

    That is the first `core` sensors now, and how they will differ from each other a little later.
    """
    belief, count = ahead.belief, len(ahead.mean)
    unit = model.scale.span * slope(unwarp(ahead.mean, model.bend), model.bend)
    unit *= np.sqrt(belief.excess)
    if wild := belief.wildness:
        # A wild sensor tells nothing of the others.
        unit[wild.offset != 0] *= 1e-6
    pairs = unit[:, None] * unit
    covariance = ahead.covariance * pairs
    if wild:
        doubt = wild.trust * (1 - wild.trust) * np.minimum(wild.offset**2, 1) / 4
        covariance.flat[:: count + 1] += (wild.recheck + wild.jumps + doubt) * model.scale.span**2
    lasting = _LOOKAHEAD * np.exp(-model.rates * _HORIZON)
    later = lasting @ ahead.links.reshape(count, 3, count) * pairs
    later -= later.sum(axis=1, keepdims=True) / count
    return covariance, np.concatenate([covariance[:, :core], later[:, :core]], axis=1)
