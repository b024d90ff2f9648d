"""How the sensors vary together in each layer: a smooth form first, then what the data adds.

Both steps raise Whittle's likelihood. With W a band's sample covariance, and S the sum of the
layers' covariances times their spectral densities there, it is the sum over the bands of

    -size (log det S + trace(inverse(S) W)) / 2
"""

import numpy as np
from scipy.special import gammaln, softmax

from motewise._runtime.arrays import Floats
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.fitting.moments import Moments
from motewise.sensing.fusion.layout import SensorLayout, matern
from motewise.sensing.fusion.smoother import Bands, mix

_LENGTHS = np.array([0.04, 0.12, 0.35, 1.0])  # of the kernels, in extents of the patch
_LENGTH_SHARES = np.array([0.12, 0.25, 0.35, 0.3])  # their first variances
_NUGGET_SHARE = 0.3  # the first variance of a sensor alone
_ACROSS_FLOORS = 0.2  # the first share of each kernel that passes through floors
_DAMPING = 0.8  # the power of a multiplicative step
_WEIGHT_PRIOR = 0.2  # samples that keep a variance from vanishing on thin evidence
_LEAST_STRENGTH = 0.25  # samples a sensor that the smooth form is always worth
_STRENGTH_SHARE = 0.5  # of the worth that the evidence gives that form
_REFINING_PRIOR = 0.3  # samples a sensor, added to each band's weight
_REFINEMENTS = 5  # steps beyond the smooth form


class SmoothForm:
    """Each layer is a mix of correlations: a sensor's alone, kernels, and one that never fades.

    With several floors, each kernel comes both within a floor and across them. The mix starts from
    each layer's variance in single sensors and in the whole patch.
    """

    def __init__(self, layout: SensorLayout, rough: Moments) -> None:
        ranges, together = layout.ranges(), layout.together()
        kernels, shares = matern(ranges / _LENGTHS[:, None, None], 1.0), _LENGTH_SHARES
        if not together.all():
            kernels = np.array([*kernels * together, *kernels, together])
            shares = np.append(np.outer([1 - _ACROSS_FLOORS, _ACROSS_FLOORS], shares), shares[-1])
        self.shapes = np.array([np.eye(len(ranges)), *kernels, np.ones_like(ranges)])
        shares = np.append(_NUGGET_SHARE, shares)
        self.weights = np.column_stack([np.outer(rough.local, shares), rough.common])
        """(layers, shapes)"""
        self.static = rough.static * np.tensordot(np.append(shares, 1), self.shapes, 1)
        """The prior covariance of the sensors' means."""

    def layers(self) -> Floats:
        return _invertible(mix(self.weights, self.shapes))

    def improve(self, bands: Bands, scatter: Floats) -> None:
        """One multiplicative step. A prior keeps a variance from vanishing on thin evidence."""
        terms = _gradient(self.layers(), bands, scatter, bands.sizes)
        rise, fall = self.weights * np.tensordot(terms, self.shapes.T)
        ratio = (rise + _WEIGHT_PRIOR) / (fall + _WEIGHT_PRIOR / 2)
        self.weights *= ratio.clip(0.1, 10) ** _DAMPING


def _gradient(
    layers: Floats, bands: Bands, scatter: Floats, sizes: Floats
) -> tuple[Floats, Floats]:
    """Sums of inverse(S) W inverse(S) and of inverse(S) by layer: the gradient's two terms."""
    checkpoint()
    precision = np.asarray(np.linalg.inv(bands.spectra(layers)), float)
    weights = bands.power.T * sizes
    return mix(weights, precision @ scatter @ precision), mix(weights, precision)


def _invertible(matrices: Floats, share: float = 1e-6) -> Floats:
    """Raise the diagonals a little, in place, since sensors may read exactly alike."""
    diagonals = np.einsum("...ii->...i", matrices)
    diagonals += share * diagonals.mean(axis=-1, keepdims=True) + 1e-14
    return matrices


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
