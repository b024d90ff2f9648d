"""One NNBB update beside PyTorch and JAX, on one core: 64 devices, 5 channels, full buffers.

    python benchmarks/nnbb.py

All three start from the same trained state, and must first agree on one step. It needs no data.
"""

import copy
import os
import time

# Before the peers load: they size their thread pools then.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import numpy as np
from nnbb_peers import JaxNnbb, TorchNnbb, copy_buffers, split_layers

from motewise._runtime.compiling import kernel
from motewise.alarm.schemes.neural.network import is_dead
from motewise.alarm.schemes.nnbb import Nnbb
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import simulate
from motewise.alarm.simulate.world import World

DEVICES, CHANNELS, REPEATS = 64, 5, 4
# Raw contexts would overflow the peers' float32, and a high rate would kill units.
ALIVE = {"context": "scaled", "learning_rate": 1e-4}
CASES = {
    "2 x 1, as a default run behaves": ({}, False),
    "2 x 1, every unit alive": (ALIVE, True),
    "2 x 15, every unit alive": (ALIVE | {"hidden": [15, 15]}, True),
}


def trained(options, alive):
    """A state from a real run that went on until every buffer was full."""
    settings = AlarmSettings.parse(
        {"devices": DEVICES, "channels": CHANNELS, "alarms": 10_000, "nnbb": options}
    )
    world, first = World(settings), 0
    scheme = Nnbb.create(world.setup("nnbb", settings.nnbb))
    replay, network = scheme.learner.replay, scheme.learner.network
    while replay.seen.min() < replay.outcomes.shape[1]:
        simulate(scheme, world, first)
        first += settings.alarms
    if alive:
        revive_units(scheme)
        assert not any(is_dead(network, device) for device in range(DEVICES))
    return scheme


def revive_units(scheme):
    """Raise each hidden bias until the unit fires on three quarters of its device's buffer."""
    network, at = scheme.learner.network, 0
    values = copy_buffers(scheme.learner)[0]
    for weights in split_layers(network.weights, network.sizes)[:-2:2]:
        _, units, inputs = weights.shape
        sums = values @ weights.transpose(0, 2, 1)
        biases = 0.01 - np.quantile(sums, 0.25, axis=1)
        network.weights[:, at + inputs :: inputs + 1][:, :units] = biases
        values, at = np.maximum(sums + biases[:, None], 0), at + units * (inputs + 1)


def samples(scheme, alarms):
    """Inputs and rewards like those in the buffers, each (alarms, devices, ...)."""
    inputs, _, rewards = copy_buffers(scheme.learner)
    return (np.ascontiguousarray(part[:, :alarms].swapaxes(0, 1)) for part in (inputs, rewards))


def check_step(scheme, peers):
    """Hold each peer's change of weights to Motewise's, on the same mini-batches."""
    ours = copy.deepcopy(scheme)
    replay, network = ours.learner.replay, ours.learner.network
    (inputs,), (rewards,) = samples(scheme, 1)
    patterns, picks, stored = np.arange(DEVICES) % 2**CHANNELS, [], []
    for device, context in enumerate(inputs.astype(float).view(complex)):
        row = replay.seen[device] % replay.outcomes.shape[1]
        ours.learn(device, 0, context, patterns[device], bool(rewards[device]))
        picks.append(ours.learner.work.picks[: replay.batch].astype(np.int64))
        stored.append(replay.inputs[device].reshape(-1, 2 * CHANNELS)[row])
    before = flat(split_layers(scheme.learner.network.weights, network.sizes))
    after = flat(split_layers(network.weights, network.sizes))
    for peer in peers:
        theirs = flat(peer.step(np.array(stored), patterns, rewards, np.array(picks)))
        # A step can be a few float32 roundings of its weight, so one rounding is allowed.
        excess = np.maximum(abs(theirs - after) - np.spacing(abs(after)), 0)
        assert np.linalg.norm(excess) < 1e-3 * np.linalg.norm(after - before), type(peer).__name__


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


@kernel(allocates=False)
def play(scheme, contexts, rewards):
    for alarm in range(len(contexts)):
        for device in range(contexts.shape[1]):
            context = contexts[alarm, device]
            pattern = scheme.act(device, 0, context)
            scheme.learn(device, 0, context, pattern, rewards[alarm, device] > 0)


def microseconds(run, inputs, rewards):
    """The best of several timings of one update, after one run to compile."""
    times = []
    for _ in range(1 + REPEATS):
        started = time.process_time()
        run(inputs, rewards)
        times.append(time.process_time() - started)
    return 1e6 * min(times[1:]) / rewards.size


def measure(options, alive):
    scheme = trained(options, alive)
    torch, jaxes = TorchNnbb(scheme), [JaxNnbb(scheme, choice) for choice in (False, True)]
    check_step(scheme, [torch, *jaxes])
    torch_time = microseconds(torch.run, *samples(scheme, 6))
    jax_time = min(microseconds(peer.run, *samples(scheme, 40)) for peer in jaxes)
    inputs, rewards = samples(scheme, 100)
    network = scheme.learner.network
    contexts = unscaled(inputs, network.gains) if network.logarithmic else inputs.astype(float)
    ours = microseconds(lambda *given: play(scheme, *given), contexts.view(complex), rewards)
    dead = sum(is_dead(network, device) for device in range(DEVICES))
    return ours, torch_time, jax_time, dead


def unscaled(inputs, gains):
    """Contexts that give about these scaled inputs."""
    return np.sign(inputs) * (2.0 ** (4 * abs(inputs)) - 1) / gains[:, None]


def main():
    print(
        "| hidden layers x size | Motewise, us | PyTorch, us | JAX, us | against PyTorch "
        "| against JAX | dead networks |\n|---|---|---|---|---|---|---|"
    )
    for name, case in CASES.items():
        ours, torch, jax, dead = measure(*case)
        print(
            f"| {name} | {ours:.2f} | {torch:.0f} | {jax:.1f} | {torch / ours:.0f} times "
            f"| {jax / ours:.1f} times | {dead} of {DEVICES} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
