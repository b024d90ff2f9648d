"""The plain rival: poll the same well-chosen sensors each time, and make one ridge solve."""

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.sensing.learn_to_sense.episodes import Learner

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
) -> tuple[Floats, Floats]:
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
    return estimates, used.sum(axis=1).astype(float)
