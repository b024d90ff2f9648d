"""Where a table comes from."""

import os
from collections.abc import Mapping

import pandas as pd

from motewise.readings.record import Record
from motewise.readings.rounds import Rounds

Source = str | os.PathLike[str] | pd.DataFrame
Readings = Source | Record | Rounds | Mapping[str, pd.DataFrame | Rounds]
"""Readings may also come as they were read before, or as a frame for each quantity."""
