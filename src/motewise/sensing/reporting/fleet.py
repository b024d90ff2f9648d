"""The later rounds as devices that report by themselves would have sent them."""

from collections.abc import Iterable

import numpy as np

from motewise._runtime.arrays import Bools
from motewise._runtime.progress import Advance
from motewise._runtime.threads import checkpoint
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.send_on_delta.devices import Devices, Played
from motewise.sensing.fusion.send_on_delta.predictor import REPORT
from motewise.sensing.replay.policies import EstimateLog
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import any_of
from motewise.sensing.replay.tables import Trial
from motewise.sensing.reporting.bands import in_steps
from motewise.sensing.reporting.budget import BudgetKeeper

Fleet = dict[str, Devices]
"""The devices of each quantity."""


def senders(played: Iterable[Played]) -> Bools:
    """(rounds, n): who sent any quantity."""
    return any_of(one.sent for one in played)


def scaled(fleet: Fleet, factor: float, recording: Recording) -> Fleet:
    """With all deadbands multiplied, as nearly as the devices allow."""
    return {name: in_steps(fleet[name].scaled(factor), recording.parts[name]) for name in fleet}


def listen(
    recording: Recording, center: FusionCenter, fleet: Fleet, budget: float | None, advance: Advance
) -> Trial:
    """Tell `center` what the devices send in the later rounds, and which are down.

    The deadbands of `fleet` are not rounded yet. With a `budget` of messages a round, a
    `BudgetKeeper` scales them by downlinks.
    """
    (past, later), parts = recording.times, recording.parts
    ids, watch = recording.sensors["id"].to_numpy(object), EstimateLog(center)
    keeper = BudgetKeeper(budget, len(ids), recording.step) if budget else None
    now = known = scaled(fleet, 1, recording)
    center.set_reporting(now)
    memories = {name: now[name].after(past, parts[name].history) for name in fleet}
    sent = {name: np.zeros(recording.up.shape, bool) for name in fleet}
    downlinks = 0
    for row, time in enumerate(recording.later.index):
        checkpoint()
        for name, devices in now.items():
            readings = parts[name].truth[row]
            played = devices.play(later[row, None], readings[None], memories[name])
            sent[name][row] = news = played.sent[0]
            told = np.isnan(readings) | news & (played.reports is None)
            center.tell(time, dict(zip(ids[told], readings[told], strict=True)), quantity=name)
            if played.reports is not None:
                packed = [REPORT.pack(*one) for one in played.reports[0, news].astype(int).tolist()]
                center.tell_reports(time, dict(zip(ids[news], packed, strict=True)), quantity=name)
        if known is not now:  # only now is the first round with the new deadbands open
            center.set_reporting(known := now)
        watch.note()
        advance(1)
        messages = any_of(one[row] for one in sent.values()).sum()
        if keeper and recording.up[row].any() and keeper.count(messages):
            now = scaled(fleet, keeper.factor, recording)
            downlinks += int(any_of(now[q].deadband != known[q].deadband for q in now).sum())
    runs = {name: watch.run(name, part.truth, sent[name]) for name, part in parts.items()}
    return Trial(runs, retunes=downlinks / len(later))
