"""A sweep's grid file: the job, the settings that stay fixed, those that vary, and its files."""

import itertools
import math
import site
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field, model_validator

from motewise._runtime.errors import MAX_SWEEP_RUNS, InputError, listed, require_at_most
from motewise._runtime.plugins import UserCode, is_reference
from motewise._runtime.progress import log
from motewise._runtime.settings import Settings
from motewise.experiments.runner import digest
from motewise.files.options import ReadOptions

_MOST_POINTS = 100_000
_SINGULAR = {"schemes": "scheme", "methods": "method"}


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn nested dictionaries into dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in dotted(value).items()}
        else:
            flat[name] = value
    return flat


def _named(values: Mapping[str, Any]) -> dict[str, Any]:
    """A table of the grid file by dotted names, with lists in place of arrays."""
    return {
        _SINGULAR.get(name, name): value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in dotted(values).items()
    }


_Values = Annotated[dict[str, Any], AfterValidator(_named)]


class Grid(Settings):
    """What a sweep runs."""

    job: Literal["alarm compare", "sense compare", "sense replay"] = "alarm compare"
    """The command whose settings are swept."""
    runs: int | None = Field(None, ge=1, le=10_000)
    """Independent runs of each point: 8 for alarms and 1 for sensing by default."""
    baseline: str | int | float | None = None
    """The scheme, method or other value that differences are taken from; the first by default."""
    settings: _Values = Field({})
    """Settings and input files that every point shares."""
    grid: _Values = Field({})
    """A list of values for each setting or input file that varies; every combination is run."""
    cases: list[_Values] = Field([])
    """Values that vary together, such as a layout and its reach. Each case meets the whole grid."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        axes, fixed = self.grid, self.settings
        for name, values in axes.items():
            if not isinstance(values, list | tuple | range) or not values:
                raise InputError(
                    f"grid.{name} needs a list of values; one value goes in [settings]"
                )
        in_cases = {name for case in self.cases for name in case}
        if twice := axes.keys() & (fixed.keys() | in_cases):
            raise InputError(f"{listed(sorted(twice))} is both in [grid] and outside it")
        if "runs" in {*axes, *fixed, *in_cases}:
            raise InputError("put runs at the top of the file, above [settings] and [grid]")
        points = max(1, len(self.cases)) * math.prod(map(len, axes.values()))
        require_at_most(points, _MOST_POINTS, "combinations of settings")
        require_at_most(points * self.runs_each, MAX_SWEEP_RUNS, "runs")
        return self

    @property
    def runs_each(self) -> int:
        return self.runs or (8 if self.job == "alarm compare" else 1)

    def points(self) -> list[dict[str, Any]]:
        """The values that vary, for each point."""
        return [case | one for case in self.cases or [{}] for one in combinations(self.grid)]


def combinations(axes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every choice of one value on each axis, with the last axis the fastest."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


class SweepFiles:
    """Finds files relative to `folder`, and reads each once however many points use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Any] = {}
        self.tables: set[Path] = set()

    def once(self, identity: Any, make: Callable[[], Any]) -> Any:
        """What `make` gave when this `identity` first came up."""
        key = digest(identity)
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def take_code(self, values: dict[str, Any], role: str, built_in: bool = False) -> Any:
        """Take a `role` out of `values`: a user's code, a `built_in` name, or None if unnamed."""
        name = values.pop(role, None)
        if isinstance(name, list | tuple):
            raise InputError(f"a list of {role}s goes under [grid]")
        if isinstance(name, str) and is_reference(name):
            return self.once(("code", name), lambda: _load_code(name, self._folder))
        if name is None or (built_in and isinstance(name, str)):
            return name
        raise InputError(f"name your {role} as FILE.py:NAME, so that edits are seen, not {name!r}")

    def take_tables(self, values: dict[str, Any], *roles: str) -> dict[str, Any]:
        """Take the tables and their `read` options out of `values`, as a job's arguments."""
        found: dict[str, Any] = {"read": ReadOptions.parse(values.pop("read", {}))}
        for role in roles:
            source = values.pop(role, None)
            if isinstance(source, str | Path):
                self.tables.add(source := self._folder / source)
            elif not isinstance(source, pd.DataFrame | None):
                raise InputError(f"{role} is {source!r}, but it should name one file")
            found[role] = source
        return found


def running(chosen: str | UserCode | None) -> AbstractContextManager[Any]:
    """A block that runs what `take_code` gave: a built-in name as it is, or the user's class."""
    return chosen.running() if isinstance(chosen, UserCode) else nullcontext(chosen)


def _load_code(reference: str, folder: Path) -> UserCode:
    """Read and run a user's file, and warn of their modules whose edits would go unnoticed."""
    code, earlier = UserCode.read(reference, folder), set(sys.modules)
    code.load()
    expected: list[str | Path] = [
        *(code.path.parent / name for name in (code.path.name, *code.sources)),
        *(sys.prefix, sys.base_prefix, site.getusersitepackages(), Path(__file__).parents[1]),
    ]
    # Not `getattr`, which some libraries' stand-in modules answer by importing more.
    files = [
        getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        for name in sys.modules.keys() - earlier
    ]
    paths = {Path(file) for file in files if isinstance(file, str) and Path(file).is_file()}
    if unwatched := sorted(path for path in paths if not any(map(path.is_relative_to, expected))):
        log.warning(
            f"{code.file} uses {listed(unwatched, 3)}, which the sweep neither watches for edits "
            "nor sends to a cluster. Import it by name from beside that file, or use a new output "
            "folder after each edit."
        )
    return code
