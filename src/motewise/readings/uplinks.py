"""What LoRaWAN devices' frame counters say of the frames that they sent and that were lost."""

import pandas as pd

_LONGEST_GAP = 16_384
"""LoRaWAN 1.0's limit. A counter that leaps further belongs to another session."""
_WRAP = 2**16
_REORDERED = 4
"""A counter that falls back by no more than this is a late frame's, unless it is this small."""


def frames(uplinks: pd.DataFrame) -> pd.DataFrame:
    """One row of `Record.uplinks` for each frame that was heard, with `sent` and `restart`.

    `sent` counts the frame itself and those that were lost just before it. A copy of a frame is
    left out. What a device sent around a restart of its counter is not known, so it is not counted.
    """
    heard = uplinks.dropna(subset="frame_counter").drop_duplicates(["id", "time", "frame_counter"])
    counter = heard["frame_counter"]
    step = counter.groupby(heard["id"]).diff()
    step = step.mask(step.between(-_WRAP, _LONGEST_GAP / 64 - _WRAP), step + _WRAP)
    late = step.between(-_REORDERED, 0) & (counter > _REORDERED)
    restart = ~(step.between(0, _LONGEST_GAP) | late) & step.notna()
    session = [heard["id"], (restart | (counter.groupby(heard["id"]).diff() < -_LONGEST_GAP))]
    session[1] = session[1].groupby(heard["id"]).cumsum()
    # Within a session the order of arrival does not matter.
    rows = heard.assign(restart=restart, session=session[1], step=step)
    rows = rows.drop_duplicates(["id", "session", "frame_counter"]).sort_values("frame_counter")
    sent = rows.groupby(["id", "session"])["frame_counter"].diff()
    sent = sent.fillna(rows["step"].where(~rows["restart"] & (rows["step"] > 0))).fillna(1)
    return rows.assign(sent=sent.astype(int)).drop(columns=["session", "step"]).sort_index()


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
