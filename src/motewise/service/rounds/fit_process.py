"""One refit for the parent service, which sends the task and takes the result through pipes."""

import os
import pickle
import sys

from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    from motewise.service.rounds.refits import fit

    with threadpool_limits(1):
        pickle.dump(fit(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
