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
def notes_once(
    first: dict[str, logging.LogRecord] | None = None, of_any_file: bool = False
) -> Iterator[None]:
    """Drop each note that repeats an earlier one, where the same inputs are read again.

    `first` remembers notes for a later call. With `of_any_file`, notes that are no warnings count
    as the same if only the file at their start differs.
    """
    seen = {} if first is None else first

    def is_new(note: logging.LogRecord) -> bool:
        text = note.getMessage()
        if of_any_file and note.levelno <= logging.INFO:
            text = text.partition(": ")[2]
        return seen.setdefault(text, note) is note

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
