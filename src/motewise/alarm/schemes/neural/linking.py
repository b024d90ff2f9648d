"""Call a large kernel by its address, so that it is compiled once.

Numba copies a kernel into each caller, and into each caller's caller, and optimises every copy.
"""

import importlib
import zlib
from functools import partial, wraps
from typing import Any, cast

import numba
from llvmlite import binding
from numba.core import cgutils, types
from numba.core.types.misc import VarArg, unliteral
from numba.extending import lower_builtin, type_callable

from motewise._runtime.compiling import Function


def linked(compiled: Function) -> Function:
    """Decorate a module's `kernel` that returns nothing."""
    if numba.config.DISABLE_JIT:
        return compiled

    @wraps(compiled, updated=())
    def call(*arguments: Any) -> None:
        compiled(*arguments)

    @wraps(compiled, updated=())
    def typer(*kinds: Any) -> Any:
        return types.none(*map(unliteral, kinds))

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds, convention = signature.args, context.call_conv
        publish = partial(_publish, call.__module__, call.__name__, kinds)
        # Numba runs this before it loads a caller from the disk cache.
        context.active_code_library._reload_init.add(publish)
        prototype = convention.get_function_type(types.none, kinds)
        function = cgutils.get_or_insert_function(builder.module, prototype, publish())
        status, result = convention.call_function(builder, function, types.none, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    type_callable(call)(lambda context: typer)
    lower_builtin(call, VarArg(types.Any))(lower)
    return cast(Function, call)


def _publish(module: str, name: str, kinds: tuple[Any, ...]) -> str:
    """Compile or load a kernel, tell the linker its address, and return its symbol."""
    compiled = getattr(importlib.import_module(module), name).__wrapped__
    compiled.compile(kinds)
    result = compiled.overloads[kinds]
    symbol = f"{module}.{name}.{zlib.crc32(repr(kinds).encode())}"
    binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.mangled_name))
    return symbol
