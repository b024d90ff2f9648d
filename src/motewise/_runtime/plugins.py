"""Classes and functions from users' own files."""

import hashlib
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from numba.extending import is_jitted

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.user_modules import Package, read_sources


def is_reference(name: str) -> bool:
    """Whether a name has the form `file.py:Class`."""
    return name.strip().rpartition(":")[0].endswith(".py")


def load_class(reference: str) -> type:
    """The class that `file.py:Class` names. This runs the file, as importing it would."""
    found: type = UserCode.read(reference).load()
    return found


def _is_code(value: object) -> bool:
    return isinstance(value, type) or inspect.isfunction(value) or is_jitted(value)


@dataclass(frozen=True)
class UserCode:
    """A user's class as source text, which can be hashed and sent to another machine."""

    file: str
    """As the user named it."""
    name: str
    path: Path
    sources: dict[str, bytes]
    """As `read_sources` gives them."""

    @classmethod
    def read(cls, reference: str, folder: Path = Path()) -> Self:
        """From `file.py:Class`, with the file's path relative to `folder`."""
        if not is_reference(reference):
            raise InputError(f"name your class as FILE.py:CLASS, not {reference!r}")
        file, _, name = reference.strip().rpartition(":")
        path = (folder / file).resolve()
        try:
            return cls(str(folder / file), name, path, read_sources(path))
        except OSError as error:
            raise InputError(f"{folder / file}: {error.strerror}") from None

    @property
    def version(self) -> str:
        """Changes with any edit to the file or to the modules beside it that it imports."""
        contents = repr(sorted(self.sources.items())).encode()
        return f"{self.name}-{hashlib.sha256(contents).hexdigest()[:32]}"

    def load(self) -> Any:
        """The class or function as it was read."""
        try:
            module = Package(self.path, self.sources, self.version).load()
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.file} failed to load: {self._cause(error)}") from error
        classes = {key: value for key, value in vars(module).items() if _is_code(value)}
        if self.name not in classes:
            own = [key for key, value in classes.items() if value.__module__ == module.__name__]
            raise InputError(f"{self.file}: {unknown('name', self.name, own)}")
        return classes[self.name]

    @contextmanager
    def running(self) -> Iterator[type]:
        """The class, for a block whose failures become an `InputError` with the user's line."""
        try:
            yield self.load()
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} failed: {self._cause(error)}. Its conformance check may say more"
            ) from error

    def _cause(self, error: BaseException) -> str:
        cause = f"{type(error).__name__}: {error}"
        theirs = {str(self.path.parent / name): name for name in (self.path.name, *self.sources)}
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if frame.filename in theirs:
                return f"{cause}, at {theirs[frame.filename]}:{frame.lineno}"
        return cause
