"""Refusing bad input: the error, the largest inputs that are accepted, and the advice to give."""

from collections.abc import Iterable
from difflib import get_close_matches

from motewise._runtime.progress import in_command

MAX_DEVICES = 100_000
MAX_FUSED_SENSORS = 20_000
MAX_CHANNELS = 16
MAX_SLOTS = 8
MAX_ROWS = 50_000_000
MAX_READING_CELLS = 200_000_000
MAX_GRID_POINTS = 16_000_000
MAX_SWEEP_RUNS = 1_000_000
MAX_EXPORTED_WEIGHTS = 20_000_000
MAX_TEST_VECTORS = 100_000
MAX_STATE_BYTES = 4 * 2**30


class InputError(ValueError):
    """A file, frame or setting cannot be used. The message names it and says what to do.

    >>> import motewise
    >>> motewise.AlarmSettings.parse({"chanels": 4})
    Traceback (most recent call last):
    motewise._runtime.errors.InputError: unknown setting 'chanels'; did you mean 'channels'?
    """


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names for a message, and a count of the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A message for a misspelt name, with the likeliest correction or else every choice."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return f"unknown {kind} {name!r}; {advice}"


def require_version(path: object, found: object, version: int, or_else: str = "") -> None:
    """Refuse a stored file of another format version."""
    if found != version:
        raise InputError(
            f"{path} has format version {found}, and this Motewise reads version {version}; "
            f"upgrade Motewise{or_else}"
        )


def require_at_most(count: int, limit: int, what: str) -> None:
    """Refuse a job that is past a limit, before any work is spent on it."""
    if count > limit:
        raise InputError(f"{count:,} {what} is more than the limit of {limit:,}")


def option(name: str, *values: str) -> str:
    """Advice to give a reading option one of these values."""
    flag = f"--{name.replace('_', '-')} {' or '.join(values)}"
    return _advice(flag, f"{name}={' or '.join(map(repr, values))}")


def column_option(**names: str) -> str:
    """Advice to name these columns by their roles."""
    flags = " ".join(f"--column {role}={name}" for role, name in names.items())
    return _advice(flags, f"columns={names}")


def _advice(flag: str, keyword: str) -> str:
    return flag if in_command.get() else f"ReadOptions({keyword}) (in a command, {flag})"
