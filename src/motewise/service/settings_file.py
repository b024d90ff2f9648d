"""The one TOML file that holds a service's tables and settings, and watching its limits."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.formatting import joined
from motewise._runtime.progress import log
from motewise._runtime.settings import merged
from motewise.files.options import ReadOptions
from motewise.files.toml import read_toml
from motewise.files.writing import PathLike
from motewise.service.events import Problem
from motewise.service.loop import Loop
from motewise.service.settings import ServeSettings, given

TABLES = ("sensors", "readings", "limits", "walls", "apply")
_KEY_OF_A_LIMIT = re.compile("id|zone|quantity|unit|alert_(low|high|delay)(_.+)?")
_PATHS = (*TABLES, "store", "ca_file", "certificate_file")
_FREE_KEYS: dict[str, Any] = {"units": {*ServeSettings.model_fields, *TABLES}, "limits": ()}
"""The tables whose keys the user chooses, and the keys that are surely misplaced in each."""


def _load(file: Path | None) -> dict[str, Any]:
    """A file's contents. Its paths start beside it, and its `[[limits]]` are a table's rows."""
    if not file:
        return {}
    stored = read_toml(file)
    for name, value in stored.items():
        if isinstance(value, dict) and name in _FREE_KEYS:
            # TOML gives a line to the table above it, however far down the line stands.
            for key in value:
                if key in _FREE_KEYS[name] or "://" in str(value[key]):
                    raise InputError(f"{file}: put {key} at the top, above [{name}]")
        elif name == "limits" and isinstance(value, list) and {*map(type, value)} <= {dict}:
            rows = pd.DataFrame(value, range(1, len(value) + 1), dtype=object).astype("str")
            for key in filterfalse(_KEY_OF_A_LIMIT.fullmatch, list(rows.columns)):
                raise InputError(
                    f"{file}: {key!r} is no key of [[limits]], such as alert_high; "
                    "a setting must stand above the first [[limits]]"
                )
            stored[name] = rows if value else None
        elif name in _PATHS and not isinstance(value, str):
            raise InputError(f"{file}: {name} must be a file's path, in quotes")
        elif name in _PATHS and "://" not in value:
            stored[name] = file.parent / Path(value).expanduser()
    return stored


class SettingsFile:
    """A file's contents, under whatever is given directly. There may be no file."""

    def __init__(
        self,
        file: PathLike | None,
        tables: Sequence[Any],
        read: ReadOptions | None,
        settings: dict[str, Any],
    ) -> None:
        self._file = Path(file) if file else None
        self._first = (stored := _load(self._file)) | {"limits": None}
        self._had_settings = bool(stored)
        direct = {name: one for name, one in zip(TABLES, tables, strict=True) if one is not None}
        self.tables = {name: stored.pop(name, None) for name in TABLES} | direct
        self._has_limits = "limits" not in direct
        stated = {name: one for name, one in vars(read or ReadOptions()).items() if one}
        self.read = replace(ReadOptions.parse(stored.pop("read", {})), **stated)
        self.settings = ServeSettings.parse(merged(given(stored, None), given(settings, self.read)))
        self._at_start = self._used = self._seen = self._stamps()

    def watch(self, loop: Loop) -> None:
        """Put changed limits into force. A file that has rested between two calls is whole."""
        before, self._seen = self._seen, self._stamps()
        if self._used != self._seen == before:
            self._used = self._seen
            loop.submit(lambda: self._reload(loop))

    def _reload(self, loop: Loop) -> None:
        watched = _watched(loop)
        try:
            stored = _load(self._file)
            if self._had_settings and not stored:  # as after a crash while it was saved
                raise InputError(f"{self._file} has lost its settings")
            if self._has_limits:
                self.tables["limits"] = stored.get("limits")
            loop.restate(limits=self.tables["limits"])
        except InputError as error:
            text = f"the changed limits cannot be used, so the old ones stay in force: {error}"
            loop.outside["limits"] = Problem(text, "settings", blinds=False)
            return
        log.info("the limits were read again")
        loop.outside.pop("limits", None)
        loop.outside.pop("restart", None)
        if dropped := sorted(watched - _watched(loop)):
            loop.outside["limits"] = Problem(f"the change left {joined(dropped)} with no limit")
        if stored | {"limits": None} != self._first or self._used[0] != self._at_start[0]:
            text = "the settings or the sensors table have changed, and need a restart"
            loop.outside["restart"] = Problem(text)

    def _stamps(self) -> list[object]:
        return [*map(_stamp, (self.tables["sensors"], self.tables["limits"], self._file))]


def _stamp(file: Any) -> object:
    """What changes when a file is saved."""
    try:
        return (status := Path(file).stat()).st_mtime_ns, status.st_size
    except (TypeError, OSError):  # the table is no file, or is gone
        return None


def _watched(loop: Loop) -> set[str]:
    network = loop.rounds.network
    return {*np.extract(np.isfinite(network.limits).any(axis=(0, 1)), network.ids).tolist()}
