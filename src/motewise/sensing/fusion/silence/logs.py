"""Moved."""

from motewise.sensing.fusion.send_on_delta.logs import resolution as resolution  # MOVED
