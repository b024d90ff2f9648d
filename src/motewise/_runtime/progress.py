"""How long work reports progress and notes, without knowing who listens."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Tracker = Callable[[str, float], AbstractContextManager[Advance]]

log = logging.getLogger("motewise")
"""`info` says what was read or assumed; `warning` says what was dropped or is doubtful."""


def unseen(amount: float) -> None:
    """Progress that is not shown."""


@contextmanager
def silent(description: str, total: float) -> Iterator[Advance]:
    """The tracker that shows nothing."""
    yield unseen


tracker: ContextVar[Tracker] = ContextVar("tracker", default=silent)
in_command: ContextVar[bool] = ContextVar("in_command", default=False)
"""Whether messages go to someone at the command line, who knows options by their flags."""


def track(description: str, total: float) -> AbstractContextManager[Advance]:
    """Open a progress bar, if anyone listens. Any thread may call the function it yields."""
    return tracker.get()(description, total)


@contextmanager
def notes_once() -> Iterator[None]:
    """Drop each note that repeats an earlier one, where several jobs read the same inputs."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = record.getMessage() in seen
        seen.add(record.getMessage())
        return not known

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
