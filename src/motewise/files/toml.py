"""Settings files."""

import tomllib
from pathlib import Path
from typing import Any

from motewise._runtime.errors import InputError
from motewise.files.source import shown
from motewise.files.writing import PathLike


def read_toml(path: PathLike) -> dict[str, Any]:
    """The tables of a TOML file."""
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{shown(path)}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
