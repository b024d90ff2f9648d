"""Results on standard output; progress and notes on standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from motewise._runtime.progress import Advance, in_command, log, silent, tracker

Output = Iterable[Any]
"""A command's result for programs, and then its texts and tables for people.

A generator makes those only if they are wanted.
"""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning" if record.levelno >= logging.WARNING else "Note"
        # Looked up on each note, because a progress bar swaps the stream while it shows.
        with suppress(OSError):  # a log on a full disk must not stop the work
            print(f"{label}: {self.format(record)}", file=sys.stderr)


@contextmanager
def _bar(description: str, total: float) -> Iterator[Advance]:
    from rich import console, markup, progress

    errors = console.Console(stderr=True)
    with progress.Progress(console=errors, transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(markup.escape(description), total=total)
        outer = tracker.set(silent)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            tracker.reset(outer)


@contextmanager
def listen() -> Iterator[None]:
    """Show the library's notes, and its progress if standard error is a terminal."""
    notes, level = _Notes(), log.level
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    previous = tracker.set(_bar if sys.stderr.isatty() else silent)
    caller = in_command.set(True)
    try:
        yield
    finally:
        in_command.reset(caller)
        tracker.reset(previous)
        log.setLevel(level)
        log.removeHandler(notes)


def show(output: Output, as_json: bool | None) -> None:
    """Print one JSON value, in which NaN is null, or else texts, and tables with four digits."""
    from motewise._runtime.formatting import cell_text

    result = next(parts := iter(output))
    if as_json:
        plain = json.loads(json.dumps(result, default=_plain), parse_constant=lambda _: None)
        print(json.dumps(plain, indent=2))
        return
    for part in parts:
        is_text = isinstance(part, str)
        print(part if is_text else part.astype(object).map(cell_text).to_string(index=False))


def _plain(value: Any) -> Any:
    """What JSON has no form for. A frame becomes a list of rows."""
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    return None if value is pd.NA else value.tolist() if hasattr(value, "tolist") else str(value)
