"""What an experiment is made of: points, each a combination of settings, and their runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from motewise._runtime.errors import InputError
from motewise.experiments.digests import digest, source_digest

Rows = list[dict[str, Any]]
MOST_QUEUED = 10_000
"""Runs handed over at a time. Each costs a thread pool memory, and a Dask scheduler time."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Tables that many points share. They are hashed once, and sent to a cluster once."""

    value: Any

    @cached_property
    def key(self) -> str:
        return digest(self.value)


@dataclass(frozen=True)
class Work:
    """What a run does, apart from its inputs and its number."""

    function: Callable[[Any, Any, int], Rows]
    """Takes the inputs' value, `arguments` and the run's number; a module-level function."""
    arguments: Any
    sources: tuple[str, ...]
    """Globs of the package's files that the result depends on."""


@dataclass(frozen=True, eq=False)
class Point:
    """One combination of settings."""

    work: Work
    inputs: Inputs
    identity: Any
    """All in `work.arguments` that can change the result, in a form that `digest` takes."""
    state_bytes: int = 0
    label: str = ""
    """What tells it from the other points, for messages."""

    @cached_property
    def key(self) -> str:
        code = self.work.function.__name__, source_digest(*self.work.sources)
        return digest(code, self.inputs.key, self.identity)


class Run(NamedTuple):
    point: Point
    number: int

    @property
    def key(self) -> str:
        return f"{self.point.key}-{self.number}"

    @contextmanager
    def named(self) -> Iterator[None]:
        """Say in an `InputError` which run it came from."""
        try:
            yield
        except InputError as error:
            where = f", at {self.point.label}" if self.point.label else ""
            raise InputError(f"{error} (in run {self.number}{where})") from error
