"""What a study advises: at most five points, in plain words, each with what to do."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.formatting import counted, duration, joined, number, percent, with_unit
from motewise.readings.findings import Finding
from motewise.readings.quantities import UNNAMED
from motewise.readings.times import DAY
from motewise.report.plant_text import ACCESS_NAMES
from motewise.study.radio import Survey
from motewise.study.running import Study

_FEW, _MOST_NAMED = 3, 5
"""The findings that are worded, or sensors that can be compared; and the devices that are named."""

_WORTH_SAVING, _WORTH_LIFE, _NOTABLE_LOSS = 0.1, 0.05, 0.001
_SHELF_YEARS, _SHORT_RECORD_DAYS = 20, 3
# Even a sound layout leaves a few alarms undetected at the reach that is guessed for it.
_FEW_UNDETECTED, _FEW_IF_GUESSED = 0.01, 0.1

_REPORTING = {
    "on-change": (
        "Let the sensors report on change",
        "Each then sends only when its reading has moved enough.",
        "Give each sensor its deadband and heartbeat from schedule.csv.",
    ),
    "timed": (
        "Let the sensors report by the clock",
        "They then take turns, at fixed intervals.",
        "Give each sensor its interval and offset from schedule.csv.",
    ),
    "polled": (
        "Let the gateway poll the sensors",
        "It then asks only for the readings that tell it most.",
        "Set the sensors to answer when they are asked.",
    ),
}
_ACCESS = {
    "csma": "In CSMA/CA, the way of Zigbee and Thread, a device listens before it sends.",
    "tsch": "In TSCH, devices share time slots, and back off after a collision.",
    "tdma": "In TDMA, each device has a time slot of its own.",
    "planned": "The plan tells each device in which time slots to send after an alarm.",
}


class Urgency(IntEnum):
    """The order of a report. A gap that rests on a guess waits behind what the readings prove."""

    OUTSIDE_NOW, FAULTS, WAS_OUTSIDE, KNOWN_GAP, REPORTING, GUESSED_GAP, ACCESS, ALL_WELL = range(8)


class Advice(NamedTuple):
    """A headline, its evidence, and what to do."""

    urgency: Urgency
    title: str
    text: str
    action: str

    def __str__(self) -> str:
        return f"{self.title} {self.text} What to do: {self.action}"


def advise(study: Study) -> list[Advice]:
    """What the inputs support, the most urgent first."""
    return sorted(
        filter(None, (find(study) for find in (_limits, _faults, _reporting, _gaps, _access)))
    )


def _limits(study: Study) -> Advice | None:
    if (crossed := study.excursions).empty or not study.audit:
        return None
    named, text = crossed.head(_FEW), ""
    zones = study.inputs.sensors.set_index("id").reindex(columns=["zone"])["zone"].dropna()
    for name, quantity, unit, start, end, worst, limit, ongoing in named.to_numpy():
        found = Finding(
            "alert" if ongoing else "past_alert", name, quantity, unit, worst, start, end
        )
        text += f"{found._replace(limit=limit, zone=zones.get(name, '')).what} "
    if len(crossed) > _FEW:
        text += f"The table of limits has {len(crossed) - _FEW:,} more."
    urgency, action = Urgency.WAS_OUTSIDE, "Find out what happened then."
    title = f"{counted(crossed['id'].nunique(), 'sensor')} crossed a limit, and came back."
    if now := [*crossed.query("ongoing")["id"].unique()]:
        title = f"{counted(len(now), 'sensor')} ended the record outside a limit."
        urgency = Urgency.OUTSIDE_NOW
        action = f"Check what is happening at {joined(now, _FEW)} now."
    if doubtful := [*study.audit.serious.merge(named, on=["id", "quantity"])["id"].unique()]:
        action += (
            f" The faults below also name {joined(doubtful)}. Suspect the sensor only if its "
            "place is in order."
        )
    return Advice(urgency, title, text.strip(), action)


def _faults(study: Study) -> Advice | None:
    if not study.audit:
        return None
    if (faults := study.audit.serious.drop_duplicates("id")).empty:
        text = "No error code, stuck run, step, drift, added noise or long silence stands out."
        if len(study.inputs.sensors) < _FEW:
            text = "No error code, stuck run or long silence stands out. To show a step or a drift "
            text += "takes more sensors."
        return Advice(Urgency.ALL_WELL, "No sensor needs attention.", text, "Nothing.")
    text = " ".join(faults["what"][:_FEW])
    if rest := [*faults["id"][_FEW:]]:
        text += f" The table of faults also names {joined(rest, 2 * _FEW)}."
    action = " ".join(
        f"For {'each of ' * (len(ids) > 1)}{joined([*ids])}: {step}"
        for step, ids in faults[:_FEW].groupby("action", sort=False)["id"]
    )
    return Advice(Urgency.FAULTS, study.audit.sentence, text, action)


def _reporting(study: Study) -> Advice | None:
    if not (schedule := study.schedule):
        return None
    inputs, every = study.inputs, study.scenario.settings.mac.poll_every
    # Only the sound sensors were scored, but those at fault send messages too.
    sound, read = (
        np.any([frame.reindex(schedule.sent.index).notna() for frame in frames], axis=0).sum()
        for frames in (study.trusted.values(), [one.sent for one in inputs.readings.values()])
    )
    daily = (
        DAY / (every or inputs.round_seconds) / len(inputs.sensors) * (read / sound if sound else 1)
    )
    errors = [
        with_unit(row["rmse"], row["unit"], 2) + f" in {name}" * (name != UNNAMED)
        for name, row in schedule.quantities.iterrows()
    ]
    pace = f"With a round every {duration(every)}, a" if every else "A"
    units = "" if schedule.quantities["unit"].all() else ", in the file's own units"
    text = (
        f"{pace} sensor would send {number(daily * schedule.messages_per_round, 2)} messages a "
        f"day, where it now sends {number(daily * schedule.messages_now, 2)}. Motewise would "
        "estimate the readings that are not sent. Over all readings, its typical error "
        f"(root mean square) was {joined(errors)}{units}.{_batteries(study)}"
    )
    if schedule.saved < _WORTH_SAVING:
        action = "This budget saves little or nothing. To send less, try a smaller budget."
        return Advice(Urgency.REPORTING, "Keep the sensors reporting as they do.", text, action)
    advice, meaning, action = _REPORTING[schedule.reports]
    action += " Then let motewise serve receive the messages and make the estimates."
    if (inputs.times[-1] - inputs.times[0]).days < _SHORT_RECORD_DAYS:
        action = f"This record is short, so first repeat the study with a week's readings. {action}"
    title = f"{advice}, which saves {percent(schedule.saved)} of the messages."
    return Advice(Urgency.REPORTING, title, f"{meaning} {text}", action)


def _batteries(study: Study) -> str:
    """The life of the very design that is recommended, beside what it replaces."""
    if not (study.plant and study.plant.best["battery_years_mean"] > 0):
        return ""
    years, now, least, least_now = (
        study.plant.best[f"battery_years_{name}"]
        for name in ("mean", "now_mean", "least", "now_least")
    )
    text = " Batteries would last about as long as now, as messages use little of their charge."
    if abs(years / now - 1) >= _WORTH_LIFE:
        text = (
            f" A battery's charge would last {number(years)} years on average, instead of "
            f"{number(now)}{', if the battery keeps that long' * int(years > _SHELF_YEARS)}."
        )
    if least < min((1 - _WORTH_LIFE) * least_now, _SHELF_YEARS):
        text += f" The first would be flat after {number(least)} years, not {number(least_now)}."
    longest, scheme = max(study.plant.summary[["battery_years_mean", "scheme"]].to_numpy().tolist())
    if (1 + _WORTH_LIFE) * years < min(longest, _SHELF_YEARS):
        text += f" {ACCESS_NAMES[scheme]} would give {number(longest)} years, but its alarms are "
        text += "slower or less sure."
    return text


def _gaps(study: Study) -> Advice | None:
    """The devices that no gateway hears, and the alarms that wake no device."""
    gaps = [_out_of_range(study.radio)] if study.radio and study.radio.coverage.out_of_range else []
    guessed = study.scenario.settings.alarm.reach is None
    few = _FEW_IF_GUESSED if guessed else _FEW_UNDETECTED
    if study.plant and (share := study.plant.best["undetected"]) >= few:
        text = (
            f"A device is {'guessed' if guessed else 'taken'} to sense about a third of the events "
            f"that start {study.reach:g} m away. This distance is its reach. No radio can deliver "
            "an alarm that nobody senses."
        )
        verb = "Give your sensors' real reach (--reach). If this holds, add" if guessed else "Add"
        action = f"{verb} sensors where the map of undetected alarms is darkest."
        urgency = Urgency.GUESSED_GAP if guessed else Urgency.KNOWN_GAP
        gaps += [Advice(urgency, f"{percent(share)} of alarms would wake no device.", text, action)]
    if len(gaps) < 2:
        return min(gaps, default=None)
    first, second = sorted(gaps)
    text = f"{first.text} Besides, {second.title[0].lower()}{second.title[1:]} {second.text}"
    return first._replace(text=text, action=f"{first.action} {second.action}")


def _out_of_range(radio: Survey) -> Advice:
    lost, places = radio.coverage.out_of_range, radio.coverage.next_gateways
    guessed, total = radio.network.gateways_guessed, len(radio.coverage.devices)
    present = counted(len(radio.network.gateways.ids), "assumed gateway" if guessed else "gateway")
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
        rest = f", and {len(places):,} new gateways would reach {places['gained'].sum():,}"
        text += f" A gateway beside {best['beside']} would reach {best['gained']:,} of them"
        text += f"{rest * (len(places) > 1)}."
        action = "add the gateways in the table below."
    if guessed:
        action = f"If you have gateways, list them (--gateways). If not, {action}"
        return Advice(Urgency.GUESSED_GAP, title, text, action)
    return Advice(Urgency.KNOWN_GAP, title, text, action[0].upper() + action[1:])


def _access(study: Study) -> Advice | None:
    """The best way of access on stock radios, beside the one that most sites have."""
    if not (study.plant and study.radio):
        return None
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
