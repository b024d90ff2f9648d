"""Whether scaled input and a lower learning rate let NNBB's network gain from the context.

    python benchmarks/nnbb_context.py [RUNS [THREADS]]

Each network is set beside one that is shown zeros, at the same learning rate, on the same layouts
and alarms. It needs no data.
"""

import sys

import numpy as np

from motewise._runtime.intervals import mean_interval
from motewise.alarm.compare import compare_alarms
from motewise.alarm.schemes.neural.network import evaluate

CHANNELS = 4
NETWORKS = (("raw", [1, 1]), ("scaled", [1, 1]), ("scaled", [15, 15]))


def live_share(learner):
    """The share of the last hidden layer's units that fire on any of 100 stored samples."""
    sizes, devices = learner.network.sizes, len(learner.replay.seen)
    network = learner.network._replace(gains=np.ones(devices), logarithmic=False)
    fired = np.zeros((devices, sizes[-2]), bool)
    for device, inputs in enumerate(learner.replay.inputs):
        for context in inputs.astype(float).view(complex).reshape(-1, CHANNELS)[:100]:
            evaluate(network, device, context)
            fired[device] |= network.activations[-sizes[-2] :] > 0
    return fired.mean()


def main(runs=6, threads=None):
    def train(devices, **options):
        result = compare_alarms(
            schemes="nnbb",
            devices=devices,
            channels=CHANNELS,
            runs=runs,
            threads=threads,
            nnbb=options,
        )
        return result.runs["success"].to_numpy(), live_share(result.trained["nnbb"].state.learner)

    names = [f"{context} {len(hidden)} x {hidden[0]}: gain, live" for context, hidden in NETWORKS]
    print("| devices | learning rate | success with zeros |", " | ".join(names), "|")
    print("|---" * (3 + len(names)) + "|")
    for devices in (60, 10):
        for rate in (1.0, 0.1, 0.01, 0.001):
            blind, _ = train(devices, learning_rate=rate, context="zero")
            cells = []
            for context, hidden in NETWORKS:
                success, live = train(devices, learning_rate=rate, context=context, hidden=hidden)
                gain, _, high = mean_interval(success - blind)
                cells.append(f"{gain:+.3f} ± {high - gain:.3f}, {live:.0%}")
            print(f"| {devices} | {rate:g} | {blind.mean():.3f} |", *(f"{c} |" for c in cells))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
