"""The vector instructions against their NumPy definitions."""

import numpy as np

from motewise._runtime.compiling import kernel
from motewise.alarm.schemes.neural import lanes
from motewise.alarm.schemes.neural.lanes import COPIES, LANES


def use_every_instruction(values, picks, columns, tables):
    left, right = lanes.load(values, 3), lanes.load(values, 200)
    mixed = lanes.multiply_add(left, right, lanes.multiply(lanes.splat(2.0), left))
    lanes.store(values, 400, lanes.where_positive(right, mixed))
    lanes.add_products(values, 600, left, right)
    lanes.gather(columns, values, picks, 6)
    lanes.scatter(columns, tables, picks, 4, 20)
    zero = lanes.splat(0.0)
    return lanes.take_sum(values, 600), lanes.any_nonzero(left), lanes.any_nonzero(zero)


def test_compiled_instructions_match_their_definitions():
    outcomes = []
    for function in (use_every_instruction, kernel(use_every_instruction)):
        rng = np.random.default_rng(0)
        arrays = (
            rng.integers(-9, 9, 700).astype(np.float32),  # whole numbers, so any order is exact
            rng.integers(5, size=16, dtype=np.uint32),
            np.zeros(4 * LANES, np.float32),
            np.zeros(COPIES * 20, np.float32),
        )
        outcomes.append((function(*arrays), arrays))
    np.testing.assert_equal(*outcomes)
    assert outcomes[0][0][1:] == (True, False)
