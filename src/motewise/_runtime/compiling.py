"""All that Motewise knows about Numba: kernels, their disk cache, and methods on tuples."""

import hashlib
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.types.containers import BaseNamedTuple
from numba.extending import overload_method, register_jitable

from motewise._runtime.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (motewise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}
_INLINED = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
_one_at_a_time = threading.Lock()


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, allocates: bool = ..., **options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = True, **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    `allocates=False` drops reference counting, which dominates tight loops that pass arrays
    around; such a kernel cannot make or return an array. Other options go to `numba.njit`.
    `fastmath` is only for a kernel that no other calls: each caller would round its own copy in
    its own way, and which copy runs depends on what the cache holds.
    """

    def compile_function(function: Function) -> Function:
        return _compiled(function, function.__name__, [function], _nrt=allocates, **options)

    return compile_function(function) if function else compile_function


def jitable(function: Function) -> Function:
    """Let kernels call a function inline. It stays plain Python when Python calls it."""
    return cast(Function, register_jitable(**_INLINED)(function))


def expose_methods(*names: str) -> None:
    """Let kernels call these methods of any `NamedTuple` that defines them."""
    for name in names:
        _expose_method(name)


@cache
def _expose_method(name: str) -> None:
    def find_method(self: Any, *args: Any) -> Any:
        if not hasattr(self.instance_class, name):
            return None
        method = jitable(getattr(self.instance_class, name))
        return lambda self, *args: method(self, *args)

    overload_method(BaseNamedTuple, name, strict=False, jit_options=_INLINED)(find_method)


def specialised(loop: Function, owner: type, *, allocates: bool = True) -> Function:
    """`loop` compiled for one `NamedTuple` class, or unchanged for any other class.

    Each class gets its own copy, because Numba tells tuples apart by name and fields alone.
    A user's class may always allocate, and is not cached: its source is not ours to watch. If
    Numba refuses it, it runs as plain Python, and a note says why.
    """
    with _one_at_a_time:
        return cast(Function, _specialised(loop, owner, allocates))


@cache
def _specialised(loop: Callable[..., Any], owner: type, allocates: bool) -> Callable[..., Any]:
    if not issubclass(owner, tuple):
        return loop
    name = f"{loop.__name__}_{owner.__name__}"
    if _is_ours(owner):
        return _compiled(loop, name, [loop, owner], _nrt=allocates)
    chosen: list[Callable[..., Any]] = []

    def fastest_possible(*arguments: Any) -> Any:
        with _one_at_a_time:
            if not chosen:
                chosen.append(_first_that_compiles(loop, name, owner, allocates, arguments))
        return chosen[0](*arguments)

    return loop if numba.config.DISABLE_JIT else fastest_possible


def _first_that_compiles(
    loop: Function, name: str, owner: type, allocates: bool, arguments: tuple[Any, ...]
) -> Function:
    def attempt(counts: bool) -> Any:
        compiled: Any = _compiled(loop, name, [owner], _nrt=counts)
        compiled.compile(tuple(map(compiled.typeof_pyval, arguments)))
        return compiled

    try:
        # With reference counting first: Numba would remember a helper's failure without it.
        chosen = attempt(True)
    except Exception as error:  # Numba's refusals are of many classes
        log.warning(f"{owner.__name__} runs as plain Python, as {_refusal(error)}")
        return loop
    # Counting can cost more than the user's own code, so code that makes no array goes without.
    if not allocates and "NRT_MemInfo_alloc" not in chosen.inspect_llvm(chosen.signatures[0]):
        with suppress(Exception):
            chosen = attempt(False)
    return cast(Function, chosen)


def _refusal(error: Exception) -> str:
    """The innermost cause in Numba's long report, and its place."""
    report = str(error)
    if "non-precise type pyobject" in report:
        return "one of its fields is neither an array nor a number"
    account, _, place = report.partition('File "')
    cause = re.split(r"Failed in .*\n", account)[-1].strip().partition("\n")[0]
    where = place.partition(":\n")[0].replace('"', "")
    return f"Numba cannot compile it: {cause}" + (f" ({where})" if where else "")


def _is_ours(source: Any) -> bool:
    return bool(source.__module__.startswith("motewise."))


def _compiled(function: Function, name: str, sources: list[Any], **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    copy = FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    copy.__doc__ = function.__doc__
    cacheable = all(map(_is_ours, sources))
    # Numba watches only a function's own file, so the name carries a hash of what it imports.
    modules = [source.__module__ for source in sources]
    copy.__qualname__ = f"{name}_{fingerprint(*modules)}" if cacheable else name
    dispatcher = numba.njit(**(_OPTIONS | options))(copy)
    if cacheable:
        with suppress(RuntimeError):  # nowhere to write: compile in each process
            dispatcher.enable_caching()
    return cast(Function, dispatcher)


@cache
def fingerprint(*modules: str) -> str:
    """A hash of these modules' source and of all the package's modules that they import."""
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found:
            found[module], imports = _read_module(module)
            waiting += imports
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()[:12]


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    """A module's hash and the modules that it may import; empty for a name that is no module."""
    path = _SOURCE_ROOT / f"{module.replace('.', '/')}.py"
    if not path.is_file():
        return "", []
    text = path.read_text(encoding="utf-8")
    imports = []
    for parent, names in _IMPORT.findall(text):
        imports += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(text.encode()).hexdigest(), imports
