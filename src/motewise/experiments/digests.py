"""Hashes of all that a result depends on."""

import datetime
import hashlib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.settings import Settings

_PACKAGE = Path(__file__).parent.parent
_ALWAYS = ("*.py", "_runtime/*.py")


def digest(*values: Any) -> str:
    """A hash of settings, arrays, frames and their containers, the same in every process."""
    text = json.dumps(values, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def source_digest(*patterns: str) -> str:
    """A hash of the package's runtime and of the files that these globs match."""
    paths = {path for pattern in (*_ALWAYS, *patterns) for path in _PACKAGE.glob(pattern)}
    return digest({path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in paths})


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, pd.DataFrame):
        rows = pd.util.hash_pandas_object(value).to_numpy()
        return list(map(str, value.columns)), str(value.index.dtype), str(value.attrs), rows
    if isinstance(value, Settings):
        return value.model_dump()
    if isinstance(value, type) and value.__module__.startswith("motewise."):
        return value.__qualname__  # its source is hashed with the engine's
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Path | datetime.date | datetime.time):
        return str(value)
    raise InputError(f"a setting must be a number, text or list, not a {type(value).__name__}")
