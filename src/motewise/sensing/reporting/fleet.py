"""The later rounds as devices that report by themselves would have sent them."""

from typing import Any

import numpy as np

from motewise._runtime.progress import Advance
from motewise._runtime.threads import checkpoint
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.send_on_delta.predictor import REPORT
from motewise.sensing.replay.policies import EstimateLog
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.rig import Fleet, Rig
from motewise.sensing.replay.scores import any_of
from motewise.sensing.replay.tables import Trial
from motewise.sensing.reporting.bands import in_steps
from motewise.sensing.reporting.budget import BudgetKeeper


def scaled(fleet: Fleet, factor: float, recording: Recording) -> Fleet:
    """With all deadbands and intervals multiplied, as nearly as the devices allow."""
    parts, kit = recording.parts, recording.equipment
    fleet = {name: in_steps(fleet[name].scaled(factor), parts[name]) for name in fleet}
    if not kit.is_joint:
        return fleet
    # A device has one heartbeat, which is the shortest that its quantities need.
    beats = np.full(len(kit.owners), np.inf)
    for name, own in fleet.items():
        np.minimum.at(beats, kit.owners[parts[name].has], own.heartbeat[parts[name].has])
    beats = beats[kit.owners]
    return {
        name: own._replace(heartbeat=np.where(np.isinf(beats), own.heartbeat, beats))
        for name, own in fleet.items()
    }


def without(fleet: Fleet, rule: str) -> Fleet:
    """The same devices with no "deadband", or with no "heartbeat"."""
    never = np.full(len(next(iter(fleet.values())).deadband), np.inf)
    change: Any = {rule: never, "stock": None} | ({"predictor": None} if rule == "deadband" else {})
    return {name: own._replace(**change) for name, own in fleet.items()}


def listen(
    recording: Recording, center: FusionCenter, fleet: Fleet, budget: float | None, advance: Advance
) -> Trial:
    """Tell `center` what the devices send in the later rounds, and which are down.

    The deadbands of `fleet` are not rounded yet. With a `budget` of messages a round, a
    `BudgetKeeper` scales them by downlinks.
    """
    parts, cut, count = recording.parts, recording.cut, recording.equipment.devices
    ids, watch = recording.sensors["id"].to_numpy(object), EstimateLog(center)
    keeper = BudgetKeeper(budget / recording.per_round, count, recording.step) if budget else None
    now = known = scaled(fleet, 1, recording)
    center.set_reporting(now)
    rig, lost, downlinks = Rig(recording, now), recording.lost[cut:], 0
    sent, memories = np.zeros((len(parts), *recording.up.shape), bool), rig.start()
    for row, time in enumerate(recording.later.index):
        checkpoint()
        for name, marks, played in zip(parts, sent, rig.play([cut + row], memories), strict=True):
            readings, marks[row] = parts[name].truth[row], played.sent[0]
            news = marks[row] & ~lost[row]
            told = np.isnan(readings) | news & (played.reports is None)
            center.tell(time, dict(zip(ids[told], readings[told], strict=True)), quantity=name)
            if played.reports is not None:
                packed = [REPORT.pack(*one) for one in played.reports[0, news].astype(int).tolist()]
                center.tell_reports(time, dict(zip(ids[news], packed, strict=True)), quantity=name)
        if known is not now:  # only now is the first round with the new deadbands open
            center.set_reporting(known := now)
        watch.note()
        advance(1)
        messages = recording.in_frames(sent[:, row].reshape(1, -1)).sum()
        if keeper and recording.up[row].any() and keeper.count(messages):
            rig = Rig(recording, now := scaled(fleet, keeper.factor, recording))
            changed = any_of(np.not_equal(now[q][:2], known[q][:2]).any(axis=0) for q in now)
            downlinks += int(changed.sum())
    runs = {q: watch.run(q, parts[q].truth, own, lost) for q, own in zip(parts, sent, strict=True)}
    return Trial(runs, retunes=recording.per_round * downlinks / len(lost))
