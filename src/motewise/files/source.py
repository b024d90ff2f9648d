"""Where a table comes from."""

import os
from collections.abc import Mapping

import pandas as pd

Source = str | os.PathLike[str] | pd.DataFrame
Readings = Source | Mapping[str, pd.DataFrame]
"""Readings may also come as a frame for each quantity."""
