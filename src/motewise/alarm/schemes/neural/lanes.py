"""Vector instructions for kernels: `Lanes` is one float32 for each of 128 samples.

Each function's NumPy body says what it means; in a kernel, the emitter above it stands in. The
emitters use only LLVM's portable vectors, which it splits over AVX-512, AVX2 or NEON registers.
Arrays are one-dimensional and contiguous, and no index is checked. With plain loops instead,
`alarm compare` takes over twice as long on networks whose units stay alive.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from motewise._runtime.compiling import Function

Singles = NDArray[np.float32]
Indices = NDArray[np.uint32]
Lanes = Singles

LANES = 128
"""Eight AVX-512 registers: enough independent sums to hide the latency of a multiply-add."""
LINE = 16
"""Floats in a cache line."""
QUAD = 4
COPIES = 8
"""`scatter` spreads its sums over this many tables, so that neighbours seldom wait."""

_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lowered(result: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compile calls to a function as `emit(builder, *arguments)`, with arrays as pointers."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Integer | types.Float):
                wanted = types.int64 if isinstance(kind, types.Integer) else types.float32
                return context.cast(builder, value, kind, wanted)
            return value

        value = emit(builder, *map(plain, signature.args, arguments))
        return context.get_dummy_value() if result is types.none else value

    def register(function: Function) -> Function:
        def typer(*arguments: Any) -> Any:
            return result

        typer.__wrapped__ = function  # type: ignore[attr-defined]
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


def _pointer(builder: Any, data: Any, at: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [at]), ir.VectorType(_FLOAT, count).as_pointer())


def _load(builder: Any, data: Any, at: Any, count: int = LANES) -> Any:
    return builder.load(_pointer(builder, data, at, count), align=4)


def _store(builder: Any, data: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _pointer(builder, data, at, vector.type.count), align=4)


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(order)), list(order))
    return builder.shuffle_vector(first, second, mask)


def _split(builder: Any, vector: Any, count: int) -> list[Any]:
    starts = range(0, vector.type.count, count)
    return [_shuffle(builder, vector, vector, range(at, at + count)) for at in starts]


def _join(builder: Any, first: Any, second: Any) -> Any:
    return _shuffle(builder, first, second, range(2 * first.type.count))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def _multiply_add(builder: Any, *vectors: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{vectors[0].type.count}f32", vectors[0].type, *vectors)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _where_positive(builder: Any, gate: Any, vector: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", gate, _VECTOR(None)), vector, _VECTOR(None))


def _any_nonzero(builder: Any, vector: Any) -> Any:
    flags = builder.fcmp_unordered("!=", vector, _VECTOR(None))
    return _call(builder, f"llvm.vector.reduce.or.v{LANES}i1", ir.IntType(1), flags)


def _add_products(builder: Any, data: Any, at: Any, left: Any, right: Any) -> None:
    total = _load(builder, data, at, LINE)
    for pair in zip(_split(builder, left, LINE), _split(builder, right, LINE), strict=True):
        total = _multiply_add(builder, *pair, total)
    _store(builder, data, at, total)


def _take_sum(builder: Any, data: Any, at: Any) -> Any:
    total = _load(builder, data, at, LINE)
    _store(builder, data, at, total.type(None))
    while total.type.count > 1:
        total = builder.fadd(*_split(builder, total, total.type.count // 2))
    return builder.extract_element(total, _INT(0))


def _transpose_quads(builder: Any, lines: list[Any]) -> list[Any]:
    """Transpose each 4 x 4 square of four lines. No value leaves its 128-bit part."""
    low = [start + at for start in range(0, LINE, QUAD) for at in (0, LINE, 1, LINE + 1)]
    orders = low, [at + 2 for at in low]
    for _ in range(2):
        lines = [
            _shuffle(builder, lines[at], lines[at + 2], order) for at in (0, 1) for order in orders
        ]
    return lines


def _quad_starts(builder: Any, picks: Any, width: Any) -> list[Any]:
    rows = [builder.load(builder.gep(picks, [_LONG(lane)])) for lane in range(LINE)]
    return [builder.mul(builder.zext(row, _LONG), width) for row in rows]


def _gather(builder: Any, columns: Any, table: Any, picks: Any, width: Any) -> None:
    quads = [_load(builder, table, at, QUAD) for at in _quad_starts(builder, picks, width)]
    halves = [_join(builder, quads[at], quads[at + 4]) for at in (0, 1, 2, 3, 8, 9, 10, 11)]
    lines = [_join(builder, halves[at], halves[at + 4]) for at in range(QUAD)]
    for column, line in enumerate(_transpose_quads(builder, lines)):
        _store(builder, columns, _LONG(column * LANES), line)


def _scatter(builder: Any, columns: Any, tables: Any, picks: Any, width: Any, size: Any) -> None:
    lines = [_load(builder, columns, _LONG(column * LANES), LINE) for column in range(QUAD)]
    quads = [_split(builder, line, QUAD) for line in _transpose_quads(builder, lines)]
    for lane, start in enumerate(_quad_starts(builder, picks, width)):
        at = builder.add(start, builder.mul(size, _LONG(lane % COPIES)))
        total = builder.fadd(_load(builder, tables, at, QUAD), quads[lane % QUAD][lane // QUAD])
        _store(builder, tables, at, total)


@_lowered(_LANES, _load)
def load(array: Singles, at: int) -> Lanes:
    return array[at : at + LANES].copy()


@_lowered(types.none, _store)
def store(array: Singles, at: int, lanes: Lanes) -> None:
    array[at : at + LANES] = lanes


@_lowered(_LANES, _splat)
def splat(value: float) -> Lanes:
    return np.full(LANES, value, np.float32)


@_lowered(_LANES, ir.IRBuilder.fmul)
def multiply(left: Lanes, right: Lanes) -> Lanes:
    return left * right


@_lowered(_LANES, _multiply_add)
def multiply_add(left: Lanes, right: Lanes, total: Lanes) -> Lanes:
    return left * right + total


@_lowered(_LANES, _where_positive)
def where_positive(gate: Lanes, lanes: Lanes) -> Lanes:
    return np.where(gate > 0, lanes, np.float32(0))


@_lowered(types.boolean, _any_nonzero)
def any_nonzero(lanes: Lanes) -> bool:
    return bool(lanes.any())


@_lowered(types.none, _add_products)
def add_products(sums: Singles, at: int, left: Lanes, right: Lanes) -> None:
    """Add a dot product to a line of partial sums."""
    sums[at : at + LINE] += (left * right).reshape(-1, LINE).sum(axis=0)


@_lowered(types.float32, _take_sum)
def take_sum(sums: Singles, at: int) -> float:
    """The total of a line of partial sums, which is left zero."""
    total = float(sums[at : at + LINE].sum())
    sums[at : at + LINE] = 0
    return total


@_lowered(types.none, _gather)
def gather(columns: Singles, table: Singles, picks: Indices, width: int) -> None:
    """Turn the first 4 values of 16 picked rows into 4 columns, `LANES` apart."""
    for lane, row in enumerate(picks[:LINE]):
        columns[lane::LANES][:QUAD] = table[row * width :][:QUAD]


@_lowered(types.none, _scatter)
def scatter(columns: Singles, tables: Singles, picks: Indices, width: int, size: int) -> None:
    """The reverse of `gather`, adding into `COPIES` tables of `size` values in turn."""
    for lane, row in enumerate(picks[:LINE]):
        tables[lane % COPIES * size + row * width :][:QUAD] += columns[lane::LANES][:QUAD]
