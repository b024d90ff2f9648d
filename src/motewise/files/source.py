"""Where a table comes from."""

import os
import re
from collections.abc import Mapping

import pandas as pd

from motewise.readings.record import Record
from motewise.readings.rounds import Rounds

Source = str | os.PathLike[str] | pd.DataFrame
Readings = Source | Record | Rounds | Mapping[str, pd.DataFrame | Rounds]
"""Readings may also come as they were read before, or as a frame for each quantity."""

# A password may hold any character, since people seldom escape them. But an `@` among the
# parameters does not end one.
SECRETS = re.compile(
    r"(:/+[^:/]*:)(?!\d+\?\w+=)((?:(?!/[^/@]*\?\w+=).)*)(?=@)"
    r"|(?<=[?&;])(?=[^&;]*(?:pass|pwd|secret|token))([^&;=]*=)([^&;]*)([&;]?)",
    re.IGNORECASE,
)
"""The password of a URL, after its user or among its parameters."""


def is_url(source: object) -> bool:
    """Whether a source is the URL of a database, and so no path."""
    is_named = isinstance(source, str | os.PathLike)  # a path keeps only one of the slashes
    return is_named and bool(re.match(r"[a-z][\w+]+:/", str(source), re.IGNORECASE))


def shown(source: object) -> str:
    """A source as it may be shown or saved: a URL has no password.

    >>> shown("postgresql://ada:s3@cret@db/plant?password=x&sslmode=require")
    'postgresql://ada@db/plant?sslmode=require'
    """
    if not is_url(source):
        return str(source)
    return SECRETS.sub(lambda found: (found[1] or "")[:-1], str(source)).rstrip("?&")
