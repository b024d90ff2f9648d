"""Seeded runs on threads or a cluster. Each is stored as it ends, and none is done twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log, track
from motewise._runtime.threads import map_threads, threads_within_memory
from motewise.experiments.digests import digest, source_digest
from motewise.experiments.store import RunStore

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


class Results(NamedTuple):
    rows: list[list[Rows]]
    """By point, and then by run."""
    reused: int
    """Runs that the store already held."""


def run_points(
    points: Sequence[Point],
    runs: int,
    store: RunStore,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """`runs` runs of each point, here or on the workers of a Dask `scheduler`."""
    # Run by run, so that an interrupted experiment has as many of each point.
    every = (Run(point, number) for number in range(runs) for point in points)
    distinct = {run.key: run for run in every}
    missing = [run for key, run in distinct.items() if store.get(key) is None]
    reused = len(distinct) - len(missing)
    if reused:
        log.info(f"{reused:,} of {len(distinct):,} runs are done already.")
    with track("Running", len(missing)) as advance:

        def keep(run: Run, rows: Rows) -> None:
            store.put(run.key, rows)
            advance(1)

        if missing and scheduler:
            from motewise.experiments.cluster import run_on_cluster

            run_on_cluster(missing, keep, scheduler)
        elif missing:
            _run_on_threads(missing, keep, threads)
    rows = [[store.get(Run(point, number).key) for number in range(runs)] for point in points]
    return Results(rows, reused)


def _run_on_threads(
    runs: Sequence[Run], keep: Callable[[Run, Rows], None], threads: int | None
) -> None:
    def perform(run: Run) -> None:
        work = run.point.work
        with run.named():
            rows = work.function(run.point.inputs.value, work.arguments, run.number)
        keep(run, rows)

    largest = max(run.point.state_bytes for run in runs)
    threads = threads_within_memory(threads, largest)
    for first in range(0, len(runs), MOST_QUEUED):
        map_threads(perform, runs[first : first + MOST_QUEUED], threads)
