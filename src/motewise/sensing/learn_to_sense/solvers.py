"""The rivals that solve for a whole field: batch descent, and one ridge solve on fixed polls."""

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.compiling import kernel
from motewise._runtime.threads import checkpoint
from motewise.sensing.learn_to_sense.episodes import CALL_WORK, Learner
from motewise.sensing.learn_to_sense.gateway import shrink

_CHOSEN_A_CENTRE = 4


def polling_order(learner: Learner, penalty: float) -> Ints:
    """The sensors, each the one whose poll would most lower the field's mean variance.

    With P the weights' covariance, which starts as I, and G = Phi'Phi, polling sensor i gains

        Phi_i P G P Phi_i' / (Phi_i P Phi_i' + penalty).

    After a few sensors a basis function the choice hardly matters, and the rest are strewn evenly.
    """
    basis = learner.matrix.astype(float)
    sensors, centres = basis.shape
    gram = basis.T @ basis
    left, right = basis.copy(), basis @ gram  # Phi P, and Phi P G
    chosen: list[int] = []
    for _ in range(min(sensors, _CHOSEN_A_CENTRE * centres)):
        checkpoint()
        variances = np.maximum(np.einsum("ik,ik->i", left, basis), 0) + penalty
        gains = np.einsum("ik,ik->i", left, right) / variances
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        share = (basis @ left[best] / variances[best])[:, None]
        left, right = left - share * left[best], right - share * right[best]
    rest = np.setdiff1d(np.arange(sensors), chosen)
    return np.append(chosen, np.random.default_rng(0).permutation(rest))


def ridge_estimates(
    learner: Learner, order: Ints, polls: int, penalty: float, readings: Floats
) -> tuple[Floats, Ints]:
    """Each field (fields, n) from the first `polls` sensors of `order` that are up, and its polls.

    w = (Phi_O' Phi_O + penalty I)^-1 Phi_O' y_O, over those sensors O.
    """
    is_up = np.isfinite(readings[:, order])
    used = is_up & (is_up.cumsum(axis=1) <= polls)
    basis, estimates = learner.matrix.astype(float), np.empty(readings.shape)
    alike: dict[bytes, list[int]] = {}
    for field, mask in enumerate(used):
        alike.setdefault(mask.tobytes(), []).append(field)
    for fields in alike.values():
        checkpoint()
        polled = order[used[fields[0]]]
        rows, values = basis[polled], readings[np.ix_(fields, polled)]
        level = values.mean(axis=1, keepdims=True) if learner.rule.centred else 0.0
        normal = rows.T @ rows + penalty * np.eye(rows.shape[1])
        estimates[fields] = (basis @ np.linalg.solve(normal, rows.T @ (values - level).T)).T + level
    return estimates, used.sum(axis=1)


@kernel(fastmath={"reassoc", "contract"})
def _iterate(mixing: Floats, drive: Floats, threshold: float, weights: Floats, steps: int) -> None:
    """w <- shrink(mixing w + drive, threshold), `steps` times."""
    moved = np.empty_like(weights)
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
    weights, block = np.zeros(len(hessian)), CALL_WORK // hessian.size
    for done in range(0, rule.steps, block):
        checkpoint()
        _iterate(mixing, drive, step_size * rule.sparsity, weights, min(block, rule.steps - done))
    return np.asarray(learner.matrix @ weights + level)
