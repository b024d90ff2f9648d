"""Every sensor's value from one round's readings alone, before there is a model."""

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.fusion.geometry import distances, matern
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.spatial.kriging import Kernels, fit_kernels, krige
from motewise.sensing.fusion.warp import TYPICAL, slope
from motewise.sensing.series import Group, nearest

_MOST_KERNELS, _FEWER_KERNELS, _FEW_READINGS = 8, 4, 64
_LEAST_NEIGHBOURS = 48
_LEVEL_VARIANCE = 2.0  # sills: the prior of an unknown level, when polls are planned
_LEAST_FREEDOM = 3  # readings beyond one a floor, to say how much a floor varies

_PLAN_LENGTH, _PLAN_NUGGET = 0.3, 0.15
"""The kernel that the very first polls are planned on."""

_PLAN_PRIOR = 12.0
"""Over the number of readings, the share that is added to a planned variance."""


def krige_floors(
    layout: SensorLayout, patches: tuple[Group, ...], readings: Floats, kernels: Kernels | None
) -> Floats:
    """Mean, low and high (3, n). A floor that has a reading keeps its own level."""
    places, known = layout.stacked(), np.isfinite(readings)

    def kriged(values: Floats) -> Floats:
        whole, read, values = len(patches) == 1, places[known], values[known]
        most = _MOST_KERNELS if whole and len(values) <= _FEW_READINGS else _FEWER_KERNELS
        # Kernels that were fitted within floors have no axis between them.
        fitted = kernels if kernels and not layout.floors.any() else fit_kernels(read, values, most)
        result = np.empty((3, len(places)))
        for own in (patch.own for patch in patches):
            near = nearest(read, places[own], max(_LEAST_NEIGHBOURS, 2 * known[own].sum()))
            result[:, own] = krige(fitted, read[near], values[near], places[own])
        return result

    field, (levels, freedom), count = (
        kriged(readings),
        _levels(layout.floors, readings),
        known.sum(),
    )
    if count - freedom == 1:
        return field
    within, margins = kriged(readings - levels), field - field[0]
    if freedom >= _LEAST_FREEDOM:
        margins = (within - within[0]) * count / freedom  # the levels have used up some readings
    return np.where(np.isfinite(levels), within[0] + levels + margins, field)


def planning_kernels(layout: SensorLayout, readings: Floats) -> Kernels:
    """A few kernels for how the readings vary within floors."""
    known, (levels, freedom) = np.isfinite(readings), _levels(layout.floors, readings)
    values = readings - levels if layout.floors.any() and freedom >= _LEAST_FREEDOM else readings
    return fit_kernels(layout.apart()[known], values[known], _FEWER_KERNELS)


def prior_covariance(kernels: Kernels | None, readings: int, layout: SensorLayout) -> Floats:
    """The covariance that polls are planned on; in no particular unit without `kernels`.

    `readings` is how many they were fitted to.
    """
    places, identity = layout.apart(), np.eye(len(layout.floors))
    levels = _LEVEL_VARIANCE * layout.together()
    if kernels is None:
        ranges = distances(places, places) / _PLAN_LENGTH
        return levels + matern(ranges, 0.0) + _PLAN_NUGGET * identity
    units = slope(TYPICAL, kernels.curvature) * (kernels.span or 1.0)
    # Few readings understate the spread more often than not, as Student's t allows for.
    scale = kernels.weight * kernels.sill * units**2 * (1 + _PLAN_PRIOR / max(readings, 1))
    covariance = np.einsum("k,kij->ij", scale, kernels.correlation(places, places))
    return np.asarray(covariance + levels * scale.sum() + scale @ kernels.nugget * identity)


def _levels(floors: Ints, readings: Floats) -> tuple[Floats, int]:
    """The mean reading on each sensor's floor, and the degrees of freedom that these leave."""
    known = np.isfinite(readings)
    counts = np.bincount(floors, known)
    levels = np.bincount(floors, np.where(known, readings, 0)) / np.where(counts, counts, np.nan)
    return levels[floors], int(known.sum() - np.count_nonzero(counts))
