"""What LoRaWAN devices' frame counters say of the frames that they sent and that were lost."""

import numpy as np
import pandas as pd

_LONGEST_GAP = 16_384
"""LoRaWAN 1.0's limit. A counter that leaps further belongs to another session."""
_WRAP, _NEAR_WRAP = 2**16, 256
"""An old device's counter has 16 bits."""
_REORDERED = 4
"""A counter that falls back by no more than this is a late frame's, unless it is this small."""


def frames(uplinks: pd.DataFrame) -> pd.DataFrame:
    """One row of `Record.uplinks` for each frame that was heard, with `sent` and `restart`.

    `sent` counts the frame itself and those that were lost just before it. A copy of a frame is
    left out. What a device sent around a restart of its counter is not known, so it is not counted.
    A log without counters shows no loss.
    """
    heard = uplinks.drop_duplicates(["id", "time", "frame_counter"])
    ids = heard["id"]
    counter = heard["frame_counter"].fillna(ids.groupby(ids).cumcount())
    wraps = counter.groupby(ids).diff().between(-_WRAP, _NEAR_WRAP - _WRAP)
    unwrapped = counter + _WRAP * wraps.groupby(ids).cumsum()
    step = unwrapped.groupby(ids).diff().fillna(0)
    restart = ~step.between(np.where(counter > _REORDERED, -_REORDERED, 0), _LONGEST_GAP)
    # Within a session the order of arrival does not matter.
    order = unwrapped.sort_values(kind="stable")
    sent = order.groupby([ids, restart.groupby(ids).cumsum()]).diff().fillna(1).astype(int)
    return heard.assign(sent=sent, restart=restart).query("sent > 0")


def frame_counts(uplinks: pd.DataFrame) -> pd.DataFrame:
    """By id, the frames `heard`, `sent` and `lost`, the share lost as `loss`, and `restarts`.

    `thinned` says that the counter goes up by two more often than by one. Random loss never does
    that, so the log itself has probably missed events, and `loss` overstates the radio's.

    >>> log = pd.DataFrame({"id": "a", "time": range(5), "frame_counter": [70, 71, 74, 0, 1]})
    >>> frame_counts(log).loc["a", ["heard", "sent", "lost", "restarts"]].tolist()
    [5, 7, 2, 1]
    """
    rows = frames(uplinks)
    rows["lead"] = (rows["sent"] == 2).astype(int) - (rows["sent"] == 1)
    counts = rows.groupby("id").agg(
        heard=("sent", "size"),
        sent=("sent", "sum"),
        restarts=("restart", "sum"),
        lead=("lead", "sum"),
    )
    lost = counts["sent"] - counts["heard"]
    thinned = counts.pop("lead") > counts["heard"] ** 0.5
    return counts.assign(lost=lost, loss=lost / counts["sent"], thinned=thinned)
