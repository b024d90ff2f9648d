"""Moved."""

from motewise.readings.quantities import UNNAMED as UNNAMED  # MOVED
from motewise.readings.quantities import Bounds as Bounds  # MOVED
from motewise.readings.quantities import Quantity as Quantity  # MOVED
from motewise.readings.quantities import Range as Range  # MOVED
from motewise.readings.quantities import as_range as as_range  # MOVED
from motewise.readings.quantities import column_for as column_for  # MOVED
from motewise.readings.quantities import describe as describe  # MOVED
