"""From a plan's table to the masks that the engine and the firmware use."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Ints


def plan_patterns(plan: pd.DataFrame, ids: Sequence[str]) -> Ints:
    """The masks (ids, slots) of a frame from `read_plan`, all of whose ids are among `ids`."""
    sent = plan.dropna(subset="slot")
    slot, channel = sent[["slot", "channel"]].to_numpy(np.int64).T - 1
    patterns = np.zeros((len(ids), slot.max(initial=0) + 1), np.int64)
    device = pd.Index(ids).get_indexer(pd.Index(sent["id"]))
    np.bitwise_or.at(patterns, (device, slot), 1 << channel)
    return patterns
