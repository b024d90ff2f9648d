"""A user's file and the modules beside it that it imports, as they were when they were read."""

import ast
import builtins
import hashlib
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec, all_suffixes
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from numba.core.dispatcher import Dispatcher

_NEVER_THEIRS = {"motewise", *sys.stdlib_module_names}
_ENDINGS = ("/__init__.py", *all_suffixes())
_importing = threading.RLock()


@dataclass(frozen=True)
class Snapshot:
    """The contents of `file`, and by relative path those of its neighbours."""

    file: Path
    source: bytes
    neighbours: Mapping[str, bytes]

    @classmethod
    def read(cls, file: Path) -> Self:
        """Follow the file's import statements, those inside functions too."""
        file = file.resolve()
        source, neighbours = file.read_bytes(), dict[str, bytes]()
        waiting = [(file.name, source)]
        while waiting:
            for stem in _imported(*waiting.pop()):
                for name in (stem + ending for ending in _ENDINGS):
                    if name not in neighbours and (file.parent / name).is_file():
                        neighbours[name] = (file.parent / name).read_bytes()
                        waiting.append((name, neighbours[name]))
        return cls(file, source, neighbours)

    @cached_property
    def version(self) -> str:
        """A hash that any edit changes, and a move to another folder does not."""
        contents = repr((self.source, sorted(self.neighbours.items())))
        return hashlib.sha256(contents.encode()).hexdigest()[:32]

    def module(self) -> ModuleType:
        """The file, run once in each process, whatever the disk now holds."""
        with _importing:
            if (self.file, self.version) not in _modules:
                _modules[self.file, self.version] = _Importer(self).run()
            return _modules[self.file, self.version]


_modules: dict[tuple[Path, str], ModuleType] = {}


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


class _Importer:
    """Gives a snapshot's code its own neighbours, though Python may hold others of their names."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._folder = snapshot, snapshot.file.parent
        self._files: dict[str, str | None] = {}  # by module; None for a folder without __init__.py
        for file in sorted(name for name in snapshot.neighbours if name.endswith(".py")):
            *packages, last = file.removesuffix(".py").removesuffix("/__init__").split("/")
            for end in range(len(packages)):
                self._files.setdefault(".".join(packages[: end + 1]), None)
            self._files[".".join([*packages, last])] = file
        self._loaded: dict[str, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def run(self) -> ModuleType:
        # Named by its contents, so that an edited file never meets code compiled for the old one.
        module = ModuleType(f"user_{self._snapshot.version[:12]}")
        module.__file__ = str(self._snapshot.file)
        sys.modules[module.__name__] = module
        sys.path.append(str(self._folder))  # for extension modules, and for importlib
        try:
            with self._in_place():
                self._execute(module, self._snapshot.source)
        finally:
            sys.path.remove(str(self._folder))
        return module

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        file = self._files[name]
        loader: Any = self if file else None
        spec = ModuleSpec(name, loader, origin=file and str(self._folder / file))
        spec.has_location = bool(file)
        if not file or file.endswith("/__init__.py"):
            spec.submodule_search_locations = [str(self._folder.joinpath(*name.split(".")))]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual module will do."""

    def exec_module(self, module: ModuleType) -> None:
        self._execute(module, self._snapshot.neighbours[str(self._files[module.__name__])])

    def _execute(self, module: ModuleType, source: bytes) -> None:
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, str(module.__file__), "exec"), vars(module))
        # Under `cache=True` Numba watches only a function's own file, so name the version too.
        for value in vars(module).values():
            is_own = isinstance(value, Dispatcher) and value.py_func.__module__ == module.__name__
            if is_own and value.stats.cache_path:
                value.py_func.__qualname__ += f"_{self._snapshot.version[:12]}"
                value.enable_caching()

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """The user's import statement, which a method may reach long after the file has run."""
        if not level and name not in self._files:
            return __import__(name, globals, locals, fromlist)
        with self._in_place():
            return __import__(name, globals, locals, fromlist, level)

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        with _importing:
            if self in sys.meta_path:
                yield
                return
            others = {name: sys.modules.pop(name) for name in self._files if name in sys.modules}
            sys.modules.update(self._loaded)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                # Ours stay where they displace nothing: pickle and Numba's cache look them up.
                self._loaded = {
                    name: sys.modules[name] for name in self._files & sys.modules.keys()
                }
                sys.modules.update(others)
