"""Moved."""

from motewise.sensing.fusion.send_on_delta.devices import Devices as Devices  # MOVED
from motewise.sensing.fusion.send_on_delta.devices import Memory as Memory  # MOVED
from motewise.sensing.fusion.send_on_delta.devices import Played as Played  # MOVED
