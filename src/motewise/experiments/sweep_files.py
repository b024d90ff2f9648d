"""The files that a grid names: tables, and users' classes."""

import site
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.plugins import UserCode, is_reference
from motewise._runtime.progress import log
from motewise.experiments.digests import digest
from motewise.files.options import ReadOptions

Value = TypeVar("Value")


class SweepFiles:
    """Finds files relative to `folder`, and reads each once however many points use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Any] = {}
        self.tables: set[Path] = set()

    def once(self, identity: Any, make: Callable[[], Value]) -> Value:
        """What `make` gave when this `identity` first came up."""
        key = digest(identity)
        if key not in self._known:
            self._known[key] = make()
        value: Value = self._known[key]
        return value

    def take_class(self, values: dict[str, Any], role: str) -> str | UserCode:
        """Take the scheme or method out of `values`: a built-in name, or a user's code."""
        name = values.pop(role)
        if isinstance(name, list | tuple):
            raise InputError(f"a list of {role}s goes under [grid]")
        if not isinstance(name, str):
            raise InputError(f"name a {role} of your own as FILE.py:CLASS, so that edits are seen")
        if is_reference(name):
            return self.once(("code", name), lambda: _load_code(name, self._folder))
        return name

    def take_code(self, values: dict[str, Any], role: str) -> UserCode:
        """`take_class`, for a role that has no built-in names."""
        code = self.take_class(values, role)
        if not isinstance(code, UserCode):
            raise InputError(f"name your {role} as FILE.py:NAME, not {code!r}")
        return code

    def take_tables(self, values: dict[str, Any], *roles: str) -> dict[str, Any]:
        """Take the tables and their `read` options out of `values`, as a job's arguments."""
        found: dict[str, Any] = {"read": ReadOptions.parse(values.pop("read", {}))}
        for role in roles:
            source = values.pop(role, None)
            if isinstance(source, str | Path):
                self.tables.add(source := self._folder / source)
            elif not isinstance(source, pd.DataFrame | None):
                raise InputError(f"{role} is {source!r}, but it should name one file")
            found[role] = source
        return found


def running(chosen: str | UserCode | None) -> AbstractContextManager[Any]:
    """A block that runs what `take_class` gave: a built-in name as it is, or the user's class."""
    return chosen.running() if isinstance(chosen, UserCode) else nullcontext(chosen)


def _load_code(reference: str, folder: Path) -> UserCode:
    """Read and run a user's file, and warn of their modules whose edits would go unnoticed."""
    code, earlier = UserCode.read(reference, folder), set(sys.modules)
    code.load()
    main = code.snapshot.file
    expected: list[str | Path] = [
        *(main.parent / name for name in (main.name, *code.snapshot.neighbours)),
        *(sys.prefix, sys.base_prefix, site.getusersitepackages(), Path(__file__).parents[1]),
    ]
    # Not `getattr`, which some libraries' stand-in modules answer by importing more.
    files = [
        getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        for name in sys.modules.keys() - earlier
    ]
    paths = {Path(file) for file in files if isinstance(file, str) and Path(file).is_file()}
    if unwatched := sorted(path for path in paths if not any(map(path.is_relative_to, expected))):
        log.warning(
            f"{code.file} uses {listed(unwatched, 3)}, which the sweep neither watches for edits "
            "nor sends to a cluster. Import it by name from beside that file, or use a new output "
            "folder after each edit."
        )
    return code
