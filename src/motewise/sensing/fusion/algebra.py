"""Linear algebra on many small matrices, where a library's threads and checks cost the most."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import kernel


@kernel(allocates=False, fastmath={"contract"})
def whiten(tables: Floats) -> None:
    """Turn each [S | B] of (batch, k, k + m) into [L' | inverse(L) B], where S = L L'.

    Only the upper triangles are read and written. A pivot that rounding has cancelled is floored.
    """
    for batch in range(len(tables)):
        table = tables[batch]
        for i in range(len(table)):
            row = table[i, i:]
            least = 1e-12 * abs(row[0]) + 1e-300
            for earlier in range(i):
                source = table[earlier, i:]
                factor = source[0]
                for j in range(len(row)):
                    row[j] -= factor * source[j]
            row[0] = max(row[0], least)
            factor = 1 / np.sqrt(row[0])
            for j in range(len(row)):
                row[j] *= factor
