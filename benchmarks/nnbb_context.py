"""When NNBB's network gains from its context, as the fading lasts for more alarms.

    python benchmarks/nnbb_context.py [RUNS]

Each network is set beside the same one shown zeros, on the same layouts and alarms. It needs no
data.
"""

import sys

import numpy as np

from motewise._runtime.intervals import mean_interval
from motewise.alarm.compare import compare_alarms
from motewise.alarm.schemes.neural.network import evaluate

NETWORKS = {
    "the paper's 2 x 1": {},
    "2 x 15, scaled, rate 0.01": {"hidden": [15, 15], "context": "scaled", "learning_rate": 0.01},
}
SIZES = ((10, 2), (60, 4))
FADING = {"1 alarm": 1, "100": 100, "3,000": 3000, "for ever": 10**9}


def live_share(learner):
    """The share of the last hidden layer's units that fire on any of 100 stored samples."""
    sizes, devices = learner.network.sizes, len(learner.replay.seen)
    network = learner.network._replace(gains=np.ones(devices), logarithmic=False)
    fired = np.zeros((devices, sizes[-2]), bool)
    for device, inputs in enumerate(learner.replay.inputs):
        for context in inputs.astype(float).view(complex).reshape(-1, sizes[0] // 2)[:100]:
            evaluate(network, device, context)
            fired[device] |= network.activations[-sizes[-2] :] > 0
    return fired.mean()


def main(runs=4):
    def train(options, **settings):
        result = compare_alarms(schemes="nnbb", nnbb=options, runs=runs, **settings)
        return result.runs["success"].to_numpy(), live_share(result.trained["nnbb"].state.learner)

    print("Gain in success from the context, and the share of last hidden units left alive.\n")
    print("| N, M | network | success with zeros |", " | ".join(FADING), "|")
    print("|---" * (3 + len(FADING)) + "|")
    for devices, channels in SIZES:
        for name, options in NETWORKS.items():
            size = {"devices": devices, "channels": channels}
            blind, _ = train(options | {"context": "zero"}, **size)
            cells = []
            for alarms in FADING.values():
                success, live = train(options, fading_lasts=alarms, **size)
                gain, _, high = mean_interval(success - blind)
                cells.append(f"{gain:+.3f} ± {high - gain:.3f}, {live:.0%}")
            label = f"| {devices}, {channels} | {name} | {blind.mean():.3f} |"
            print(label, *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
