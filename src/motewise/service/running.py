"""What a process that runs for months needs: work in the background, and stopping on a signal."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")

_GRACE = 2.0


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Run `work` on a thread that never holds up the process's exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def finish(work: Future[Result], stop: threading.Event) -> Result | None:
    """Wait for `work` to end, or for `stop`, SIGINT or SIGTERM, after which it gets a moment."""
    signalled: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda number, frame: signalled.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        while not (signalled or stop.is_set() or work.done()):
            wait([work], 0.05)
        stop.set()
        return work.result() if wait([work], _GRACE).done else None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
