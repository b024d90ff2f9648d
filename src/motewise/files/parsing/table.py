"""A user's table before its cells are interpreted."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from motewise._runtime.arrays import Array, Bools
from motewise._runtime.errors import (
    MAX_DEVICES,
    MAX_ROWS,
    InputError,
    column_option,
    listed,
    require_at_most,
)
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions, several
from motewise.files.parsing.roles import ROLES, plain_name, split_unit, unit_symbol
from motewise.files.parsing.text import as_text, cell_text, factorized, tidy, without_rows

_TELLING_COLUMNS = 20


class NoSuchTableError(InputError):
    """A file is empty or lacks a column, so it may be a table of something else."""


def rows_where(codes: Array, chosen: Sequence[bool]) -> Bools:
    """The rows whose label is `chosen`."""
    return np.array(chosen, bool)[codes] if any(chosen) else np.zeros(len(codes), bool)


@dataclass(frozen=True)
class Table:
    """Cells under unique names, indexed by their line in the file, and what messages need."""

    name: str
    cells: pd.DataFrame
    read: ReadOptions
    repeated: Mapping[str, str] = field(default_factory=dict)
    """The name in the header of each column that had to be renamed to be unique."""
    units: Mapping[str, str] = field(default_factory=dict)
    """From a row of units below the header."""
    separator: str = ""
    headed: bool = True
    """Without a header, the columns are named `1`, `2` and so on."""
    from_file: bool = False
    verbatim: bool = False
    """Whether text is taken exactly as it is, as in a frame or Parquet."""
    on_change: bool = False
    """Whether the program that wrote it is known to log a value only when it changes."""
    joined: bool = False
    """Whether its rows are those of several files, one after the other."""
    roles: dict[str, str] = field(default_factory=dict)
    """The column of each role, once `with_roles` has found them."""

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return self.cells.columns.tolist()

    @property
    def spare(self) -> list[str]:
        """The columns that have none of the `roles`."""
        return [name for name in self.names if name not in self.roles.values()]

    @cached_property
    def plain(self) -> dict[str, str]:
        """The first columns' names by their plain spelling, by which an export is recognised."""
        return {plain_name(name): name for name in self.names[:_TELLING_COLUMNS]}

    @cached_property
    def numeric(self) -> set[str]:
        """The columns that are typed as numbers, which a wide frame is slow to tell one by one."""
        return {str(name) for name, dtype in self.cells.dtypes.items() if dtype.kind in "fiub"}

    def head(self, name: str, rows: int) -> Iterator[str]:
        """A column's first cells as text."""
        return (cell_text(cell).strip() for cell in self.cells[name].iloc[:rows])

    def first(self, name: str) -> str:
        """A column's first cell as text."""
        return next(self.head(name, 1))

    def unit(self, name: str) -> str:
        """The unit that the file states for a column, if any."""
        return split_unit(name)[1] or unit_symbol(self.units.get(name, ""))

    def error(self, row: int | np.integer, problem: str) -> InputError:
        """An error that names the row at a position."""
        word = "line" if self.separator else "row"
        return InputError(f"{self.name}, {word} {self.cells.index[int(row)]}: {problem}")

    def quote(self, row: int | np.integer, name: str) -> str:
        """A cell, for a message."""
        return f"{cell_text(self.cells[name].iloc[int(row)])[:60]!r} in column {name!r}"

    def refuse(self, wrong: Any, names: str | Sequence[str], problem: str) -> None:
        """Refuse the first cell that is `wrong`: (rows,) in one column, or (rows, columns)."""
        if wrong.any():
            row, column = np.argwhere(np.reshape(wrong, (len(wrong), -1)))[0]
            raise self.error(row, f"{self.quote(row, several(names)[column])} {problem}")

    def lacks(self, role: str) -> InputError:
        """An error for a column that was not found."""
        given = self.read.columns.get(role)
        what = f"no column {listed(several(given))}" if given else f"no {role} column"
        return NoSuchTableError(
            f"{self.name} has {what} among {listed(self.names, 8)}; "
            f"name it with {column_option(**{role: 'NAME'})}"
        )

    def with_roles(
        self, roles: Iterable[str], needed: Iterable[str] = (), most: int = MAX_ROWS
    ) -> Self:
        """With its `roles` found. It must have the columns `needed`, and from 1 to `most` rows."""
        found = self.find(roles)
        for role in needed:
            if role not in found:
                raise self.lacks(role)
        if not len(self.cells):
            raise InputError(f"{self.name} has no rows")
        require_at_most(len(self.cells), most, f"rows in {self.name}")
        return replace(self, roles=found)

    def find(self, roles: Iterable[str], besides: Collection[str] = ()) -> dict[str, str]:
        """The column of each role that has one: as the user named it, or else by a usual name."""
        names = self.names
        found = {role: name for role in roles if (name := self._named(role))}
        taken = {*besides, *found.values(), *self.repeated}
        free = {plain_name(name): name for name in reversed(names) if name not in taken}
        for role in roles:
            if role not in found and (usual := next(filter(free.get, ROLES[role]), None)):
                name = free.pop(usual)
                found[role] = role if role in names and role == usual else name
                if self.from_file and role in self.read.columns:
                    given = listed(several(self.read.columns[role]))
                    log.info(f"{self.name} has no column {given}, so its {role} is {name!r}.")
        self.refuse_repeated(found.values())
        return found

    def _named(self, role: str) -> str | None:
        for given in several(self.read.columns.get(role, ())):
            for name in [given, *self.names]:
                if name in self.cells and name.strip().casefold() == given.strip().casefold():
                    return name
        return None

    def refuse_repeated(self, names: Iterable[str]) -> None:
        """Refuse columns that share their name with another."""
        if twice := sorted(set(self.repeated.values()).intersection(names)):
            raise InputError(f"{self.name} has a duplicate column {listed(twice)}; keep one")

    def keep(self, rows: Bools, why: str) -> Self:
        """Only these rows, with a note on `why` the others go."""
        if rows.all():
            return self
        log.info(f"{self.name}: left out {int((~rows).sum()):,} of {len(rows):,} rows: {why}.")
        if not rows.any():
            raise InputError(f"{self.name} has no rows that can be used: {why}")
        return replace(self, cells=without_rows(self.cells, np.flatnonzero(~rows)))

    def without(self, names: Collection[str], why: str) -> Self:
        """Without these columns, with a note on `why`."""
        if names:
            log.info(f"{self.name}: left out the columns {listed(names)}: {why}.")
        return replace(self, cells=self.cells.drop(columns=list(names)))

    def rows_like(self, name: str, pattern: str) -> Bools:
        """The rows whose cell in a column of few distinct words matches, in any letter case."""
        codes, labels = self.labels(name)
        return rows_where(codes, [bool(re.fullmatch(pattern, word, re.I)) for word in labels])

    def text(self, name: str) -> pa.Array:
        """A column as text."""
        cells = as_text(self.cells[name])
        return cells if self.verbatim else tidy(cells)

    def labels(self, name: str) -> tuple[Array, list[str]]:
        """A column of repeating text as codes, and the labels in order of appearance."""
        codes, distinct = factorized(self.cells[name])
        cells = as_text(distinct)
        merged = (cells if self.verbatim else tidy(cells)).dictionary_encode()
        labels = merged.dictionary.to_pylist()
        return (codes if len(labels) == len(cells) else np.asarray(merged.indices)[codes]), labels

    def ids(self, name: str, most: int = MAX_DEVICES) -> Any:
        """A column of repeating ids, none of them empty, as a `pandas.Categorical`."""
        codes, ids = self.labels(name)
        if "" in ids:
            raise self.error(np.argmax(codes == ids.index("")), f"no id in column {name!r}")
        require_at_most(len(ids), most, f"ids in {self.name}")
        return pd.Categorical.from_codes(codes, pd.Index(ids, dtype=str), validate=False)
