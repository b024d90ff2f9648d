"""Moved."""

from motewise.readings.error_codes import UNBOUNDED as UNBOUNDED  # MOVED
from motewise.readings.error_codes import Bounds as Bounds  # MOVED
from motewise.readings.error_codes import Usual as Usual  # MOVED
from motewise.readings.error_codes import find_error_codes as find_error_codes  # MOVED
from motewise.readings.error_codes import find_error_codes_long as find_error_codes_long  # MOVED
from motewise.readings.error_codes import is_listed as is_listed  # MOVED
from motewise.readings.error_codes import is_shared as is_shared  # MOVED
from motewise.readings.error_codes import judge as judge  # MOVED
