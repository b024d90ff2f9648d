"""Learn to Sense's compiled steps against a NumPy loop that takes the same steps.

    python benchmarks/learn_to_sense.py

Both run the meta-learner on one core: features, network, draw, proximal step and residuals.
Before timing, the NumPy loop is fed the compiled loop's draws and must reach the same weights
and the same rho at every step.
"""

import time

import numpy as np

from motewise._runtime.threads import one_thread
from motewise.sensing.learn_to_sense.episodes import play
from motewise.sensing.learn_to_sense.settings import sized_settings
from motewise.sensing.learn_to_sense.tasks import synthetic_task
from motewise.sensing.learn_to_sense.training import train


def numpy_episode(learner, policy, readings, rng, draws=None):
    """The final weights and each step's rho. `draws` replaces the random draws."""
    basis, rule = learner.matrix, learner.rule
    sensors, centres = basis.shape
    hidden, hidden_bias = policy.hidden[:, :-1], policy.hidden[:, -1]
    rows, (values, norms) = np.empty_like(basis), np.empty((2, sensors), np.float32)
    weights, features = np.zeros(centres, np.float32), np.zeros(4, np.float32)
    residuals, loss, slots, order, rhos = np.zeros(0, np.float32), 0.0, {}, [], []
    for step in range(rule.steps):
        logit = policy.output[:-1] @ np.tanh(hidden @ features + hidden_bias) + policy.output[-1]
        rho = policy.min_rho + (1 - policy.min_rho) / (1 + np.exp(-logit)) if order else 1.0
        rhos.append(rho)
        if draws is not None:
            sensor = draws[step]
        elif rng.random() < rho:
            sensor = int(rng.random() * sensors)
        else:
            totals = (np.abs(residuals) * norms[: len(order)]).cumsum()
            sensor = order[min(totals.searchsorted(rng.random() * totals[-1]), len(order) - 1)]
        replayed = sensor in slots
        if not replayed:
            slot = slots[sensor] = len(order)
            order.append(sensor)
            rows[slot], values[slot] = basis[sensor], readings[sensor]
            norms[slot] = np.sqrt(rows[slot] @ rows[slot])
            residuals = rows[: slot + 1] @ weights - values[: slot + 1]
            loss = residuals @ residuals / len(order)
        slot, step_size = slots[sensor], rule.step_size / (1 + step / rule.step_decay)
        before, loss_before = residuals[slot], loss
        moved = weights - 2 * step_size * before * rows[slot]
        weights = np.sign(moved) * np.maximum(np.abs(moved) - step_size * rule.sparsity, 0)
        residuals = rows[: len(order)] @ weights - values[: len(order)]
        loss = residuals @ residuals / len(order)
        features[:] = (
            replayed,
            np.log1p(before**2 / loss_before),
            np.log1p(residuals[slot] ** 2 / loss),
            min(1.0, loss / loss_before - 1),
        )
    return weights, np.array(rhos)


def best_time(work):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(sensors):
    task = synthetic_task(sized_settings({"devices": sensors, "fields": 100}, quick=True))
    learner, readings, seeds = task.learner, task.test.readings, task.test.seeds(100)
    policy, rng = train(task, first_rho=0.1), np.random.default_rng(0)
    trace = play(learner, policy, readings, seeds)
    weights, rho = numpy_episode(learner, policy, readings[0], rng, trace.drawn[0])
    np.testing.assert_allclose(weights, trace.weights[0, -1], atol=1e-3)
    np.testing.assert_allclose(rho, trace.rho[0], atol=1e-2)
    steps = learner.rule.steps
    ours = best_time(lambda: play(learner, policy, readings, seeds)) / (100 * steps)
    theirs = best_time(lambda: [numpy_episode(learner, policy, y, rng) for y in readings[:10]])
    theirs /= 10 * steps
    polls = trace.polls[:, -1].mean()
    times = f"{ours * 1e6:.2f} | {theirs * 1e6:.1f}"
    return f"| {sensors:,} | {polls:.0f} | {times} | {theirs / ours:.0f} |"


if __name__ == "__main__":
    print("| sensors | polls | Motewise, µs a step | NumPy, µs a step | ratio |")
    print("|---|---|---|---|---|")
    with one_thread():
        for sensors in (50, 500, 5000):
            print(measure(sensors), flush=True)
