"""A user's file and the modules beside it that it imports, as they were when they were read."""

import ast
import hashlib
import importlib
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, all_suffixes
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, Self, cast

from numba.extending import is_jitted

_NEVER_THEIRS = {"motewise", *sys.stdlib_module_names}
_ENDINGS = ("/__init__.py", *all_suffixes())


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
        return _Package(self).load()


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


class _Package(ast.NodeTransformer):
    """A snapshot as a package that is named by its contents, with the neighbours as its modules.

    So two folders, or two versions of one, never meet each other's modules or compiled code.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        place = zlib.crc32(bytes(snapshot.file))
        self._folder, self._name = snapshot.file.parent, f"user_{place:x}_{snapshot.version[:12]}"
        self._sources = {snapshot.file.name: snapshot.source, **snapshot.neighbours}
        self._main = f"{self._name}.__main__"
        self._files = {self._name: "", self._main: snapshot.file.name}  # "" is a bare folder
        for file in sorted(name for name in snapshot.neighbours if name.endswith(".py")):
            parts = [self._name, *file.removesuffix(".py").removesuffix("/__init__").split("/")]
            for end in range(2, len(parts)):
                self._files.setdefault(".".join(parts[:end]), "")
            self._files[".".join(parts)] = file

    def load(self) -> ModuleType:
        if self._name not in sys.modules:
            sys.meta_path.insert(0, self)  # for good: a method may import long after this
        sys.path.append(str(self._folder))  # for extension modules, and for importlib
        try:
            return importlib.import_module(self._main)
        finally:
            sys.path.remove(str(self._folder))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        file, folder = self._files[name], self._folder.joinpath(*name.split(".")[1:])
        is_package = not file or file.endswith("/__init__.py")
        return spec_from_file_location(
            name,
            self._folder / file,
            loader=cast(Loader, self),
            submodule_search_locations=[str(folder)] if is_package else None,
        )

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual module will do."""

    def exec_module(self, module: ModuleType) -> None:
        file = str(module.__file__)
        tree = self.visit(ast.parse(self._sources.get(self._files[module.__name__], b""), file))
        exec(compile(ast.fix_missing_locations(tree), file, "exec"), vars(module))
        # Under `cache=True` Numba watches only a function's own file, so name the version too.
        for value in filter(is_jitted, vars(module).values()):
            if value.py_func.__module__ == module.__name__ and value.stats.cache_path:
                value.py_func.__qualname__ += f"_{self._name}"
                value.enable_caching()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        if not node.level and self._holds(str(node.module)):
            node.module = f"{self._name}.{node.module}"
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for alias in node.names:
            top = alias.name.partition(".")[0]
            if not self._holds(top):
                statements.append(ast.Import([alias]))
                continue
            statements.append(
                ast.Import([ast.alias(f"{self._name}.{alias.name}", alias.asname or top)])
            )
            if not alias.asname:  # `import a.b` binds `a`
                statements.append(ast.Import([ast.alias(f"{self._name}.{top}", top)]))
        return [ast.copy_location(statement, node) for statement in statements]

    def _holds(self, module: str) -> bool:
        return f"{self._name}.{module.partition('.')[0]}" in self._files
