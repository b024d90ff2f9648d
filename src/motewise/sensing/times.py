"""Moved."""

from motewise.readings.times import DAY as DAY  # MOVED
from motewise.readings.times import moment as moment  # MOVED
from motewise.readings.times import seconds as seconds  # MOVED
