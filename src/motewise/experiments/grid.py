"""A sweep's grid file: the job, the settings that stay fixed, and those that vary."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_SWEEP_RUNS, require_at_most
from motewise._runtime.settings import Settings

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
    return {_SINGULAR.get(name, name): value for name, value in dotted(values).items()}


class Grid(Settings):
    """What a sweep runs."""

    job: Literal["alarm compare", "sense compare", "sense replay"] = "alarm compare"
    """The command whose settings are swept."""
    runs: int | None = Field(None, ge=1, le=10_000)
    """Independent runs of each point: 8 for alarms and 1 for sensing by default."""
    baseline: str | int | float | None = None
    """The scheme, method or other value that differences are taken from; the first by default."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Settings and input files that every point shares."""
    grid: dict[str, Any] = Field(default_factory=dict)
    """A list of values for each setting or input file that varies; every combination is run."""
    cases: list[dict[str, Any]] = Field(default_factory=list)
    """Values that vary together, such as a layout and its reach. Each case meets the whole grid."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        axes, fixed = self.axes, self.fixed
        for name, values in axes.items():
            if not isinstance(values, list | tuple | range) or not values:
                raise InputError(
                    f"grid.{name} needs a list of values; one value goes in [settings]"
                )
        in_cases = {name for case in self.cases for name in _named(case)}
        if twice := axes.keys() & (fixed.keys() | in_cases):
            raise InputError(f"{listed(sorted(twice))} is both in [grid] and outside it")
        if "runs" in {*axes, *fixed, *in_cases}:
            raise InputError("put runs at the top of the file, above [settings] and [grid]")
        points = max(1, len(self.cases)) * math.prod(map(len, axes.values()))
        require_at_most(points, _MOST_POINTS, "combinations of settings")
        require_at_most(points * self.runs_each, MAX_SWEEP_RUNS, "runs")
        return self

    @property
    def axes(self) -> dict[str, Any]:
        axes = _named(self.grid).items()
        return {name: one.tolist() if isinstance(one, np.ndarray) else one for name, one in axes}

    @property
    def fixed(self) -> dict[str, Any]:
        return _named(self.settings)

    @property
    def runs_each(self) -> int:
        return self.runs or (8 if self.job == "alarm compare" else 1)

    def combinations(self) -> Iterator[dict[str, Any]]:
        """The values that vary, for each point, with the last axis the fastest."""
        axes = self.axes
        for case, *values in itertools.product(self.cases or [{}], *axes.values()):
            yield _named(case) | dict(zip(axes, values, strict=True))
