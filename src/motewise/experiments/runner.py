"""Seeded runs on threads or a cluster. Each is stored as it ends, and none is done twice.

A run is known by a hash of all that its result depends on: its settings, its tables, its user's
code and the source of the engines.
"""

import datetime
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log, track
from motewise._runtime.settings import Settings
from motewise._runtime.threads import map_threads, threads_within_memory
from motewise.experiments.store import RunStore

Rows = list[dict[str, Any]]
MOST_QUEUED = 10_000
"""Runs handed over at a time. Each costs a thread pool memory, and a Dask scheduler time."""
_PACKAGE = Path(__file__).parent.parent
_ENGINES = ("_runtime", "network", "readings", "files", "alarm", "sensing", "plant")


def digest(*values: Any) -> str:
    """A hash of settings, arrays, frames and their containers, the same in every process."""
    text = json.dumps(values, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def source_digest(*more: str) -> str:
    """A hash of the engines' source, and of the package's files that these globs match."""
    patterns = (
        "*.py",
        "experiments/*_runs.py",
        "network/**/*.toml",
        *(f"{name}/**/*.py" for name in _ENGINES),
        *more,
    )
    paths = {path for pattern in patterns for path in _PACKAGE.glob(pattern)}
    return digest({path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in paths})


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, pd.DataFrame):
        rows = pd.util.hash_pandas_object(value).to_numpy()
        return list(map(str, value.columns)), str(value.index.dtype), rows
    if isinstance(value, Settings):
        return value.model_dump()
    if isinstance(value, type) and value.__module__.startswith("motewise."):
        return value.__qualname__  # its source is hashed with the engine's
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Path | datetime.date | datetime.time):
        return str(value)
    raise InputError(f"a setting must be a number, text or list, not a {type(value).__name__}")


@dataclass(frozen=True, eq=False)
class Shared:
    """Tables that many points share. They are hashed once, and sent to a cluster once."""

    value: Any

    @cached_property
    def key(self) -> str:
        return digest(self.value)


@dataclass(frozen=True, eq=False)
class Point:
    """One combination of settings."""

    work: partial[Rows]
    """A module-level function that still takes the shared value and the run's number."""
    shared: Shared
    identity: Any
    """All in the work's arguments that can change the result, in a form that `digest` takes."""
    state_bytes: int = 0
    label: str = ""
    """What tells it from the other points, for messages."""

    @cached_property
    def key(self) -> str:
        return digest(self.work.func.__name__, source_digest(), self.shared.key, self.identity)


class SweepRun(NamedTuple):
    point: Point
    number: int

    @property
    def key(self) -> str:
        return f"{self.point.key}-{self.number}"


def perform(work: Callable[[Any, int], Rows], shared: Any, number: int, label: str) -> Rows:
    """One run, here or on a worker. An `InputError` says which run it came from."""
    try:
        return work(shared, number)
    except InputError as error:
        raise InputError(f"{error} (in run {number}{label and ', at '}{label})") from error


class Runner(NamedTuple):
    """Where runs are kept, and where they are done: on `threads`, or by a Dask `scheduler`."""

    store: RunStore
    threads: int | None
    scheduler: str | None

    def run(self, points: Sequence[Point], runs: int) -> tuple[list[list[Rows]], int]:
        """The rows by point and then by run, and how many runs the store already held."""
        # Run by run, so that an interrupted experiment has as many of each point.
        every = (SweepRun(point, number) for number in range(runs) for point in points)
        distinct, stored = {run.key: run for run in every}, self.store.get
        missing = [run for key, run in distinct.items() if stored(key) is None]
        if reused := len(distinct) - len(missing):
            log.info(f"{reused:,} of {len(distinct):,} runs are done already.")
        with track("Running", len(missing)) as advance:

            def keep(run: SweepRun, rows: Rows) -> None:
                self.store.put(run.key, rows)
                advance(1)

            def run_here(run: SweepRun) -> None:
                point = run.point
                keep(run, perform(point.work, point.shared.value, run.number, point.label))

            if missing and self.scheduler:
                from motewise.experiments.cluster import run_on_cluster

                run_on_cluster(missing, keep, self.scheduler)
            else:
                threads = threads_within_memory(self.threads, max(p.state_bytes for p in points))
                for first in range(0, len(missing), MOST_QUEUED):
                    map_threads(run_here, missing[first : first + MOST_QUEUED], threads)
        return [[stored(SweepRun(point, at).key) for at in range(runs)] for point in points], reused
