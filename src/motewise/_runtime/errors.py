"""The error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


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
