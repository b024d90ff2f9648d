"""An access plan's findings in plain sentences."""

import pandas as pd

from motewise._runtime.errors import listed
from motewise._runtime.formatting import counted, joined, number, percent
from motewise._runtime.limits import MAX_SLOTS
from motewise.alarm.plan.result import AlarmPlan, LogEvidence
from motewise.network.coverage import Coverage
from motewise.network.model import Network
from motewise.network.settings import SLOT_MS

_MOST_LISTED, _WORST_NAMED = 20, 3
_NOTABLE_SHARE = 0.001
_SLIM_LEAD = 0.85  # of ALOHA's misses; on measured links, such plans from positions can trail it
_AXES = {"x": "x (m)", "y": "y (m)", "lon": "longitude (°)", "lat": "latitude (°)"}
_SCATTERED = 2  # devices a gateway, or fewer, are too far apart for this radio


def plan_findings(plan: AlarmPlan) -> list[str]:
    """What an engineer must know, the total lost first."""
    first, *rest = _log_findings(plan, plan.log) if plan.log else _layout_findings(plan)
    urgent = [first, _target(plan), _undetected(plan), assumed_gateways(plan.network)]
    urgent += [coverage_finding(plan.coverage), _worst_tags(plan.log) if plan.log else ""]
    return [*filter(None, [*urgent, _aloha(plan), _own(plan), _silence(plan), *rest, _kept(plan)])]


def plan_warnings(plan: AlarmPlan) -> list[str]:
    """The findings that a program which reads only the figures must not pass over."""
    target = _target(plan) if plan.target_met is False else ""
    rival = "" if plan.recommended else _aloha(plan)
    return [*filter(None, [target, coverage_finding(plan.coverage), rival])]


def assumed_gateways(network: Network) -> str:
    """Says so if the gateways are a guess; otherwise empty."""
    if not (network.gateways_guessed and network.radio.phy.has_range):
        return ""
    where = "in the middle of " + ("each floor" if len(network.floors) > 1 else "the site")
    where = where if network.links is None else f"at {listed(network.gateways.ids)}"
    return (
        f"No gateways were given, so one is assumed to stand {where}. Who is in range, and every "
        "figure here, rests on that guess. Give the real ones (--gateways)."
    )


def ranked_tags(log: LogEvidence) -> pd.DataFrame:
    """`LogEvidence.tags`, those served worst in the later incidents first."""
    order = ["later_delivered", "later_most_slots", "delivered"]
    return log.tags.sort_values(order, ascending=[True, False, True], kind="stable")


def _worst_tags(log: LogEvidence) -> str:
    worst = [
        f"{tag.tag!r} ({percent(tag.later_delivered)} of its messages arrive)"
        if tag.later_delivered < 1
        else f"{tag.tag!r} (waits up to {counted(int(tag.later_most_slots), 'slot')})"
        for tag in ranked_tags(log).dropna(subset="later_delivered")[:_WORST_NAMED].itertuples()
    ]
    return f"The tags served worst in the later incidents are {joined(worst)}."


def coverage_finding(coverage: Coverage, short_range: bool = True) -> str:
    """The devices out of range, and where a gateway would help most; empty if all are in range."""
    lost, places = coverage.out_of_range, coverage.next_gateways
    if not lost:
        return ""
    named = (
        f"No gateway hears {len(lost):,} of {counted(len(coverage.devices), 'device')}: "
        f"{listed(lost, _MOST_LISTED)}."
    )
    if places.empty:
        return f"{named} A gateway beside another device would not hear them either."
    best = places.iloc[0]
    if short_range and len(places) > _SCATTERED and best["gained"] <= _SCATTERED:
        return (
            f"{named} They stand too far apart for 802.15.4, as a further gateway would reach "
            f"{best['gained']} at most. Use a long-range radio, such as LoRaWAN or cellular."
        )
    floor = f" on floor {best['floor']}" if "floor" in best else ""
    more = f", and {counted(len(places), 'gateway')} would reach {places['gained'].sum():,}"
    return (
        f"{named} A gateway beside {best['beside']!r}{floor} would reach {best['gained']:,} of "
        f"them{more if len(places) > 1 else ''}."
    )


def gateways_table(coverage: Coverage) -> pd.DataFrame:
    """`Coverage.next_gateways` with units."""
    table = with_places(coverage.next_gateways[:_MOST_LISTED])
    return table.rename(columns={"gained": "devices gained"})


def with_places(table: pd.DataFrame) -> pd.DataFrame:
    """A table with its degrees, or else its metres, as text under names that give their units."""
    table = table.drop(columns=["x", "y"] * ("lon" in table))
    for axis in table.columns.intersection(list(_AXES)):
        table[axis] = table[axis].map(f"{{:.{1 if axis in 'xy' else 5}f}}".format, "ignore")
    return table.rename(columns=_AXES)


def robustness_table(plan: AlarmPlan) -> pd.DataFrame:
    """`AlarmPlan.robustness` in percentages."""
    shares = plan.robustness.set_index("case")[["lost", "undetected", "miss", "aloha_miss"]]
    names = ["lost in all", "undetected", "missed if detected", "ALOHA misses"]
    return shares.map(_share).set_axis(names, axis=1).reset_index()


def _share(share: float) -> str:
    return "under 0.00001%" if 0 < share < 1e-7 else percent(share)


def wait(slots: float) -> str:
    """Slots as time."""
    return "-" if pd.isna(slots) else f"{slots * SLOT_MS:,.0f} ms"


def _interval(plan: AlarmPlan) -> str:
    low, high = plan.score.low, plan.score.high
    digits = 2 if percent(low) != percent(high) else 4
    return f"{percent(low, digits)} to {percent(high, digits)}" if high > low else ""


def _radio(plan: AlarmPlan) -> str:
    network, loss = plan.network, plan.settings.packet_loss
    receivers = min(network.radio.receivers or plan.channels, plan.channels)
    assumed = "assumed " * bool(assumed_gateways(network))
    gateways = counted(len(network.gateways.ids), f"{assumed}gateway")
    each = " each" if len(network.gateways.ids) > 1 else ""
    lossy = f" and {percent(loss)} of packets lost" if loss else ""
    return (
        f"{counted(plan.channels, 'channel')} ({gateways} with {counted(receivers, 'receiver')}"
        f"{each}){lossy}"
    )


def _miss(plan: AlarmPlan, of: str) -> str:
    interval = "" if plan.network.is_uncertain else _interval(plan)
    return f"{_share(plan.miss)} of {of}" + (f" (95% interval {interval})" if interval else "")


def _layout_findings(plan: AlarmPlan) -> list[str]:
    score, network = plan.score, plan.network
    findings = [
        f"With {_radio(plan)}, {_share(score.lost)} of all alarms are lost or later than "
        f"{counted(plan.slots, 'slot')}: {_share(score.undetected)} wake no device, and the plan "
        f"misses {_miss(plan, 'the rest')}."
    ]
    if plan.coverage.is_poor:
        return findings
    if network.is_uncertain and (interval := _interval(plan)):
        findings.append(
            "The links are modelled from positions. From open space to a building that "
            f"weakens signals badly, the plan misses {interval} of detected alarms. Measured links "
            "would narrow that."
        )
    if network.radio.phy.has_range and len(plan.channel_numbers) == 1:
        findings.append(
            f"Every try is on channel {plan.channel_numbers[0]}, so interference there stops them "
            "all. Use more receivers, or let the one hop with radio.hopping."
        )
    if not network.radio.phy.has_range:
        findings.append("The collision radio takes every device to be in range.")
    return findings


def _undetected(plan: AlarmPlan) -> str:
    undetected = plan.score.undetected
    if undetected <= max(_NOTABLE_SHARE, 2 * (plan.score.lost - undetected)):
        return ""
    return (
        "Most lost alarms wake no device, which no plan can mend: add devices where the map shows "
        "gaps, or check the reach."
    )


def _log_findings(plan: AlarmPlan, log: LogEvidence) -> list[str]:
    later = f"the {counted(log.later, 'later incident')}"
    source = "then made in the same way from the whole log" if plan.settings.refit else "that one"
    unseen = f", {log.unseen_tags:,} of them new in the later incidents" if log.unseen_tags else ""
    return [
        f"With {_radio(plan)}, a plan from the log's first {counted(log.earlier, 'incident')} "
        f"misses {_miss(plan, later)}, which it never saw. Success there means one message an "
        f"incident within {counted(plan.slots, 'slot')}.",
        f"The plan given is {source}, and covers {counted(len(plan.ids), 'tag')}{unseen}. "
        "A log cannot show alarms that no device detected.",
    ]


def _aloha(plan: AlarmPlan) -> str:
    rival = (
        f"Sending at random (ALOHA) on the same hardware would miss {_share(plan.aloha_miss)} of "
        f"{'the same incidents' if plan.log else 'detected alarms'}, at its best send probability "
        f"of {number(plan.aloha_probability, 2)}."
    )
    if plan.recommended:
        slim = plan.network.is_uncertain and plan.miss > _SLIM_LEAD * plan.aloha_miss
        return rival + slim * " On the real links, either could be the better."
    if plan.aloha_wins:
        return f"{rival} That beats the plan, so the plan is not recommended."
    if not plan.coverage.is_poor:
        return "The plan misses every alarm in this air, so it is not recommended."
    return "Range, not collisions, loses most alarms here, so the plan is not recommended as it is."


def _own(plan: AlarmPlan) -> str:
    own, noun = plan.score.own, "tag" if plan.log else "device"
    assert own
    if plan.settings.ack == "shared":
        return (
            f"With a shared ACK, all stop at the first message, so only {percent(own.delivered)} "
            f"of the woken {noun}s' own messages arrive."
        )
    if not own.delivered:
        return "No message arrives."
    return (
        f"Each {noun} goes on until it has its own acknowledgement (ACK). Then "
        f"{percent(own.delivered)} of the woken {noun}s' messages arrive, and 99% of those take at "
        f"most {counted(int(own.p99_slots), 'slot')} ({wait(own.p99_slots)}). If every {noun} "
        f"wakes, the plan gives each a turn within {counted(plan.timetable.tries.length, 'slot')}."
    )


def _target(plan: AlarmPlan) -> str:
    target = plan.settings.target
    if target is None:
        return ""
    wanted, channels = (
        f"The target of {100 * target:.12g}% delivered",
        counted(plan.channels, "channel"),
    )
    if plan.target_met and plan.score.lost > 1 - target:
        return (
            f"{wanted} is missed once the {_share(plan.score.undetected)} of alarms that wake no "
            f"device are counted. Detected alarms reach it with {channels}, the fewest found."
        )
    if plan.target_met:
        doubt = "the log is too short" if plan.log else "only measured links are enough"
        unsure = f", but {doubt} to confirm it" if plan.score.high > 1 - target else ""
        return f"{wanted} is met with {channels}, the fewest found{unsure}."
    if plan.log:
        return (
            f"{wanted} is not met: {channels}, chosen on the earlier incidents, delivered "
            f"{percent(1 - plan.miss)} of the later ones. Try more channels or slots."
        )
    if plan.miss <= 1 - target:
        return f"{wanted} cannot be confirmed: the plan is too near it for the sample to tell."
    cures = ["more slots"] * (plan.slots < MAX_SLOTS and not plan.coverage.out_of_range)
    cures += ["a gateway nearer the weakest links"] * plan.network.radio.phy.has_range
    return (
        f"{wanted} is not reached with up to {counted(plan.network.most_channels, 'channel')}. "
        f"This plan, with {plan.channels}, does about as well as any, and delivers "
        f"{percent(1 - plan.miss)} of detected alarms in time."
    ) + bool(cures) * f" Try {', or '.join(cures)}."


def _silence(plan: AlarmPlan) -> str:
    device, alarms = ("tag", "the log's incidents") if plan.log else ("device", "detected alarms")
    if not (silenced := plan.silenced):
        return ""
    return (
        f"The plan silences {len(silenced):,} of {counted(len(plan.ids), device)}, and "
        f"{_share(plan.only_silenced)} of {alarms} are detected only by them: "
        f"{listed(silenced, _MOST_LISTED)}."
    )


def _kept(plan: AlarmPlan) -> str:
    added = counted(len(plan.ids) - plan.kept, "new device")
    return (
        f"The earlier plan's {plan.kept:,} keep their tries, beside {added}." if plan.kept else ""
    )
