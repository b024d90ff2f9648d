"""A study's advice on the radio: who is heard, and how alarms should be sent."""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.formatting import counted, joined, percent
from motewise.alarm.plan.lorawan.result import LorawanPlan
from motewise.alarm.survey import LinkSurvey
from motewise.report.lorawan_page import lorawan_findings, survey_findings
from motewise.report.plant_text import advise
from motewise.study.points import FEW, Advice, Urgency
from motewise.study.radio import Survey
from motewise.study.running import Study

_WEAK_MARGIN_DB = 5
# Even a sound layout leaves a few alarms undetected at the reach that is guessed for it.
_FEW_UNDETECTED, _FEW_IF_GUESSED = 0.01, 0.1
_FLOORS_APART = 1e9


def about_the_radio(study: Study) -> Iterator[Advice]:
    """The devices that no gateway hears, the alarms that wake none, and the best way of access."""
    if study.radio and study.radio.coverage.out_of_range:
        yield _out_of_range(study.radio)
    if study.plant:
        yield from _undetected(study, study.plant.best["undetected"])
        headline, sentences, action = advise(study.plant)
        yield Advice(Urgency.ACCESS, headline, " ".join(sentences[:FEW]), action)
    if study.links:
        yield _links(study.links)
    if study.burst:
        yield from _undetected(study, study.burst.undetected)
        yield _burst(study.burst)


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


def _links(survey: LinkSurvey) -> Advice:
    """The gravest of weak links, too much airtime and a gateway with no spare."""
    _, *others, gateway = survey_findings(survey)
    devices, needed = survey.devices, survey.gateways.iloc[0]
    if weak := [*devices["id"][devices["margin_db"] < _WEAK_MARGIN_DB]]:
        title, text = f"The radio link is weak for {counted(len(weak), 'device')}.", others[0]
        return Advice(
            Urgency.KNOWN_GAP, title, text, f"Put a gateway nearer to {joined(weak, FEW)}."
        )
    if over := [*devices["id"][devices["over_limit"].isin(["duty cycle", "dwell time"])]]:
        title = f"The legal limit on airtime was passed by {counted(len(over), 'device')}."
        action = f"Have {joined(over, FEW)} send less, or at a faster data rate."
        return Advice(Urgency.KNOWN_GAP, title, others[-1], action)
    text = " ".join([gateway, *others[:1]])
    if needed["dependent_devices"]:
        count = counted(int(needed["dependent_devices"]), "device")
        title = f"One gateway's failure would cut off {count}."
        action = f"If that matters, add a second gateway that hears what {needed['gateway']} does."
        return Advice(Urgency.SPARE, title, text, action)
    return Advice(Urgency.ALL_WELL, "The radio links have margin.", text, "Change nothing.")


def _burst(plan: LorawanPlan) -> Advice:
    today, remedies, *_, action = lorawan_findings(plan)
    share = percent(plan.schemes["missed"]["lorawan"])
    title = f"In an alarm burst, {share} of the messages would be late or lost."
    if plan.advice == "lorawan" and not plan.coverage.is_poor:
        return Advice(Urgency.ALL_WELL, "No remedy for alarm bursts would pay.", today, action)
    return Advice(Urgency.ACCESS, title, f"{today} {remedies}", action)
