"""JSON that no gateway wrote, read as the rows of a table."""

from collections.abc import Collection
from itertools import chain, compress
from typing import Any

import pandas as pd

from motewise._runtime.errors import MAX_READING_CELLS, require_at_most
from motewise.files.formats.opening import frame_table
from motewise.files.gateways.documents import Json
from motewise.files.history import read_history
from motewise.files.options import ReadOptions
from motewise.files.parsing.columns import Logger
from motewise.readings.record import Record

_OUTER_KEYS = r"^(?!.*\.(id|name)$).*\.(?=\D)"
"""Those of `data.co2`, but not of `sensor.id` or `temperature.1`, which need them."""


class Rows:
    """Plain documents, gathered in batches."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.columns: dict[str, list[Any]] = {}
        self.sensors: list[str] = []

    def add(self, documents: list[Json], sensors: list[str]) -> None:
        """Take some documents, and the sensor of each in case none has an id."""
        self._extend(documents, "")
        self.sensors += sensors

    def _extend(self, documents: list[Json], path: str) -> None:
        """Each value has a column, however it is nested. A truth value is 0 or 1."""
        keys, before = dict.fromkeys(chain.from_iterable(documents)), len(self.sensors)
        cells = (before + len(documents)) * max(len(self.columns), len(keys))
        require_at_most(cells, MAX_READING_CELLS, f"entries x keys in {self.source}")
        for key in keys:
            values = [one.get(key) for one in documents]
            if {*map(type, values)} & {dict, list, bool}:
                self._extend([one if type(one) is dict else {} for one in values], f"{path}{key}.")
                values = [+one if type(one) is bool else one for one in values]
                values = [None if type(one) in (dict, list) else one for one in values]
            column = self.columns.setdefault(path + key, [])
            column[before:] = [None] * (before - len(column)) + values

    def record(self, known: Collection[str], read: ReadOptions) -> Record:
        """The readings in all the documents."""
        rows = pd.DataFrame({key: pd.Series(column) for key, column in self.columns.items()})
        rows = rows.reindex(range(len(self.sensors))).dropna(axis="columns", how="all")
        short = rows.columns.astype(str).str.replace(_OUTER_KEYS, "", regex=True)
        rows.columns = short.where(~short.duplicated(keep=False), rows.columns)
        table = frame_table(rows.set_axis(rows.index + 1), self.source, read, from_file=True)
        whole = table.cells[[*table.find(["time", "id"]).values()]].notna().all(axis="columns")
        table = table.keep(whole.to_numpy(), "they have no time or no id")
        logger = Logger([*compress(self.sensors, whole.tolist())], 1)
        return read_history(table, known, read, logger, rename=True)
