"""A study's advice on the radio: who is heard, and how alarms should be sent."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from motewise._runtime.formatting import counted, joined, percent
from motewise.report.plant_text import ACCESS_NAMES
from motewise.study.points import FEW, Advice, Urgency
from motewise.study.radio import Survey
from motewise.study.running import Study

_NOTABLE_LOSS = 0.001
# Even a sound layout leaves a few alarms undetected at the reach that is guessed for it.
_FEW_UNDETECTED, _FEW_IF_GUESSED = 0.01, 0.1
_FLOORS_APART = 1e9

_ACCESS = {
    "csma": "In CSMA/CA, the way of Zigbee and Thread, a device listens before it sends.",
    "tsch": "In TSCH, devices share time slots, and back off after a collision.",
    "tdma": "In TDMA, each device has a time slot of its own.",
    "planned": "The plan tells each device in which time slots to send after an alarm.",
}


def about_the_radio(study: Study) -> Iterator[Advice]:
    """The devices that no gateway hears, the alarms that wake none, and the best way of access."""
    if study.radio and study.radio.coverage.out_of_range:
        yield _out_of_range(study.radio)
    if study.plant:
        yield from _undetected(study, study.plant.best["undetected"])
        yield _access(study)


def _undetected(study: Study, share: float) -> Iterator[Advice]:
    from scipy.spatial import KDTree

    guessed, sensors = study.scenario.settings.alarm.reach is None, study.inputs.on_site
    if share < (_FEW_IF_GUESSED if guessed else _FEW_UNDETECTED):
        return
    text = (
        f"A device is {'guessed' if guessed else 'taken'} to sense about a third of the events "
        f"that start {study.reach:g} m away. No radio can deliver an alarm that nobody senses."
    )
    floors = sensors.reindex(columns=["floor"])["floor"].factorize()[0]
    points = np.column_stack([sensors[["x", "y"]], _FLOORS_APART * floors])
    distances, rows = KDTree(points).query(points, 2)
    pair = sensors["id"].iloc[rows[np.argmax(distances[:, 1] % _FLOORS_APART)]]
    action = f"Add sensors, first between {joined([*pair])}, where the gap is widest."
    if study.inputs.hazards is not None:
        action = "Add sensors at the hazards where the map of undetected alarms is darkest."
    if guessed:
        action = "Repeat the study with your sensors' real reach (--reach)."
    urgency = Urgency.GUESSED_GAP if guessed else Urgency.KNOWN_GAP
    yield Advice(urgency, f"{percent(share)} of alarms would wake no device.", text, action)


def _out_of_range(radio: Survey) -> Advice:
    lost, places = radio.coverage.out_of_range, radio.coverage.next_gateways
    guessed, total = radio.network.gateways_guessed, len(radio.coverage.devices)
    present = counted(len(radio.network.gateways.ids), "assumed gateway" if guessed else "gateway")
    share = f"{'all' if len(lost) == total else f'{len(lost):,} of the'} {total:,} devices"
    title = f"With {present}, {share} {'is' if len(lost) == 1 else 'are'} out of radio range."
    text = f"No gateway hears {joined(lost, FEW)}."
    if places.empty:
        text += " Nor does any other measured place."
        action = "move the devices, or measure again."
    elif radio.scattered:
        text += " They stand so far apart that a further 802.15.4 gateway would gain almost none."
        action = "use a long-range radio, such as LoRaWAN or a mobile network."
    else:
        best = places.iloc[0]
        rest = f", and {len(places):,} new gateways would reach {places['gained'].sum():,}"
        text += f" A gateway beside {best['beside']} would reach {best['gained']:,} of them"
        text += f"{rest * (len(places) > 1)}."
        action = "add the gateways in the table below."
    if guessed:
        action = f"If you have gateways, list them (--gateways). If not, {action}"
        return Advice(Urgency.GUESSED_GAP, title, text, action)
    return Advice(Urgency.KNOWN_GAP, title, text, action[0].upper() + action[1:])


def _access(study: Study) -> Advice:
    """The best way of access on stock radios, beside the one that most sites have."""
    assert study.plant and study.radio
    best, rows = study.plant.best, {run.summary["scheme"]: run.summary for run in study.plant.runs}
    family = (scheme := best["scheme"]).removesuffix("-tuned")
    verb, name = "keep your" if family == "csma" else "use", ACCESS_NAMES[family].split()[0]
    how = " as shipped" if scheme == family else ", with these settings"
    title, action = {
        "planned": (
            "Send alarms by Motewise's plan.",
            "Give plan.csv to motewise alarm export, which makes its firmware.",
        ),
        "csma": (f"For alarms, keep your {name} as it is.", "Change nothing."),
    }.get(scheme, (f"For alarms, {verb} {name}{how}.", f"Set {best['settings']}."))
    if family != "csma":
        action += f" If your devices only have CSMA/CA, set {rows['csma-tuned']['settings']}."
    proposed = "" if study.radio.gateways is None else ", with the new gateways"
    count = len(study.plant.runs[0].alarms)
    text = f"{_ACCESS[family]} {count:,} alarms that woke a device were simulated{proposed}."
    for rival in dict.fromkeys([scheme, "csma-tuned", "csma", "planned"]):
        text += _delivery(rows[rival])
    return Advice(Urgency.ACCESS, title, text, action)


def _delivery(row: Any) -> str:
    share, slow, flooded = row["own_delivered"], row["own_p99_ms"], row["lost_with_all_awake"]
    text = f" {ACCESS_NAMES[row['scheme']]} delivered "
    text += "every message" if share == 1 else f"{percent(share)} of the messages"
    text += f", 99% within {slow:,.0f} ms" * math.isfinite(slow)
    if flooded >= _NOTABLE_LOSS:
        text += f", and loses {percent(flooded)} if a whole floor wakes at once"
    return f"{text}."
