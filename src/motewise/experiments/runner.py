"""Seeded runs on threads or a cluster. Each is stored as it ends, and none is done twice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from motewise._runtime.progress import log, track
from motewise._runtime.threads import map_threads, threads_within_memory
from motewise.experiments.points import MOST_QUEUED, Point, Rows, Run
from motewise.experiments.store import RunStore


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
