"""Every sensor's value from one round's readings alone, before there is a model."""

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.geometry import Patch, distances, matern, nearest
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.spatial.kriging import Kernels, fit_kernels, krige
from motewise.sensing.fusion.tuning import TUNING
from motewise.sensing.fusion.warp import TYPICAL, slope

_RULES = TUNING.kriging
_MOST_KERNELS, _FEWER_KERNELS, _FEW_READINGS = 8, 4, 64
_LEAST_NEIGHBOURS = 48
_LEVEL_VARIANCE = 2.0  # sills: the prior of an unknown level, when polls are planned


def krige_floors(
    layout: Layout, patches: tuple[Patch, ...], readings: Floats, kernels: Kernels | None
) -> Floats:
    """Mean, low and high (3, n). A floor that has a reading keeps its own level."""
    if not np.count_nonzero(layout.floors):
        return _krige_all(layout.apart(), patches, readings, kernels)
    places = layout.stacked()  # sensors above each other are not at one spot
    field = _krige_all(places, patches, readings, None)
    (levels, freedom), count = _levels(layout.floors, readings), np.isfinite(readings).sum()
    if count - freedom == 1:
        return field
    within, margins = _krige_all(places, patches, readings - levels, None), field - field[0]
    if freedom >= _RULES.least_freedom:
        margins = (within - within[0]) * count / freedom  # the levels have used up some readings
    return np.where(np.isfinite(levels), within[0] + levels + margins, field)


def planning_kernels(layout: Layout, readings: Floats) -> Kernels:
    """A few kernels for how the readings vary within floors."""
    known, values = np.isfinite(readings), readings
    if layout.floors.any():
        levels, freedom = _levels(layout.floors, readings)
        values = readings - levels if freedom >= _RULES.least_freedom else readings
    return fit_kernels(layout.apart()[known], values[known], _FEWER_KERNELS)


def prior_covariance(kernels: Kernels | None, readings: int, layout: Layout) -> Floats:
    """The covariance that polls are planned on; in no particular unit without `kernels`.

    `readings` is how many they were fitted to.
    """
    places, identity = layout.apart(), np.eye(len(layout.floors))
    levels = _LEVEL_VARIANCE * layout.together()
    if kernels is None:
        ranges = distances(places, places) / _RULES.plan_length
        return levels + matern(ranges, 0.0) + _RULES.plan_nugget * identity
    units = slope(TYPICAL, kernels.curvature) * (kernels.span or 1.0)
    # Few readings understate the spread more often than not, as Student's t allows for.
    scale = kernels.weight * kernels.sill * units**2 * (1 + _RULES.plan_prior / max(readings, 1))
    covariance = np.einsum("k,kij->ij", scale, kernels.correlation(places, places))
    return np.asarray(covariance + levels * scale.sum() + scale @ kernels.nugget * identity)


def _levels(floors: Ints, readings: Floats) -> tuple[Floats, int]:
    """The mean reading on each sensor's floor, and the degrees of freedom that these leave."""
    known = np.isfinite(readings)
    counts, sums = (np.bincount(floors, part) for part in (known, np.where(known, readings, 0)))
    levels = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
    return levels[floors], int(known.sum() - np.count_nonzero(counts))


def _krige_all(
    positions: Floats, patches: tuple[Patch, ...], readings: Floats, kernels: Kernels | None
) -> Floats:
    known = np.isfinite(readings)
    whole, places, values = len(patches) == 1, positions[known], readings[known]
    most = _MOST_KERNELS if whole and len(values) <= _FEW_READINGS else _FEWER_KERNELS
    kernels = kernels or fit_kernels(places, values, most)
    if whole:
        return krige(kernels, places, values, positions)
    result = np.empty((3, len(positions)))
    for patch in patches:
        targets = positions[patch.own]
        count = max(_LEAST_NEIGHBOURS, 2 * int(np.count_nonzero(known[patch.own])))
        near = nearest(places, targets, count)
        result[:, patch.own] = krige(kernels, places[near], values[near], targets)
    return result
