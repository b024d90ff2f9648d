"""How the sensors vary together in each layer: a smooth form first, then what the data adds.

Both steps raise Whittle's likelihood. With W a band's sample covariance, and S the sum of the
layers' covariances times their spectral densities there, it is the sum over the bands of

    -size (log det S + trace(inverse(S) W)) / 2
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from motewise._runtime.arrays import Floats
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.geometry import matern
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.smoother import Bands, mix

_LENGTHS = 0.04, 0.12, 0.35, 1.0  # of the kernels, in extents of the patch
_LENGTH_SHARES = np.array([0.12, 0.25, 0.35, 0.3])  # their first variances
NUGGET_SHARE = 0.3  # the first variance of a sensor alone
_ACROSS_FLOORS = 0.2  # the first share of each kernel that passes through floors
_VARIANCE_DAMPING, _FACTOR_DAMPING = 0.8, 0.45  # the powers of a multiplicative step
_WEIGHT_PRIOR = 0.2  # samples that keep a variance from vanishing on thin evidence
_SENSOR_PRIOR, _LAYER_PRIOR = 3, 8  # samples that hold the nuggets of sensors, and layers, alike
_LEAST_STRENGTH = 0.25  # samples a sensor that the smooth form is always worth
_STRENGTH_SHARE = 0.5  # of the worth that the evidence gives that form
_REFINING_PRIOR = 0.3  # samples a sensor, added to each band's weight
_REFINEMENTS = 5  # steps beyond the smooth form


class Shapes(NamedTuple):
    """Correlations to mix, from the shortest in range to one that never fades."""

    matrices: Floats
    """(shapes, n, n)"""
    shares: Floats
    """(shapes - 1): the first share of each but the last in what sets the sensors apart."""

    @classmethod
    def of(cls, layout: SensorLayout) -> "Shapes":
        """With several floors, each kernel comes both within a floor and across them."""
        ranges, together = layout.ranges(), layout.together()
        matrices = [matern(ranges / length, 1.0) for length in _LENGTHS]
        shares = _LENGTH_SHARES
        if not together.all():
            matrices = [
                *(matrix * together for matrix in matrices),
                *matrices,
                together.astype(float),
            ]
            shares = np.concatenate(
                [(1 - _ACROSS_FLOORS) * shares, _ACROSS_FLOORS * shares, shares[-1:]]
            )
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


class SmoothForm:
    """Each layer is a mix of kernels, plus a nugget: each sensor's own variance.

    It starts from each layer's variance in single sensors (`local`) and in the whole patch.
    """

    def __init__(self, shapes: Shapes, local: Floats, common: Floats) -> None:
        self.shapes = shapes.matrices
        self.weights = np.column_stack([np.outer(local, shapes.shares), common])
        """(layers, shapes)"""
        self.nugget = NUGGET_SHARE * local[:, None]
        self.by_sensor = np.ones(self.shapes.shape[1])
        """(n): each sensor's factor on the nugget of all layers."""
        self.by_layer = np.ones((len(local), 1)) * self.by_sensor
        """(layers, n): its further factor in each."""

    def layers(self) -> Floats:
        layers = mix(self.weights, self.shapes)
        _diagonal(layers)[:] += self.nugget * self.by_sensor * self.by_layer
        return _invertible(layers)

    def improve(self, bands: Bands, scatter: Floats) -> None:
        """One multiplicative step, with weak priors that hold sensors and layers alike."""
        terms = np.array(_gradient(self.layers(), bands, scatter, bands.sizes))
        self.weights *= _step(*self.weights * np.tensordot(terms, self.shapes.T))
        own = self.nugget * self.by_sensor * self.by_layer * _diagonal(terms)
        self.nugget *= _step(*own.sum(axis=2, keepdims=True))
        self.by_sensor = _factor(self.by_sensor, own.sum(axis=1), _SENSOR_PRIOR)
        self.by_layer = _factor(self.by_layer, own, _LAYER_PRIOR)


def _step(rise: Floats, fall: Floats) -> Floats:
    """The factor on a variance. Its prior keeps it from vanishing on thin evidence."""
    ratio = (rise + _WEIGHT_PRIOR) / (fall + _WEIGHT_PRIOR / 2)
    return np.asarray(np.clip(ratio, 0.1, 10) ** _VARIANCE_DAMPING)


def _factor(factor: Floats, terms: Floats, prior: float) -> Floats:
    """A factor that is 1 beforehand, after a damped step."""
    ratio = (terms[0] + prior / factor) / (terms[1] + prior)
    return np.asarray(factor * np.clip(ratio, 0.1, 10) ** _FACTOR_DAMPING)


def _prior_strength(whitened: Floats, size: float) -> float:
    """How many samples the smooth form is worth in one band, by the inverse Wishart's evidence."""
    count = len(whitened)
    roots = np.maximum(np.linalg.eigvalsh(whitened), 0) * size
    strength = count * np.geomspace(0.05, 100, 34)[:, None]
    half = (strength + count + 1 - np.arange(count)) / 2
    evidence = gammaln(half + size / 2) - gammaln(half) - size / 2 * np.log(strength)
    evidence -= (strength + count + 1 + size) / 2 * np.log1p(roots / strength)
    return float(np.exp(softmax(evidence.sum(axis=1)) @ np.log(strength[:, 0])))


def refine(layers: Floats, bands: Bands, scatter: Floats) -> Floats:
    """Layers that follow the sample covariances as far as the evidence goes."""
    count = layers.shape[1]
    smooth = bands.spectra(layers)
    whiten = np.linalg.inv(np.linalg.cholesky(smooth))
    strengths = np.array(list(map(_prior_strength, whiten @ scatter @ whiten.mT, bands.sizes)))
    strengths = _STRENGTH_SHARE * (strengths + _LEAST_STRENGTH * count)
    share = (bands.sizes / (bands.sizes + strengths))[:, None, None]
    blended = share * scatter + (1 - share) * smooth
    for _ in range(_REFINEMENTS):
        up, down = _gradient(layers, bands, blended, bands.sizes + _REFINING_PRIOR * count)
        # The minorise-maximise step: the new layer X solves X down X = layer up layer.
        root = np.linalg.cholesky(_invertible((down + down.mT) / 2, 1e-11))
        side = root.mT @ layers
        values, vectors = np.linalg.eigh(side @ up @ side.mT)
        values = np.maximum(values, 1e-14 * values[:, -1:])
        half = np.linalg.solve(root.mT, vectors * values[:, None] ** 0.25)
        layers = _invertible(half @ half.mT)
    return layers
