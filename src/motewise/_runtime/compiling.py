"""All that Motewise knows about Numba: kernels, their disk cache, and methods on tuples.

Only what Python calls is cached. What a kernel calls is compiled into it from the source, unless
it is `linked`, so every rounding is the same whatever the cache holds.
"""

import hashlib
import inspect
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast, overload

import numba
from numba import extending, types

from motewise._runtime.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (motewise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False}
_INLINED = {"error_model": "numpy", "forceinline": True}
_one_at_a_time = threading.Lock()
_spliced: dict[str, dict[str, Any]] = defaultdict(dict)
_typed_calls: dict[type, dict[Any, tuple[Any, ...]]] = defaultdict(dict)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, allocates: bool = ..., **options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = True, **options: Any) -> Any:
    """Compile a function. It releases the GIL, is cached on disk, and is inlined in other kernels.

    `allocates=False` drops reference counting, which otherwise doubles the time of `alarm compare`;
    such a kernel cannot make or return an array. Other options go to `numba.njit`.
    """
    options["_nrt"] = allocates

    def compile_function(function: Function) -> Function:
        compiled = _compiled(function, **options)
        call = wraps(function)(lambda *arguments, **named: compiled(*arguments, **named))
        _stand_in(call, lambda *_, **__: function, {"fastmath": False} | options)
        return cast(Function, call)

    return compile_function(function) if function else compile_function


def linked(function: Function) -> Function:
    """A `kernel` that allocates nothing, and is compiled once for all the kernels that call it.

    It suits a large step of a `specialised` loop, which a user's class would otherwise compile
    anew in each process. It never uses fast maths, so it rounds alike wherever it is linked.
    """
    return cast(Function, _compiled(function, _nrt=False, forceinline=True))


def jitable(function: Function) -> Function:
    """Let kernels call a function inline. It stays plain Python when Python calls it."""
    _stand_in(function, lambda *_, **__: function, {})
    return function


def spliced(function: Function) -> Function:
    """`jitable`, for a step of a `specialised` loop in the same file.

    It is copied into the loop before typing, which saves compiling all that it calls once more.
    """
    _spliced[function.__module__][function.__name__] = numba.njit(inline="always")(function)
    return jitable(function)


def _stand_in(called: Any, find: Callable[..., Any], options: dict[str, Any]) -> None:
    """In kernels, replace `called` by the function that `find` gives for the arguments' types."""
    extending.overload(called, jit_options=_INLINED | options, strict=False)(find)


def optional_method(default: Function) -> Function:
    """A function that runs its first argument's method of the same name, or else its own body."""
    name = default.__name__
    call = wraps(default)(lambda state, *rest: getattr(type(state), name, default)(state, *rest))
    _stand_in(call, lambda *kinds: _find_method(name, kinds) or default, {})
    return cast(Function, call)


def expose_methods(protocol: type) -> None:
    """Let kernels call a protocol's methods on any `NamedTuple` that defines them."""
    for name, method in vars(protocol).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            _expose_method(method)


def _expose_method(declared: Callable[..., Any]) -> None:
    name = declared.__name__
    find = wraps(declared)(lambda *kinds: _find_method(name, kinds))
    extending.overload_method(types.BaseNamedTuple, name, strict=False, jit_options=_INLINED)(find)


def _find_method(name: str, kinds: tuple[Any, ...]) -> Any:
    owner = kinds[0].instance_class
    if method := getattr(owner, name, None):
        _typed_calls[owner][method] = kinds
    return method


def specialised(loop: Function, *owners: type, allocates: bool = True) -> Function:
    """`loop` compiled for these `NamedTuple` classes, or unchanged if one is any other class.

    Each set of classes gets its own copy, because Numba tells tuples apart by name and fields
    alone. A user's class may always allocate, and is not cached: its source is not ours to watch.
    If Numba refuses it, it runs as plain Python, and a warning gives Numba's report.
    """
    with _one_at_a_time:
        return cast(Function, _specialised(loop, owners, allocates))


@cache
def _specialised(loop: Callable[..., Any], owners: tuple[type, ...], allocates: bool) -> Any:
    if numba.config.DISABLE_JIT or not all(issubclass(owner, tuple) for owner in owners):
        return loop
    theirs = " with ".join(owner.__name__ for owner in owners if not _is_ours(owner))
    scope = loop.__globals__ | _spliced[loop.__module__]
    compiled = _compiled(loop, *owners, scope=scope, _nrt=allocates or bool(theirs))
    chosen: Any = None

    def fastest_possible(*arguments: Any) -> Any:
        nonlocal chosen
        with _one_at_a_time:
            try:
                if not chosen:
                    compiled.compile(tuple(map(numba.typeof, arguments)))
                    chosen = compiled
            except Exception as error:  # Numba's refusals are of many classes
                cause, chosen = _own_refusal(owners) or error, loop
                log.warning(f"{theirs} runs as plain Python, as Numba cannot compile it: {cause}")
        return chosen(*arguments)

    return fastest_possible if theirs else compiled


def _own_refusal(owners: Sequence[type]) -> Exception | None:
    """Numba's report on the failing method alone, which is far shorter than that on the loop."""
    for owner in owners:
        for method, kinds in list(_typed_calls[owner].items()):
            try:
                numba.njit(method).compile(kinds)
            except Exception as error:
                return error
    return None


def _is_ours(source: Any) -> bool:
    return bool(source.__module__.startswith("motewise."))


def _compiled(function: Any, *owners: type, scope: Any = None, **options: Any) -> Any:
    sources = function, *owners
    name, cacheable = "_".join(one.__name__ for one in sources), all(map(_is_ours, sources))
    copy = FunctionType(
        function.__code__, scope or function.__globals__, name, function.__defaults__
    )
    # Numba watches only a function's own file, so the name carries a hash of what it imports.
    modules = [source.__module__ for source in sources]
    checked = "_checked" if numba.config.BOUNDSCHECK else ""  # nor does it watch this
    copy.__qualname__ = f"{name}_{fingerprint(*modules)}{checked}" if cacheable else name
    try:
        return numba.njit(copy, cache=cacheable, **_OPTIONS | options)
    except RuntimeError:  # nowhere to write: compile in each process
        return numba.njit(copy, **_OPTIONS | options)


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
