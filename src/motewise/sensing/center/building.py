"""Moved."""

from motewise.sensing.center.floor_plan import FloorPlan as Building  # noqa: F401  # MOVED
