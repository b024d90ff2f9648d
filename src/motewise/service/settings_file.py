"""The one TOML file that holds a service's tables and settings, and watching its limits."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import compress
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


def _load(file: Path | None) -> dict[str, Any]:
    """A file's contents. Its paths start beside it, and its `[[limits]]` are a table's rows."""
    stored = read_toml(file) if file else {}
    # An id may hold a dot, which in a setting's name would part a group from its member.
    stored = given(stored | {"limits": None}, None) | {"limits": stored.get("limits", [])}
    # TOML gives a line to the table above it, however far down the line stands.
    if isinstance(units := stored.get("units"), dict) and "notify" in units:
        raise InputError(f"{file}: put notify at the top, above [units]")
    for name, value in stored.items():
        if file and name in _PATHS and isinstance(value, str) and "://" not in value:
            stored[name] = file.parent / Path(value).expanduser()
        elif name == "limits" and isinstance(value, list) and {*map(type, value)} <= {dict}:
            rows = pd.DataFrame(value, dtype=object).astype("str")
            if strange := [key for key in rows if not _KEY_OF_A_LIMIT.fullmatch(key)]:
                raise InputError(
                    f"{file}: {strange[0]!r} is no key of [[limits]], such as alert_high; "
                    "a setting must stand above the first [[limits]]"
                )
            stored[name] = rows if value else None
        elif name in TABLES and not isinstance(value, dict if name == "limits" else str):
            raise InputError(f"{file}: {name} must be a file's path, in quotes")
    return stored


class SettingsFile:
    """A file's contents, under whatever is given directly. There may be no file."""

    def __init__(
        self,
        file: PathLike | None,
        tables: Mapping[str, Any],
        read: ReadOptions | None,
        settings: dict[str, Any],
    ) -> None:
        self._file, self._limits = Path(file) if file else None, tables["limits"]
        stored, usual = _load(self._file), asdict(ReadOptions())
        self._first = {name: value for name, value in stored.items() if name != "limits"}
        found = {name: stored.pop(name, None) for name in TABLES}
        self.tables = found | {name: one for name, one in tables.items() if one is not None}
        if options := stored.pop("read", None):
            stated = {k: v for k, v in (asdict(read) if read else usual).items() if v != usual[k]}
            read = ReadOptions(**asdict(ReadOptions.parse(options)) | stated)
        self.read, self.settings = read, ServeSettings.parse(merged(stored, given(settings, read)))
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
            limits = (stored := _load(self._file)).pop("limits")
            if self._first and not stored:  # as after a crash while it was saved
                raise InputError(f"{self._file} has lost its settings")
            self.tables["limits"] = limits if self._limits is None else self._limits
            loop.restate(limits=self.tables["limits"])
        except InputError as error:
            text = f"the changed limits cannot be used, so the old ones stay in force: {error}"
            loop.outside["limits"] = Problem(text, "settings", blinds=False)
        else:
            log.info("the limits were read again")
            loop.outside.pop("limits", None)
            loop.outside.pop("restart", None)
            if dropped := sorted(watched - _watched(loop)):
                loop.outside["limits"] = Problem(
                    f"{joined(dropped)} lost all limits when the file changed"
                )
            if stored != self._first or self._used.get("sensors") != self._at_start.get("sensors"):
                text = "the settings or the sensors table have changed, and need a restart"
                loop.outside["restart"] = Problem(text)

    def _stamps(self) -> dict[str, object]:
        """What changes when each file is saved."""
        stamps: dict[str, object] = {}
        files: dict[str, Any] = self.tables | {"settings": self._file}
        for name in ("settings", "limits", "sensors"):
            with suppress(TypeError, OSError):  # the table is no file, or is gone
                status = Path(files[name]).stat()
                stamps[name] = status.st_mtime_ns, status.st_size
        return stamps


def _watched(loop: Loop) -> set[str]:
    network = loop.rounds.network
    return {*compress(network.ids, np.isfinite(network.limits).any(axis=(0, 1)))}
