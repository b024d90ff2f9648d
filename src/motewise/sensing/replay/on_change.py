"""The later rounds as devices that report by themselves would have sent them."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools
from motewise._runtime.progress import Advance
from motewise._runtime.threads import checkpoint
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.silence.devices import Devices, Played
from motewise.sensing.fusion.silence.predictor import REPORT
from motewise.sensing.replay.policies import Watch
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import any_of
from motewise.sensing.replay.tables import Trial
from motewise.sensing.reporting.bands import in_steps
from motewise.sensing.reporting.timetable import round_numbers

Fleet = dict[str, Devices]
"""The devices of each quantity."""

_REVIEWS, _SHORTEST_REVIEW = 16, 24
"""How often the messages are held against the budget, and the fewest rounds in between."""

AIM = 0.86
"""The share of the budget that deadbands are made for, since later rounds may be busier."""

_OVER, _UNDER, _AFTER_OVER, _AFTER_UNDER = 1.15, 0.45, 1.1, 0.65
"""If the messages head past the first two shares of the budget, they are steered to the others."""

_LARGEST_CHANGE, _LEAST_GAIN = 2.0, 0.05
_ELASTICITY = 0.9
"""Messages fall as this power of the deadband."""

_DAY = 86_400


class Stretch(NamedTuple):
    """Rounds in which the deadbands stay the same."""

    rows: range
    fleet: Fleet
    played: dict[str, Played]


def senders(played: dict[str, Played]) -> Bools:
    """(rounds, n): who sent any quantity."""
    return any_of(one.sent for one in played.values())


def listen(
    recording: Recording, center: FusionCenter, fleet: Fleet, budget: float | None, advance: Advance
) -> Trial:
    """Tell `center` what the devices send in the later rounds, and which are down.

    With a `budget` of messages a round, all deadbands are scaled by a downlink to each sensor
    whenever the messages so far show that it will be missed.
    """
    ids, watch = recording.sensors["id"].to_numpy(object), Watch(center)
    stretches, downlinks = _run_devices(recording, fleet, budget)
    for rows, devices, played in stretches:
        for index, row in enumerate(rows):
            checkpoint()
            time = recording.later.index[row]
            for name, (sent, _, _, reports, _) in played.items():
                readings, sent = recording.parts[name].truth[row], sent[index]
                told = np.isnan(readings) | sent & (reports is None)
                center.tell(time, dict(zip(ids[told], readings[told], strict=True)), quantity=name)
                if reports is not None:
                    packed = [
                        REPORT.pack(*one) for one in reports[index, sent].astype(int).tolist()
                    ]
                    center.tell_reports(
                        time, dict(zip(ids[sent], packed, strict=True)), quantity=name
                    )
            if not index:
                center.set_reporting(devices)
            watch.note()
            advance(1)
    runs = {
        name: watch.run(name, part.truth, np.vstack([one.played[name].sent for one in stretches]))
        for name, part in recording.parts.items()
    }
    return Trial(runs, retunes=downlinks / len(recording.later))


def _run_devices(
    recording: Recording, fleet: Fleet, budget: float | None
) -> tuple[list[Stretch], int]:
    """The stretches between reviews of the budget, and the downlinks that those took."""
    (past, later), parts, (total, count) = recording.times, recording.parts, recording.up.shape
    day = max(round(_DAY / round_numbers(past)[1]), 1)
    period = max(total // _REVIEWS, _SHORTEST_REVIEW) if budget else total
    memories = {name: fleet[name].after(past, parts[name].history) for name in fleet}
    stretches, now, factor, spent, downlinks, activity = [], fleet, 1.0, 0, 0, 0.0
    for start in range(0, total, period):
        # Less than a day does not show how busy the sensors are.
        if budget and start >= day:
            # The rate with the first deadbands, which were made for `AIM` of the budget.
            doubt = max(day, _SHORTEST_REVIEW)
            rate = (activity + doubt * AIM * budget) / (start + doubt) / factor**_ELASTICITY
            change = _change(spent + downlinks, rate * (total - start), budget * total, count)
            if change != 1:
                before, factor = now, factor * change
                now = {name: in_steps(fleet[name].scaled(factor), parts[name]) for name in fleet}
                downlinks += any_of(now[q].deadband != before[q].deadband for q in fleet).sum()
        rows = slice(start, start + period)
        played = {q: now[q].play(later[rows], parts[q].truth[rows], memories[q]) for q in fleet}
        sent = int(senders(played).sum())
        activity, spent = activity + sent * factor**_ELASTICITY, spent + sent
        stretches.append(Stretch(range(total)[rows], now, played))
    return stretches, int(downlinks)


def _change(spent: float, coming: float, allowed: float, downlinks: int) -> float:
    """The factor for all deadbands, given the messages so far and those expected to come.

    A steady deadband gives the least error, so it is 1 unless the budget is plainly missed.
    """
    heading = (spent + coming) / allowed
    if _UNDER <= heading <= _OVER:
        return 1.0
    left = (_AFTER_OVER if heading > _OVER else _AFTER_UNDER) * allowed - spent - downlinks
    ratio = float(np.clip(coming / max(left, 1), 1 / _LARGEST_CHANGE, _LARGEST_CHANGE))
    is_worthwhile = abs(coming / ratio - coming) > max(2 * downlinks, _LEAST_GAIN * allowed)
    return float(ratio ** (1 / _ELASTICITY)) if is_worthwhile else 1.0
