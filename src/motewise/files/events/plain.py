"""JSON that no gateway wrote, read as the rows of a table."""

from collections.abc import Collection
from itertools import chain

import pandas as pd

from motewise._runtime.limits import MAX_READING_CELLS, require_at_most
from motewise.files.formats.opening import frame_table
from motewise.files.gateways.documents import Json
from motewise.files.history import read_history
from motewise.files.options import ReadOptions
from motewise.files.parsing.columns import Logger
from motewise.readings.merging import by_quantity
from motewise.readings.record import Record

_OUTER_KEYS = r"^(?!.*\.(id|name)$).*\.(?=\D)"
"""Those of `data.co2`, but not of `sensor.id` or `temperature.1`, which need them."""


class Rows:
    """Plain documents, gathered in batches."""

    def __init__(self, source: str) -> None:
        self.source, self.keys = source, set[str]()
        self.batches: list[pd.DataFrame] = []
        self.sensors: list[str] = []

    def add(self, documents: list[Json], sensors: list[str]) -> None:
        """Take some documents, and the sensor of each in case none has an id."""
        self.sensors += sensors
        self.batches.append(pd.DataFrame(self._columns(documents)))

    def _columns(self, documents: list[Json], path: str = "") -> dict[str, pd.Series]:
        """A column for each value, however it is nested. Lists are left out."""
        keys, columns = dict.fromkeys(chain.from_iterable(documents)), {}
        self.keys |= {path + key for key in keys}
        cells = len(self.sensors) * len(self.keys)
        require_at_most(cells, MAX_READING_CELLS, f"entries x keys in {self.source}")
        for key in keys:
            column = pd.Series(values := [one.get(key) for one in documents])
            if column.dtype == object:
                inner = [one if type(one) is dict else {} for one in values]
                columns |= self._columns(inner, f"{path}{key}.")
                # A truth value is a state of 0 or 1, wherever some entries lack it too.
                plain = [+one if type(one) is bool else one for one in values]
                column = pd.Series([None if type(one) in (dict, list) else one for one in plain])
            if column.notna().any():
                columns[path + key] = column
        return columns

    def record(self, known: Collection[str], read: ReadOptions) -> Record:
        """The readings in all the documents."""
        rows = pd.concat(self.batches, ignore_index=True)
        short = rows.columns.astype(str).str.replace(_OUTER_KEYS, "", regex=True)
        rows.columns = short.where(~short.duplicated(keep=False), rows.columns)
        table = frame_table(rows.set_axis(rows.index + 1), self.source, read, from_file=True)
        record = read_history(table, known, read, Logger(self.sensors, 1))
        return by_quantity(record, record.readings.values(), rename=True)
