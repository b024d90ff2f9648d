"""Moved."""

from motewise.sensing.fusion.send_on_delta.predictor import GAIN as GAIN  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import HALVING_AGE as HALVING_AGE  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import KNOTS as KNOTS  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import LARGEST_KNOT as LARGEST_KNOT  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import LARGEST_VALUE as LARGEST_VALUE  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import (
    LARGEST_WEIGHT as LARGEST_WEIGHT,  # MOVED
)
from motewise.sensing.fusion.send_on_delta.predictor import MEANS as MEANS  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import ONE as ONE  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import PATHS as PATHS  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import REPORT as REPORT  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import SIGNED as SIGNED  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import WEIGHT_ONE as WEIGHT_ONE  # MOVED
from motewise.sensing.fusion.send_on_delta.predictor import Predictor as Predictor  # MOVED
