"""Runs on the workers of a Dask scheduler. They need Motewise, and no shared disk."""

import json
import logging
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, Security, as_completed
from distributed.comm.core import connect
from distributed.utils import LoopRunner, silence_logging_cmgr

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.experiments.runner import MOST_QUEUED, Rows, SweepRun, perform, source_digest

_CONNECT_SECONDS = 10


def run_on_cluster(
    runs: Sequence[SweepRun], keep: Callable[[SweepRun, Rows], None], scheduler: str
) -> None:
    """Hand each run's rows to `keep` as it ends. The runs of a lost worker go to another."""
    # Dask logs a traceback for a lost scheduler, which is put in one line here.
    with silence_logging_cmgr(logging.CRITICAL), _connect(scheduler) as client:
        if not client.nthreads():
            log.info(f"Waiting for workers to join {scheduler}.")
        # Tasks, not scattered data: only a task can be done again when its worker is lost.
        inputs = {
            key: client.submit(pickle.loads, pickle.dumps(shared.value), key=f"inputs-{key}")
            for key, shared in {run.point.shared.key: run.point.shared for run in runs}.items()
        }
        waiting, submitted, finishing = iter(runs), {}, as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for run in islice(waiting, count):
                point = run.point
                task = pickle.dumps(point.work), inputs[point.shared.key], run.number, point.label
                future = client.submit(_perform, source_digest(), *task, key=f"motewise-{run.key}")
                submitted[future.key] = run
                finishing.add(future)

        submit(MOST_QUEUED)
        try:
            for future in finishing:
                keep(submitted.pop(future.key), future.result())
                future.release()
                submit(1)
            return
        except KilledWorker:
            problem = "one run brought down several workers in turn; they may need more memory"
        except CancelledError:
            problem = f"the scheduler at {scheduler} went away or cancelled the work"
    raise InputError(f"{problem}. Finished runs are kept: repeat the command to go on")


def _connect(scheduler: str) -> Client:
    address = _address_in(Path(scheduler)) if scheduler.endswith(".json") else scheduler
    try:
        # A client would wait for ever at a port that listens but is no scheduler's.
        LoopRunner().run_sync(_greet, address, callback_timeout=2 * _CONNECT_SECONDS)
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except TimeoutError:
        problem = "something else listens there, such as its dashboard"
    except (OSError, ValueError, TypeError) as error:  # the last if TLS is not configured
        problem = str(error)
    raise InputError(f"cannot reach a Dask scheduler at {address}: {problem}")


def _address_in(file: Path) -> str:
    if not file.is_file():
        raise InputError(f"{file}: there is no such scheduler file; start the scheduler first")
    try:
        return str(json.loads(file.read_bytes())["address"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a Dask scheduler file, as it holds no address") from None


async def _greet(address: str) -> None:
    link = await connect(address, _CONNECT_SECONDS, **Security().get_connection_args("client"))
    await link.close()


def _perform(expected_source: str, work: bytes, *run: Any) -> Rows:
    """One run, on a worker. The work comes packed, so that Dask does not take it apart."""
    if source_digest() != expected_source:
        raise InputError("a worker has another version of Motewise; install this one there")
    return perform(pickle.loads(work), *run)
