"""How the sensors vary together in each layer: a smooth form first, then what the data adds.

Both steps raise Whittle's likelihood. With W a band's sample covariance, and S the sum of the
layers' covariances times their spectral densities there, it is the sum over the bands of

    -size (log det S + trace(inverse(S) W)) / 2
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from motewise._runtime.arrays import Floats
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.fitting.spectrum import Bands, mix
from motewise.sensing.fusion.geometry import matern
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.fit


class Shapes(NamedTuple):
    """Correlations to mix, from the shortest in range to one that never fades."""

    matrices: Floats
    """(shapes, n, n)"""
    shares: Floats
    """(shapes - 1): the first share of each but the last in what sets the sensors apart."""

    @classmethod
    def of(cls, layout: Layout) -> "Shapes":
        """With several floors, each kernel comes both within a floor and across them."""
        ranges, together = layout.ranges(), layout.together()
        matrices = [matern(ranges / length, 1.0) for length in _RULES.lengths]
        shares, across = np.array(_RULES.length_shares), _RULES.across_floors
        if not together.all():
            matrices = [
                *(matrix * together for matrix in matrices),
                *matrices,
                together.astype(float),
            ]
            shares = np.concatenate([(1 - across) * shares, across * shares, shares[-1:]])
        return cls(np.array([*matrices, np.ones_like(ranges)]), shares)


def _gradient(
    layers: Floats, bands: Bands, scatter: Floats, sizes: Floats
) -> tuple[Floats, Floats]:
    """Sums of inverse(S) W inverse(S) and of inverse(S) by layer: the gradient's two terms."""
    checkpoint()
    precision = np.asarray(np.linalg.inv(bands.spectra(layers)), float)
    weights = bands.power.T * sizes
    return mix(weights, precision @ scatter @ precision), mix(weights, precision)


def _diagonal(matrices: Floats) -> Floats:
    return np.asarray(np.einsum("...ii->...i", matrices))


def _invertible(matrices: Floats, share: float = 1e-6) -> Floats:
    """Raise the diagonals a little, in place, since sensors may read exactly alike."""
    diagonals = _diagonal(matrices)
    diagonals += share * diagonals.mean(axis=-1, keepdims=True) + 1e-14
    return matrices


@dataclass
class SmoothForm:
    """Each layer is a mix of kernels, scaled for each sensor, plus each sensor's own variance."""

    shapes: Floats
    weights: Floats
    """(layers, shapes)"""
    gains: Floats
    """(layers, n): the log of each sensor's scale."""
    nugget: Floats
    """(layers, 1)"""
    noisiness: Floats
    """(n): each sensor's factor on the nugget of all layers."""
    layer_noisiness: Floats
    """(layers, n): its further factor in each."""

    @classmethod
    def guess(cls, shapes: Shapes, local: Floats, common: Floats) -> "SmoothForm":
        """A start from each layer's variance in single sensors and in the whole patch."""
        weights = np.column_stack([np.outer(local, shapes.shares), common])
        flat = np.ones((len(local), shapes.matrices.shape[1]))
        return cls(
            shapes.matrices, weights, 0 * flat, _RULES.nugget_share * local[:, None], flat[0], flat
        )

    def parts(self) -> tuple[Floats, Floats, Floats]:
        """The sensors' scales in pairs, the shared covariances, and the own variances."""
        scales = np.exp(self.gains)
        pairs = scales[:, :, None] * scales[:, None]
        own = self.nugget * self.noisiness * self.layer_noisiness
        return pairs, mix(self.weights, self.shapes) * pairs, own

    def layers(self) -> Floats:
        _, shared, own = self.parts()
        _diagonal(shared)[:] += own
        return _invertible(shared)

    def improve(self, bands: Bands, scatter: Floats) -> None:
        """One multiplicative step, with weak priors that hold sensors and layers alike."""
        pairs, shared, own = self.parts()
        up, down = _gradient(self.layers(), bands, scatter, bands.sizes)
        flat = self.shapes.reshape(len(self.shapes), -1).T
        rise, fall = ((term * pairs).reshape(len(term), -1) @ flat for term in (up, down))
        self.weights = self.weights * _step(self.weights * rise, self.weights * fall)
        rise, fall = own * _diagonal(up), own * _diagonal(down)
        self.nugget = self.nugget * _step(rise.sum(axis=1), fall.sum(axis=1))[:, None]
        by_sensor, by_layer = _RULES.noisiness_priors
        self.noisiness = _factor(self.noisiness, rise.sum(0), fall.sum(0), by_sensor)
        self.layer_noisiness = _factor(self.layer_noisiness, rise, fall, by_layer)
        rise, fall = (up * shared).sum(axis=2), (down * shared).sum(axis=2)
        usual, (by_sensor, by_layer) = self.gains.mean(axis=0), _RULES.gain_priors
        slope = rise - fall - by_sensor * usual - by_layer * (self.gains - usual)
        stiffness = _diagonal(down) * _diagonal(shared) + np.abs(fall) + np.abs(rise)
        stiffness += by_sensor + by_layer
        share, limit = _RULES.gain_step
        self.gains = self.gains + np.clip(share * slope / stiffness, -limit, limit)


def _step(rise: Floats, fall: Floats) -> Floats:
    """The factor on a variance. Its prior keeps it from vanishing on thin evidence."""
    ratio = (rise + _RULES.weight_prior) / (fall + _RULES.weight_prior / 2)
    return np.asarray(np.clip(ratio, 0.1, 10) ** _RULES.step_powers[0])


def _factor(factor: Floats, rise: Floats, fall: Floats, prior: float) -> Floats:
    """A factor that is 1 beforehand, after a damped step."""
    ratio = (rise + prior / factor) / (fall + prior)
    return np.asarray(factor * np.clip(ratio, 0.1, 10) ** _RULES.step_powers[1])


def _prior_strength(whitened: Floats, size: float) -> float:
    """How many samples the smooth form is worth in one band, by the inverse Wishart's evidence."""
    count = len(whitened)
    roots = np.maximum(np.linalg.eigvalsh(whitened), 0) * size
    strength = count * np.geomspace(0.05, 100, 34)[:, None]
    half = (strength + count + 1 - np.arange(count)) / 2
    evidence = gammaln(half + size / 2) - gammaln(half) - size / 2 * np.log(strength)
    evidence -= (strength + count + 1 + size) / 2 * np.log1p(roots / strength)
    total = evidence.sum(axis=1)
    chance = np.exp(total - total.max())
    return float(np.exp(chance @ np.log(strength[:, 0]) / chance.sum()))


def refine(layers: Floats, bands: Bands, scatter: Floats, steps: int) -> Floats:
    """Layers that follow the sample covariances as far as the evidence goes."""
    count = layers.shape[1]
    smooth = bands.spectra(layers)
    whiten = np.linalg.inv(np.linalg.cholesky(smooth))
    strengths = np.array(list(map(_prior_strength, whiten @ scatter @ whiten.mT, bands.sizes)))
    strengths = _RULES.strength_share * (strengths + _RULES.least_strength * count)
    share = (bands.sizes / (bands.sizes + strengths))[:, None, None]
    blended = share * scatter + (1 - share) * smooth
    for _ in range(steps):
        up, down = _gradient(layers, bands, blended, bands.sizes + _RULES.refining_prior * count)
        # The minorise-maximise step: the new layer X solves X down X = layer up layer.
        root = np.linalg.cholesky(_invertible((down + down.mT) / 2, 1e-11))
        side = root.mT @ layers
        values, vectors = np.linalg.eigh(side @ up @ side.mT)
        values = np.maximum(values, 1e-14 * values[:, -1:])
        half = np.linalg.solve(root.mT, vectors * values[:, None] ** 0.25)
        layers = _invertible(half @ half.mT)
    return layers
