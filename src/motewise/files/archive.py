"""Saved state: named arrays and a JSON header in one versioned `.npz` file, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError, require_version
from motewise._runtime.limits import MAX_STATE_BYTES, require_at_most
from motewise.files.writing import PathLike, atomic_path

_HEADER = "__header__"


def save_archive(
    path: PathLike, kind: str, version: int, facts: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `arrays`, with JSON-ready `facts` and the format's `kind` and `version`."""
    header = json.dumps({"kind": kind, "version": version, "facts": facts})
    members: dict[str, Any] = {_HEADER: np.frombuffer(header.encode(), np.uint8), **arrays}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **members)


def load_archive(
    path: PathLike, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The facts and arrays of a file that `save_archive` wrote with this `kind`."""
    try:
        with zipfile.ZipFile(path) as zipped:
            size = sum(member.file_size for member in zipped.infolist())
        require_at_most(size, 2 * MAX_STATE_BYTES, f"bytes in {path}")
        with np.load(path, allow_pickle=False) as members:
            arrays = dict(members)
        header = json.loads(arrays.pop(_HEADER).tobytes())
        found_kind, found_version, facts = header["kind"], header["version"], header["facts"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is not a saved {kind}, or it is damaged") from None
    if found_kind != kind:
        raise InputError(f"{path} holds a {found_kind}, not a {kind}")
    require_version(path, found_version, version)
    return facts, arrays
