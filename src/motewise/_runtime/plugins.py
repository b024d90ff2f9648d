"""Classes and functions from users' own files, as those were when they were read."""

import ast
import builtins
import hashlib
import importlib
import inspect
import sys
import traceback
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, all_suffixes
from importlib.util import spec_from_file_location
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from numba.extending import is_jitted

from motewise._runtime.errors import InputError, unknown

_MAIN = "__main__.py"
_NEVER_THEIRS = {"motewise", *sys.stdlib_module_names}
_ENDINGS = ("/__init__.py", *all_suffixes())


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
    """As `_read_sources` gives them."""

    @classmethod
    def read(cls, reference: str, folder: Path = Path()) -> Self:
        """From `file.py:Class`, with the file's path relative to `folder`."""
        if not is_reference(reference):
            raise InputError(f"name your class as FILE.py:CLASS, not {reference!r}")
        file, _, name = reference.strip().rpartition(":")
        path = (folder / file).resolve()
        try:
            return cls(str(folder / file), name, path, _read_sources(path))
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
            module = _Package(self.path, self.sources, self.version).load()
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


def _read_sources(file: Path) -> dict[str, bytes]:
    """The contents of a file and of the neighbours that it imports, also inside functions.

    The keys are paths from the file's folder, but the file itself is `__main__.py`.
    """
    sources, waiting = {_MAIN: file.read_bytes()}, [_MAIN]
    for importer in waiting:
        for name in map("".join, product(_imported(importer, sources[importer]), _ENDINGS)):
            if name not in sources and (file.parent / name).is_file():
                sources[name] = (file.parent / name).read_bytes()
                waiting.append(name)
    return sources


def _imported(file: str, source: bytes) -> Iterator[str]:
    """The relative paths, without endings, that a file's import statements may stand for."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # running it will say so
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            start = []
        elif isinstance(node, ast.ImportFrom):
            start = file.split("/")[: -node.level] + (node.module.split(".") if node.module else [])
        else:
            continue
        for parts in (start + alias.name.split(".") for alias in node.names):
            if parts[0] not in _NEVER_THEIRS:
                yield from ("/".join(parts[: end + 1]) for end in range(len(parts)))


class _Package(Loader):
    """Sources as a package that is named by their version, with the neighbours as its modules.

    So two folders, or two versions of one, never meet each other's modules or compiled code.
    """

    def __init__(self, main: Path, sources: Mapping[str, bytes], version: str) -> None:
        self._main, self._folder, self._sources = main, main.parent, sources
        self._name = f"user_{zlib.crc32(bytes(main)):x}_{version[-12:]}"
        self._files: dict[str, str] = {}  # by module; "" is a bare folder
        for file in sorted(name for name in sources if name.endswith(".py")):
            parts = [self._name, *file.removesuffix(".py").removesuffix("/__init__").split("/")]
            for end in range(1, len(parts)):
                self._files.setdefault(".".join(parts[:end]), "")
            self._files[".".join(parts)] = file

    def load(self) -> ModuleType:
        """The main file, run once in each process, whatever the disk now holds."""
        if self._name not in sys.modules:
            sys.meta_path.insert(0, self)  # for good: a method may import long after this
        sys.path.append(str(self._folder))  # for extension modules, and for importlib
        try:
            return importlib.import_module(f"{self._name}.__main__")
        finally:
            sys.path.remove(str(self._folder))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        file, folder = self._files[name], self._folder.joinpath(*name.split(".")[1:])
        is_package = not file or file.endswith("/__init__.py")
        return spec_from_file_location(
            name,
            self._main if file == _MAIN else self._folder / file,
            loader=self,
            submodule_search_locations=[str(folder)] if is_package else None,
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self._sources.get(self._files[module.__name__], b"")
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(source, str(module.__file__), "exec"), vars(module))
        # Under `cache=True` Numba watches only a function's own file, so name the version too.
        for value in filter(is_jitted, vars(module).values()):
            if value.py_func.__module__ == module.__name__ and value.stats.cache_path:
                value.py_func.__qualname__ += f"_{self._name}"
                value.enable_caching()

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The `import` statement of these modules, which finds a neighbour within the package."""
        top = f"{self._name}.{name.partition('.')[0]}"
        if level or top not in self._files:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._name}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[top]  # `import a.b` binds `a`
