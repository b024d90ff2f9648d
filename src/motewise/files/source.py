"""Where a table comes from."""

import os

import pandas as pd

Source = str | os.PathLike[str] | pd.DataFrame
