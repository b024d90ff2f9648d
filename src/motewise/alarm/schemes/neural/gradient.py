"""The gradient of the mini-batch's mean squared error (equation 12).

    L = mean over the mini-batch of (q[pattern](inputs) - reward)^2

Samples go through in blocks of `LANES`, in float32. A column holds one unit's value for each
sample of the block. Every layer's columns end with a constant one, which meets the biases.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.schemes.neural.lanes import (
    COPIES,
    LANES,
    LINE,
    QUAD,
    Indices,
    Singles,
    add_products,
    any_nonzero,
    gather,
    load,
    multiply,
    multiply_add,
    scatter,
    splat,
    store,
    take_sum,
    where_positive,
)
from motewise.alarm.schemes.neural.network import count_parameters


class Workspace(NamedTuple):
    """Working arrays, shared by all devices. Sums and tallies are zero between updates."""

    gradient: Floats  # (parameters,)
    picks: Indices  # the mini-batch's rows, padded to whole blocks
    patterns: Indices  # (LANES,): of one block
    tallies: Indices  # (COPIES, 2 * patterns): of each outcome
    columns: Singles
    hidden_sums: Singles  # a line of partial sums for each hidden parameter
    output_table: Singles  # the output layer, each unit padded to whole quads
    output_sums: Singles  # `COPIES` more such tables


@jitable
def _round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


def new_workspace(sizes: Sequence[int], batch: int) -> Workspace:
    width = _round_up(sizes[-2] + 1, QUAD)
    columns = sum(size + 1 for size in sizes[:-1]) + width + 1
    table = _round_up(sizes[-1] * width, LANES)
    return Workspace(
        np.zeros(count_parameters(sizes)),
        np.zeros(_round_up(batch, LANES), np.uint32),
        np.zeros(LANES, np.uint32),
        np.zeros((COPIES, 2 * sizes[-1]), np.uint32),
        np.zeros(columns * LANES + LINE, np.float32),
        np.zeros((count_parameters(sizes[:-1]) + 1) * LINE, np.float32),
        np.zeros(table, np.float32),
        np.zeros(COPIES * table, np.float32),
    )


@kernel(allocates=False)
def dead_gradient(
    sizes: Ints,
    weights: Singles,
    outcomes: Indices,
    picks: Indices,
    count: int,
    tallies: Indices,
    gradient: Floats,
) -> None:
    """Fill `gradient` when the last hidden layer is zero, so that only the output biases have one.

    For a pattern with bias b it is 2 (b losses + (b - 1) wins) / count.
    """
    for group in range(count // COPIES):
        for copy in range(COPIES):
            tallies[copy, outcomes[picks[np.uint64(group * COPIES + copy)]]] += 1
    for index in range(count - count % COPIES, count):
        tallies[0, outcomes[picks[index]]] += 1
    totals = tallies[0]
    for copy in range(1, COPIES):
        for outcome in range(len(totals)):
            totals[outcome] += tallies[copy, outcome]
            tallies[copy, outcome] = 0
    for index in range(len(gradient)):
        gradient[index] = 0.0
    for pattern in range(sizes[-1]):
        at = len(weights) - 1 - (sizes[-1] - 1 - pattern) * (sizes[-2] + 1)
        value, losses, wins = np.float64(weights[at]), totals[2 * pattern], totals[2 * pattern + 1]
        gradient[at] = (value * losses + (value - 1.0) * wins) * (2.0 / count)
        totals[2 * pattern] = totals[2 * pattern + 1] = 0


@kernel(allocates=False, forceinline=False)
def live_gradient(
    sizes: Ints,
    weights: Singles,
    inputs: Singles,
    outcomes: Indices,
    count: int,
    scale: float,
    work: Workspace,
) -> None:
    """Fill `work.gradient` by backpropagation.

    Inputs, biases and rewards are multiplied by `scale` on the way. A ReLU network is homogeneous
    in them, so a power of two changes nothing but the range that float32 covers.
    """
    columns = work.columns[_first_line(work.columns) :]
    sums = work.hidden_sums[_first_line(work.hidden_sums) :]
    units, patterns = sizes[-2] + 1, sizes[-1]
    width, hidden = _round_up(units, QUAD), len(weights) - patterns * units
    for pattern in range(patterns):
        source, target = weights[hidden + pattern * units :], work.output_table[pattern * width :]
        for unit in range(units):
            target[unit] = source[unit]

    for first in range(0, count, LANES):
        picks = work.picks[first:]
        _load_block(sizes[0], inputs, outcomes, picks, count - first, scale, columns, work.patterns)
        last = _forward(sizes, weights, columns)
        _output_layer(units, columns, last, work.patterns, work.output_table, work.output_sums)
        _backward(sizes, weights, columns, last, hidden, sums)

    _collect(units, patterns, 2.0 / (count * scale * scale), sums, work)
    # Where the columns lie depends on the address, which must leave no trace in a saved state.
    for at in range(0, len(work.columns) - LINE, LANES):
        store(columns, at, splat(0.0))


@jitable
def _first_line(array: Singles) -> int:
    """Where the array's first whole cache line starts."""
    return int(-np.int64(array.ctypes.data) // 4 % LINE)


@jitable
def _load_block(
    width: int,
    inputs: Singles,
    outcomes: Indices,
    picks: Indices,
    left: int,
    scale: float,
    columns: Singles,
    patterns: Indices,
) -> None:
    """Column 0 takes the rewards and the next the inputs. The constant is 0 past `left` samples."""
    for column in range(0, width, QUAD):
        for lane in range(0, len(patterns), LINE):  # not LANES: unrolled, it is slow to compile
            gather(columns[(1 + column) * LANES + lane :], inputs[column:], picks[lane:], width)
    for lane in range(LANES):
        patterns[lane] = outcomes[picks[lane]]
    constant = columns[(1 + width) * LANES :]
    for lane in range(LANES):
        columns[lane] = np.int32(patterns[lane] & 1)
        patterns[lane] >>= 1
        constant[lane] = lane < left
    if scale != 1.0:
        for at in range(0, (width + 2) * LANES, LANES):
            store(columns, at, multiply(load(columns, at), splat(scale)))


@jitable
def _forward(sizes: Ints, weights: Singles, columns: Singles) -> int:
    """Fill the hidden layers' columns, and return where those of the last one start."""
    start, at = LANES, 0
    for layer in range(1, len(sizes) - 1):
        inputs, units = sizes[layer - 1] + 1, sizes[layer]
        outputs = start + inputs * LANES
        for unit in range(units):
            total = splat(0.0)
            for index in range(inputs):
                weight = splat(weights[np.uint64(at + index)])
                total = multiply_add(weight, load(columns, start + index * LANES), total)
            store(columns, outputs + unit * LANES, where_positive(total, total))
            at += inputs
        store(columns, outputs + units * LANES, load(columns, outputs - LANES))
        start = outputs
    return start


@jitable
def _output_layer(
    units: int, columns: Singles, last: int, patterns: Indices, table: Singles, sums: Singles
) -> None:
    """Add to the output layer's sums, and turn the last hidden layer's values into its errors."""
    width, chosen = _round_up(units, QUAD), last + units * LANES
    for column in range(0, width, QUAD):
        for lane in range(0, len(patterns), LINE):
            quads = columns[chosen + column * LANES + lane :]
            gather(quads, table[column:], patterns[lane:], width)
    error = multiply(load(columns, 0), splat(-1.0))
    for at in range(0, units * LANES, LANES):
        error = multiply_add(load(columns, chosen + at), load(columns, last + at), error)
    error = where_positive(load(columns, chosen - LANES), error)
    for at in range(0, units * LANES, LANES):
        value, weight = load(columns, last + at), load(columns, chosen + at)
        store(columns, chosen + at, multiply(error, value))
        store(columns, last + at, where_positive(value, multiply(error, weight)))
    for lane in range(0, len(patterns), LINE):
        for column in range(0, width, QUAD):
            quads = columns[chosen + column * LANES + lane :]
            scatter(quads, sums[column:], patterns[lane:], width, len(table))


@jitable
def _backward(
    sizes: Ints, weights: Singles, columns: Singles, errors: int, at: int, sums: Singles
) -> None:
    """Add to the hidden layers' sums. Their columns end at `errors`, and their weights at `at`."""
    for layer in range(len(sizes) - 2, 0, -1):
        inputs, units = sizes[layer - 1] + 1, sizes[layer]
        start, at = errors - inputs * LANES, at - units * inputs
        for unit in range(units):
            error = load(columns, errors + unit * LANES)
            if any_nonzero(error):
                for index in range(inputs):
                    value = load(columns, start + index * LANES)
                    add_products(sums, (at + unit * inputs + index) * LINE, error, value)
        for index in range(inputs - 1 if layer > 1 else 0):
            total = splat(0.0)
            for unit in range(units):
                weight = splat(weights[np.uint64(at + unit * inputs + index)])
                total = multiply_add(weight, load(columns, errors + unit * LANES), total)
            column = start + index * LANES
            store(columns, column, where_positive(load(columns, column), total))
        errors = start


@jitable
def _collect(units: int, patterns: int, factor: float, sums: Singles, work: Workspace) -> None:
    """Move the sums into the gradient, times `factor`."""
    gradient, table = work.gradient, work.output_table
    width, hidden = _round_up(units, QUAD), len(gradient) - patterns * units
    for index in range(hidden):
        gradient[index] = factor * take_sum(sums, index * LINE)
    for start in range(0, len(table), LANES):
        total = splat(0.0)
        for at in range(start, len(work.output_sums), len(table)):
            total = multiply_add(load(work.output_sums, at), splat(1.0), total)
            store(work.output_sums, at, splat(0.0))
        store(table, start, total)
    for pattern in range(patterns):
        source, target = table[pattern * width :], gradient[hidden + pattern * units :]
        for unit in range(units):
            target[unit] = factor * np.float64(source[unit])
