"""A study's findings on alarms: which go unheard, and which way of access to use."""

import math
from collections.abc import Mapping
from typing import Any

from motewise._runtime.formatting import counted, joined, percent
from motewise.report.plant_text import ACCESS_NAMES
from motewise.study.finding import Finding, Urgency
from motewise.study.radio import Radio
from motewise.study.running import Study

_MEANINGS = {
    "csma": "In CSMA/CA, the way of Zigbee and Thread, a device listens before it sends.",
    "tsch": "In TSCH, devices share time slots, and back off after a collision.",
    "tdma": "In TDMA, each device has a time slot of its own.",
    "planned": "The plan tells each device in which time slots to send after an alarm.",
}
# Even a sound layout leaves a few alarms undetected at the reach that is guessed for it.
_FEW_UNDETECTED, _FEW_IF_GUESSED = 0.01, 0.1
_RIVALS = ("csma-tuned", "csma", "planned")
_NOTABLE_LOSS = 0.001
_MOST_NAMED = 5


def reach_finding(study: Study) -> Finding | None:
    """The devices that no gateway hears, and the alarms that wake no device."""
    if (radio := study.radio) is None:
        return None
    undetected = study.plant.best["undetected"] if study.plant else 0.0
    guessed = study.scenario.settings.alarm.reach is None
    gaps = [_out_of_range(radio)] if radio.coverage.out_of_range else []
    if undetected >= (_FEW_IF_GUESSED if guessed else _FEW_UNDETECTED):
        gaps.append(_undetected(radio, undetected, guessed))
    if len(gaps) < 2:
        return next(iter(gaps), None)
    first, second = sorted(gaps, key=lambda gap: gap.urgency)
    text = f"{first.text} Besides, {second.title[0].lower()}{second.title[1:]} {second.text}"
    return first._replace(text=text, action=f"{first.action} {second.action}")


def _undetected(radio: Radio, share: float, guessed: bool) -> Finding:
    text = (
        f"A device is {'guessed' if guessed else 'taken'} to sense about a third of the events "
        f"that start {radio.reach:g} m away. This distance is its reach. No radio can deliver an "
        "alarm that nobody senses."
    )
    verb = "Give your sensors' real reach (--reach). If this holds, add" if guessed else "Add"
    action = f"{verb} sensors where the map of undetected alarms is darkest."
    urgency = Urgency.GUESSED_GAP if guessed else Urgency.KNOWN_GAP
    return Finding(urgency, f"{percent(share)} of alarms would wake no device.", text, action)


def _out_of_range(radio: Radio) -> Finding:
    lost, places = radio.coverage.out_of_range, radio.coverage.next_gateways
    guessed = radio.network.gateways_guessed
    present = counted(len(radio.network.gateways.ids), "assumed gateway" if guessed else "gateway")
    total = len(radio.coverage.devices)
    share = f"{'all' if len(lost) == total else f'{len(lost):,} of the'} {total:,} devices"
    title = f"With {present}, {share} {'is' if len(lost) == 1 else 'are'} out of radio range."
    text = f"No gateway hears {joined(lost, _MOST_NAMED)}."
    if places.empty:
        text += " Nor does any other measured place."
        action = "move the devices, or measure again."
    elif radio.scattered:
        text += " They stand so far apart that a further 802.15.4 gateway would gain almost none."
        action = "use a long-range radio, such as LoRaWAN or a mobile network."
    else:
        best = places.iloc[0]
        text += f" A gateway beside {best['beside']} would reach {best['gained']:,} of them"
        text += "." if len(places) == 1 else f", and {len(places):,} new gateways would reach "
        text += f"{places['gained'].sum():,}." * (len(places) > 1)
        action = "add the gateways in the table below."
    if guessed:
        action = f"If you have gateways, list them (--gateways). If not, {action}"
        return Finding(Urgency.GUESSED_GAP, title, text, action)
    return Finding(Urgency.KNOWN_GAP, title, text, action[0].upper() + action[1:])


def access_finding(study: Study) -> Finding | None:
    """The best way of access on stock radios, beside the one that most sites have."""
    if study.plant is None or study.radio is None:
        return None
    best, rows = study.plant.best, {run.summary["scheme"]: run.summary for run in study.plant.runs}
    scheme, family = best["scheme"], best["scheme"].removesuffix("-tuned")
    name = ACCESS_NAMES[family].split()[0]
    if scheme == "planned":
        title = "Send alarms by Motewise's plan."
        action = "Give plan.csv to motewise alarm export, which makes its firmware."
    elif scheme == "csma":
        title, action = f"For alarms, keep your {name} as it is.", "Change nothing."
    else:
        verb = "keep your" if family == "csma" else "use"
        how = " as shipped" if scheme == family else ", with these settings"
        title = f"For alarms, {verb} {name}{how}."
        action = f"Set {best['settings']}."
    if family != "csma":
        action += f" If your devices only have CSMA/CA, set {rows['csma-tuned']['settings']}."
    proposed = "" if study.radio.gateways is None else ", with the new gateways"
    text = [
        _MEANINGS[family],
        f"{len(study.plant.runs[0].alarms):,} alarms that woke a device were simulated{proposed}.",
        *(_delivery(rows[rival]) for rival in dict.fromkeys([scheme, *_RIVALS])),
    ]
    return Finding(Urgency.ACCESS, title, " ".join(text), action)


def _delivery(row: Mapping[str, Any]) -> str:
    share, slow, flooded = row["own_delivered"], row["own_p99_ms"], row["lost_with_all_awake"]
    text = f"{ACCESS_NAMES[row['scheme']]} delivered "
    text += "every message" if share == 1 else f"{percent(share)} of the messages"
    text += f", 99% within {slow:,.0f} ms" if math.isfinite(slow) else ""
    if flooded >= _NOTABLE_LOSS:
        text += f", and loses {percent(flooded)} if a whole floor wakes at once"
    return f"{text}."
