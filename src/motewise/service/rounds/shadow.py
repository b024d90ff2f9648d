"""What polling would have done, for a service that only listens.

A second center is shown just the readings that it would have polled, and those of sensors that
would go on reporting. Its refits see no more than that either.
"""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.center.center import FusionCenter
from motewise.service.network import Network
from motewise.service.rounds.refits import moment, tell
from motewise.service.rounds.savings import Traffic


class Shadowed(NamedTuple):
    """The second center after a round, who it heard, and what that took."""

    center: FusionCenter
    seen: Bools
    traffic: Traffic


def shadow_round(
    center: FusionCenter,
    network: Network,
    time: float,
    readings: Floats,
    sound: Bools,
    messages: Ints,
    pollable: Bools,
    budget: int,
    error: Any,
) -> Shadowed:
    """Poll a copy of `center` among one round's `readings`, and score it on the `sound` ones."""
    center, ids = center.copy(), np.array(network.ids, object)
    stamp, heard = moment(center, time), np.isfinite(readings).any(axis=0)
    seen, polls = heard & ~pollable, 0
    if seen.any():
        tell(center, network, time, np.where(seen, readings, np.nan))
    while polls < budget and (
        asked := center.ask(stamp, budget - polls, ids[heard & ~seen], error=error)
    ):
        chosen = np.isin(ids, asked)
        tell(center, network, time, np.where(chosen, readings, np.nan))
        seen, polls = seen | chosen, polls + len(asked)
    means = np.array([center.estimate(stamp, quantity=name)["mean"] for name in network.units])
    errors = np.where(sound & pollable, means - readings, np.nan)
    squares, counts = np.nansum(errors**2, axis=1), np.isfinite(errors).sum(axis=1)
    uplinks = polls + int(messages[~pollable].sum())
    traffic = Traffic(time, polls, uplinks, int(messages.sum()), squares.tolist(), counts.tolist())
    return Shadowed(center, seen, traffic)
