"""One NNBB update beside PyTorch and JAX, on one core: 64 devices, 5 channels, full buffers.

    python benchmarks/nnbb.py

All three start from the same trained state, with every unit alive, and must first agree on one
step. Each peer is batched over the devices and compiled, in two forms, and the faster counts. It
needs no data, but PyTorch's compiler needs a C++ one.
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
from motewise.alarm.schemes.nnbb import Nnbb
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import simulate
from motewise.alarm.simulate.world import World

DEVICES, CHANNELS, REPEATS = 64, 5, 8
# Raw contexts would overflow the peers' float32, and a high rate would kill units.
ALIVE = {"context": "scaled", "learning_rate": 1e-4}
CASES = {"2 x 1": [1, 1], "2 x 15": [15, 15]}


def trained(hidden):
    """A state from a real run that went on until every buffer was full."""
    options = ALIVE | {"hidden": hidden}
    settings = AlarmSettings.parse(
        {"devices": DEVICES, "channels": CHANNELS, "alarms": 10_000, "nnbb": options}
    )
    world, first = World(settings), 0
    scheme = Nnbb.create(world.setup("nnbb", settings.nnbb))
    replay = scheme.learner.replay
    while replay.seen.min() < replay.outcomes.shape[1]:
        simulate(scheme, world, first)
        first += settings.alarms
    revive_units(scheme)
    return scheme


def live_share(scheme):
    """The share of hidden units that fire on some sample in their device's buffer."""
    network, values, fired = scheme.learner.network, copy_buffers(scheme.learner)[0], []
    layers = split_layers(network.weights, network.sizes)
    for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        values = np.maximum(values @ weights.transpose(0, 2, 1) + biases[:, None], 0)
        fired.append(values.any(axis=1))
    return np.hstack(fired).mean()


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


def measure(hidden):
    scheme = trained(hidden)
    theirs = []
    for kind in (TorchNnbb, JaxNnbb):
        peers = [kind(scheme, all_outputs) for all_outputs in (False, True)]
        check_step(scheme, peers)
        theirs.append(min(microseconds(peer.run, *samples(scheme, 20)) for peer in peers))
    inputs, rewards = samples(scheme, 40)
    contexts = unscaled(inputs, scheme.learner.network.gains).view(complex)
    ours = microseconds(lambda *given: play(scheme, *given), contexts, rewards)
    return ours, *theirs, live_share(scheme)


def unscaled(inputs, gains):
    """Contexts that give about these scaled inputs."""
    return np.sign(inputs) * (2.0 ** (4 * abs(inputs)) - 1) / gains[:, None]


def main():
    print(
        "| hidden layers x size | Motewise, us | PyTorch, us | JAX, us | against the faster "
        "| units alive at the end |\n|---|---|---|---|---|---|"
    )
    for name, hidden in CASES.items():
        ours, torch, jax, alive = measure(hidden)
        print(
            f"| {name} | {ours:.1f} | {torch:.1f} | {jax:.1f} "
            f"| {min(torch, jax) / ours:.1f} times | {alive:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
