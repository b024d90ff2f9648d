"""Saved state: named arrays and a JSON header in one versioned `.npz` file, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.errors import MAX_STATE_BYTES, InputError, require_at_most, require_version
from motewise.files.writing import PathLike, atomic_path

Facts = dict[str, Any]
Migration = Callable[[Facts, dict[str, Array]], tuple[Facts, dict[str, Array]]]
"""From the facts and arrays of one version of a format to those of the next."""

_HEADER, _MEMBER = "__header__", "__array__"


def save_archive(
    path: PathLike, kind: str, version: int, facts: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `arrays` and `facts`, which are JSON values with further arrays at any depth."""
    members: dict[str, Any] = dict(arrays)

    def set_aside(value: Array | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        members[name := f"{_MEMBER}{len(members)}"] = value
        return {_MEMBER: name}

    header = json.dumps({"kind": kind, "version": version, "facts": facts}, default=set_aside)
    members[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **members)


def load_archive(
    path: PathLike, kind: str, version: int, migrations: Mapping[int, Migration] | None = None
) -> tuple[Facts, dict[str, Array]]:
    """What `save_archive` wrote with this `kind`. `migrations` upgrade the older versions."""
    try:
        with zipfile.ZipFile(path) as zipped:
            size = sum(member.file_size for member in zipped.infolist())
        require_at_most(size, 2 * MAX_STATE_BYTES, f"bytes in {path}")
        with np.load(path, allow_pickle=False) as members:
            arrays = dict(members)
        header = json.loads(
            arrays.pop(_HEADER).tobytes(),
            object_hook=lambda node: arrays.pop(node[_MEMBER]) if _MEMBER in node else node,
        )
        found, facts = header["version"], header["facts"]
        if header["kind"] != kind:
            raise InputError(f"{path} holds a {header['kind']}, not a {kind}")
        while migrations and found in migrations:
            (facts, arrays), found = migrations[found](facts, arrays), found + 1
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is not a saved {kind}, or it is damaged") from None
    require_version(path, found, version)
    return facts, arrays
