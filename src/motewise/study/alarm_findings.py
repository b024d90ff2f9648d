"""A study's findings on alarms: which go unheard, and which way of access to use."""

import math
from collections.abc import Mapping
from typing import Any

from motewise._runtime.formatting import counted, joined, percent
from motewise.study.finding import Finding, Urgency
from motewise.study.radio import Radio
from motewise.study.running import Study

ACCESS_NAMES = {
    "csma": "CSMA/CA as shipped",
    "csma-tuned": "CSMA/CA, tuned",
    "tsch": "TSCH as shipped",
    "tsch-tuned": "TSCH, tuned",
    "tdma": "TDMA as shipped",
    "tdma-tuned": "TDMA, tuned",
    "planned": "Motewise's plan",
}
_MEANINGS = {
    "csma": "In CSMA/CA, the way of Zigbee and Thread, a device listens before it sends.",
    "tsch": "In TSCH, devices share time slots, and back off after a collision.",
    "tdma": "In TDMA, each device has a time slot of its own.",
    "planned": "The plan tells each device in which time slots to send after an alarm.",
}
_FEW_UNDETECTED = 0.01
_NOTABLE_LOSS = 0.001
_MOST_NAMED = 5


def reach_finding(study: Study) -> Finding | None:
    """The devices that no gateway hears, and the alarms that wake no device."""
    if (radio := study.radio) is None:
        return None
    lost, settings = radio.coverage.out_of_range, study.scenario.settings
    undetected = study.plant.best["undetected"] if study.plant else 0.0
    titles, text, actions, guessed = [], [], [], []
    if lost:
        guessed.append(radio.network.gateways_guessed)
        title, evidence, action = _out_of_range(radio)
        titles.append(title)
        text.append(evidence)
        actions.append(action)
    if undetected >= _FEW_UNDETECTED:
        titles.append(f"{percent(undetected)} of alarms would wake no device.")
        guessed.append(settings.alarm.reach is None)
        text.append(
            f"A device is {'guessed' if guessed[-1] else 'taken'} to sense about a third of the "
            f"events that start {radio.reach:g} m away. This distance is its reach. No way of "
            "access can deliver an alarm that nobody senses."
        )
        where = "sensors where the map of undetected alarms is darkest."
        actions.append(
            f"State your sensors' real reach. If this holds, add {where}"
            if guessed[-1]
            else f"Add {where}"
        )
    if not titles:
        return None
    urgency = Urgency.GUESSED_GAP if all(guessed) else Urgency.KNOWN_GAP
    return Finding(urgency, " ".join(titles), " ".join(text), " ".join(actions))


def _out_of_range(radio: Radio) -> tuple[str, str, str]:
    lost, places = radio.coverage.out_of_range, radio.coverage.next_gateways
    guessed = radio.network.gateways_guessed
    present = counted(len(radio.network.gateways.ids), "assumed gateway" if guessed else "gateway")
    total = len(radio.coverage.devices)
    share = f"{'all' if len(lost) == total else f'{len(lost):,} of the'} {total:,} devices"
    title = f"With {present}, {share} {'is' if len(lost) == 1 else 'are'} out of radio range."
    text = f"No gateway hears {joined(lost, _MOST_NAMED)}."
    yours = " If you already have gateways, give their places." if guessed else ""
    if places.empty:
        return (
            title,
            f"{text} Nor does any other measured place.",
            f"Move them, or measure again.{yours}",
        )
    if radio.scattered:
        text += " They stand so far apart that a further 802.15.4 gateway would gain almost none."
        return title, text, f"Use a long-range radio, such as LoRaWAN or a mobile network.{yours}"
    best = places.iloc[0]
    text += f" A gateway beside {best['beside']} would reach {best['gained']:,} of them."
    if len(places) > 1:
        text += f" {len(places):,} further gateways would reach {places['gained'].sum():,}."
    return title, text, f"Add the gateways in the table below.{yours}"


def access_finding(study: Study) -> Finding | None:
    """The best way of access on stock radios, beside the one that most sites have."""
    if study.plant is None or study.plan is None:
        return None
    best, rows = study.plant.best, [run.summary for run in study.plant.runs]
    scheme, family = best["scheme"], best["scheme"].removesuffix("-tuned")
    name = ACCESS_NAMES[scheme]
    if scheme == "planned":
        title = "Send alarms by Motewise's plan."
        action = "Give plan.csv to motewise alarm export, which makes its firmware."
    else:
        verb = "keep your" if family == "csma" else "use"
        ending = "as it is" if scheme == "csma" else "with these settings"
        title = f"For alarms, {verb} {name.split()[0].strip(',')}, {ending}."
        action = "Change nothing." if scheme == "csma" else f"Set {best['settings']}."
    gateways = counted(len(study.plan.network.gateways.ids), "gateway")
    each = " each" * (len(study.plan.network.gateways.ids) > 1)
    hardware = f"{gateways} of {counted(study.plan.channels, 'receiver')}{each}"
    text = [
        _MEANINGS[family],
        f"In {len(study.plant.runs[0].alarms):,} simulated alarms that woke a device, with "
        f"{hardware}, it {_delivery(best)}.",
    ]
    if math.isfinite(first := best["p99_ms"]):
        text.append(f"In 99% of the alarms, its first message came within {first:,.0f} ms.")
    if (flooded := best["lost_with_all_awake"]) >= _NOTABLE_LOSS:
        text.append(f"If a whole floor woke at once, it would lose {percent(flooded)}.")
    text += [
        f"{ACCESS_NAMES[row['scheme']]} {_delivery(row)}."
        for row in rows
        if row["scheme"] in {"csma", "planned"} - {scheme}
    ]
    if family != "csma":
        tuned = next(row for row in rows if row["scheme"] == "csma-tuned")
        action += (
            f" If your devices only have CSMA/CA, set {tuned['settings']}. That {_delivery(tuned)}."
        )
    return Finding(Urgency.ACCESS, title, " ".join(text), action)


def _delivery(row: Mapping[str, Any]) -> str:
    share, slow = row["own_delivered"], row["own_p99_ms"]
    speed = f", 99% of them within {slow:,.0f} ms" if math.isfinite(slow) else ""
    return f"delivered {'all' if share == 1 else percent(share)} of the messages{speed}"
