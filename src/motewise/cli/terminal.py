"""Results on standard output; progress and notes on standard error."""

from __future__ import annotations

import json
import logging
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from motewise._runtime.progress import Advance, in_command, log, silent, tracker

if TYPE_CHECKING:
    import pandas as pd


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning" if record.levelno >= logging.WARNING else "Note"
        # Looked up on each note, because a progress bar swaps the stream while it shows.
        with suppress(OSError):  # a log on a full disk must not stop the work
            print(f"{label}: {self.format(record)}", file=sys.stderr)


@contextmanager
def _bar(description: str, total: float) -> Iterator[Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(escape(description), total=total)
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


def show_table(frame: pd.DataFrame) -> None:
    """Print a frame's columns, with four significant digits."""
    from motewise._runtime.formatting import cell_text

    print(frame.astype(object).map(cell_text).to_string(index=False))


def show_json(result: Any) -> None:
    """Print one JSON value. A frame becomes a list of rows, and NaN becomes null."""
    print(json.dumps(_plain(result), indent=2, default=str, allow_nan=False))


def _plain(value: Any) -> Any:
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    missing = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if missing else value
