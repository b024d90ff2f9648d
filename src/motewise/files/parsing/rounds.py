"""Moved."""

from motewise.readings.steps import describe_step as describe_step  # MOVED
from motewise.readings.steps import parse_step as parse_step  # MOVED
from motewise.readings.times import ticks as ticks  # MOVED
