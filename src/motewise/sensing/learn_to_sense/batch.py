"""Batch proximal gradient descent, which polls every sensor."""

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.compiling import kernel
from motewise._runtime.threads import checkpoint
from motewise.sensing.learn_to_sense.episodes import Learner
from motewise.sensing.learn_to_sense.gateway import shrink

_CALL_WORK = 10**9


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _iterate(
    mixing: Floats, drive: Floats, threshold: float, weights: Floats, moved: Floats, steps: int
) -> None:
    """w <- shrink(mixing w + drive, threshold), `steps` times."""
    for _ in range(steps):
        for row in range(len(weights)):
            total = drive[row]
            for column in range(len(weights)):
                total += mixing[row, column] * weights[column]
            moved[row] = total
        for row in range(len(weights)):
            weights[row] = shrink(moved[row], threshold)


def batch_estimate(learner: Learner, readings: Floats) -> Floats:
    """The field (n) after T full-gradient steps, each of the best constant size, 1 / |H|."""
    known, rule = np.isfinite(readings), learner.rule
    level = readings[known].mean() if rule.centred else 0.0
    rows = learner.matrix[known].astype(float)
    hessian = 2 * rows.T @ rows / len(rows)
    step_size = 1 / max(np.linalg.eigvalsh(hessian)[-1], 1e-30)
    mixing = np.eye(len(hessian)) - step_size * hessian
    drive = step_size * 2 * rows.T @ (readings[known] - level) / len(rows)
    weights, moved = np.zeros((2, len(hessian)))
    block = _CALL_WORK // hessian.size
    for done in range(0, rule.steps, block):
        checkpoint()
        steps = min(block, rule.steps - done)
        _iterate(mixing, drive, step_size * rule.sparsity, weights, moved, steps)
    return np.asarray(learner.matrix @ weights + level)
