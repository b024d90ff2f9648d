"""An access plan's findings in plain sentences."""

import numpy as np
import pandas as pd

from motewise._runtime.errors import listed
from motewise._runtime.limits import MAX_CHANNELS, MAX_SLOTS
from motewise.alarm.plan.result import AlarmPlan, LogEvidence
from motewise.report.formatting import counted, number, percent

_MOST_LISTED = 200


def plan_findings(plan: AlarmPlan) -> list[str]:
    """What an engineer must know, the total lost first."""
    first, *rest = _log_findings(plan, plan.log) if plan.log else _layout_findings(plan)
    aloha = (
        f"ALOHA, at its best send probability of {number(plan.aloha_probability, 2)}, would miss "
        f"{_share(plan.aloha_miss)} of {'the same incidents' if plan.log else 'detected alarms'}."
    )
    return [first, *_target(plan), aloha, _silence(plan), *rest]


def robustness_table(plan: AlarmPlan) -> pd.DataFrame:
    """`AlarmPlan.robustness` in percentages."""
    cases = plan.robustness
    table = pd.DataFrame({"case": cases["case"]})
    table["lost in all"] = cases["lost"].map(_share)
    table["undetected"] = cases["undetected"].map(_share)
    table["missed if detected"] = cases["miss"].map(_share)
    if (cases["high"] > cases["low"]).any():
        bounds = zip(cases["low"], cases["high"], strict=True)
        table["95% interval"] = [_interval(*pair) or "-" for pair in bounds]
    table["ALOHA misses"] = cases["aloha_miss"].map(_share)
    return table


def _share(share: float) -> str:
    return "under 0.00001%" if 0 < share < 1e-7 else percent(share)


def _interval(low: float, high: float) -> str:
    digits = 2 if percent(low) != percent(high) else 4
    return f"{percent(low, digits)} to {percent(high, digits)}" if high > low else ""


def _radio(plan: AlarmPlan) -> str:
    loss = plan.settings.packet_loss
    lossy = f", and {percent(loss)} of packets lost" if loss else ""
    return f"{counted(plan.channels, 'channel')} and {counted(plan.slots, 'slot')}{lossy}"


def _miss(plan: AlarmPlan, of: str) -> str:
    interval = _interval(plan.score.low, plan.score.high)
    return f"{_share(plan.miss)} of {of}" + (f" (95% interval {interval})" if interval else "")


def _layout_findings(plan: AlarmPlan) -> list[str]:
    score = plan.score
    findings = [
        f"With {_radio(plan)}, {_share(score.lost)} of all alarms are lost: "
        f"{_share(score.undetected)} wake no device, and the plan misses {_miss(plan, 'the rest')}."
    ]
    if score.undetected > max(0.001, 2 * (score.lost - score.undetected)):
        findings.append(
            "Most lost alarms wake no device, which no plan can mend: add devices where the map "
            "shows gaps, or check the reach."
        )
    return findings


def _log_findings(plan: AlarmPlan, log: LogEvidence) -> list[str]:
    later = f"the {counted(log.later, 'later incident')}"
    findings = [
        f"With {_radio(plan)}, a plan from the log's first {counted(log.earlier, 'incident')} "
        f"loses {_miss(plan, later)}, which it never saw."
    ]
    rates = log.tags.dropna(subset="later_delivered")
    stopping, persisting = (
        percent(float(np.average(rates[column], weights=rates["later_incidents"])))
        for column in ("later_delivered_before_ack", "later_delivered")
    )
    findings.append(
        "Success means one message an incident, though its tags may be different alarms. "
        f"A tag's own message got through in {stopping} of its later incidents"
        + (f", or {persisting} if all slots are sent even after an ACK." if plan.slots > 1 else ".")
    )
    source = "then made in the same way from the whole log" if plan.settings.refit else "that one"
    unseen = f", {log.unseen_tags:,} of them new in the later incidents" if log.unseen_tags else ""
    findings.append(
        f"The plan given is {source}, and covers {counted(len(plan.ids), 'tag')}{unseen}. "
        "A log cannot show alarms that no device detected."
    )
    return findings


def _target(plan: AlarmPlan) -> list[str]:
    target = plan.settings.target
    if target is None:
        return []
    wanted = f"The target of {100 * target:.12g}% delivered"
    if plan.target_met:
        met = f"{wanted} is met with {counted(plan.channels, 'channel')}, the fewest found"
        unsure = plan.score.high > 1 - target
        return [met + (", but the log is too short to confirm it." if unsure else ".")]
    if plan.log:
        return [
            f"{wanted} is not met: {counted(plan.channels, 'channel')}, chosen on the earlier "
            f"incidents, delivered {percent(1 - plan.miss)} of the later ones. Try more channels "
            "or slots."
        ]
    reachable = 1 - plan.score.high
    advice = " More slots may help." if plan.slots < MAX_SLOTS else ""
    return [
        f"{wanted} is not reached with up to {MAX_CHANNELS} channels. The most that this plan "
        f"can be shown to deliver is {percent(reachable)}.{advice}"
    ]


def _silence(plan: AlarmPlan) -> str:
    device, alarms = ("tag", "the log's incidents") if plan.log else ("device", "detected alarms")
    if silenced := plan.silenced:
        return (
            f"The plan silences {len(silenced):,} of {counted(len(plan.ids), device)}, and "
            f"{_share(plan.only_silenced)} of {alarms} are detected only by them (with two slots "
            f"none is silenced): {listed(silenced, _MOST_LISTED)}."
        )
    caveat = (
        "arrives unless its packets are lost" if plan.settings.packet_loss else "always arrives"
    )
    return f"Every {device} sends at least once, so an alarm that only one detects {caveat}."
