"""One call in a process of its own, for work that threads cannot share, such as compiling.

Unlike `multiprocessing`, it never imports the caller's script, which needs no `__main__` guard.
"""

import gc
import logging
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from motewise._runtime.errors import InputError

Result = TypeVar("Result")


@contextmanager
def in_process(call: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start a picklable call, and yield a function that waits for its result.

    The process ends with the block. Its notes are dropped, and its `InputError` is raised here.
    """
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as reply:
        pickle.dump(call, request)
        request.seek(0)
        command = [sys.executable, "-P", "-m", __name__]
        # In a session of its own it misses Ctrl-C, which is its parent's to handle.
        child = subprocess.Popen(command, stdin=request, stdout=reply, start_new_session=True)

        def result() -> Result:
            if child.wait():
                raise RuntimeError(f"a worker process ended with status {child.returncode}")
            reply.seek(0)
            outcome: Result = pickle.load(reply)
            if isinstance(outcome, InputError):
                raise outcome
            return outcome

        try:
            yield result
        finally:
            child.kill()
            child.wait()


def _serve() -> None:
    gc.set_threshold(200_000, 20, 100)
    logging.disable(logging.WARNING)
    reply, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except InputError as error:
        outcome = error
    pickle.dump(outcome, reply)
    reply.flush()
    gc.freeze()


if __name__ == "__main__":
    _serve()
