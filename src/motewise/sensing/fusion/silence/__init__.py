"""Moved."""

from motewise.sensing.fusion.send_on_delta import predictor as predictor  # MOVED
