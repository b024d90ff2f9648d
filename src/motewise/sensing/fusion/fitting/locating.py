"""Positions for sensors that have none, from how alike their readings move."""

from motewise._runtime.arrays import Floats
from motewise.sensing.fusion.layout import Layout


def locate(layout: Layout, readings: Floats) -> Layout:
    return layout
