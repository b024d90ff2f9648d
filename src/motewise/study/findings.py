"""A study's findings: at most five, in plain words, each with what to do."""

from functools import reduce
from operator import or_
from typing import Any

import pandas as pd

from motewise._runtime.formatting import counted, duration, joined, number, percent, with_unit
from motewise.report.plant_text import ACCESS_NAMES
from motewise.sensing.quantities import UNNAMED
from motewise.sensing.times import DAY, moment
from motewise.study.alarm_findings import access_finding, reach_finding
from motewise.study.finding import Finding, Urgency
from motewise.study.running import Study

_MOST_NAMED = _ENOUGH_TO_COMPARE = 3
_WORTH_SAVING, _WORTH_LIFE = 0.1, 0.05
_SHELF_YEARS = 20
_SHORT_RECORD = pd.Timedelta(days=3)
_ADVICE = {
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


def findings(study: Study) -> list[Finding]:
    """What the inputs support, the most urgent first."""
    found = (find(study) for find in (_limits, _faults, _reporting, reach_finding, access_finding))
    return sorted(filter(None, found), key=lambda finding: finding.urgency)


def _limits(study: Study) -> Finding | None:
    crossed, sensors = study.excursions, study.inputs.sensors.set_index("id")
    if crossed.empty or study.audit is None:
        return None
    zones = sensors["zone"].dropna() if "zone" in sensors else pd.Series()
    named = crossed.head(_MOST_NAMED)
    text = [_excursion(row, zones.get(row["id"])) for row in named.to_dict("records")]
    if len(crossed) > _MOST_NAMED:
        text.append(f"The table of limits has {len(crossed) - _MOST_NAMED:,} more.")
    urgency, action = Urgency.WAS_OUTSIDE, "Find out what happened then."
    title = f"{counted(crossed['id'].nunique(), 'sensor')} crossed a limit, and came back."
    if now := crossed["id"][crossed["ongoing"]].unique().tolist():
        title = f"{counted(len(now), 'sensor')} ended the record outside a limit."
        urgency, action = (
            Urgency.OUTSIDE_NOW,
            f"Check what is happening at {joined(now, _MOST_NAMED)} now.",
        )
    faults = study.audit.findings.query("~minor").merge(named, on=["id", "quantity"])
    if doubtful := faults["id"].unique().tolist():
        action += (
            f" The faults below also name {joined(doubtful)}. Suspect the sensor only if its "
            "place is in order."
        )
    return Finding(urgency, title, " ".join(text), action)


def _excursion(row: dict[Any, Any], zone: str | None) -> str:
    who = row["id"] if row["quantity"] == UNNAMED else f"{row['id']}'s {row['quantity']}"
    side = "above" if row["worst"] > row["limit"] else "below"
    limit, worst = (with_unit(row[name], row["unit"], 4) for name in ("limit", "worst"))
    when = f"has been {side} {limit} since {moment(row['start'])}"
    if not row["ongoing"]:
        when = f"was last {side} {limit} on {moment(row['end'])}"
    return f"{who}{f' ({zone})' if zone else ''} {when}, and reached {worst}."


def _faults(study: Study) -> Finding | None:
    if study.audit is None:
        return None
    faults = study.audit.findings.query("~minor").drop_duplicates("id")
    if faults.empty:
        text = "No error code, stuck run, step, drift, added noise or long silence stands out."
        if len(study.inputs.sensors) < _ENOUGH_TO_COMPARE:
            text = "No error code, stuck run or long silence stands out. To show a step or a drift "
            text += "takes more sensors."
        return Finding(Urgency.ALL_WELL, "No sensor needs attention.", text, "Nothing.")
    named, rest = faults.head(_MOST_NAMED), faults["id"].iloc[_MOST_NAMED:].tolist()
    text = " ".join(named["what"])
    if rest:
        text += f" The table of faults also names {joined(rest, 2 * _MOST_NAMED)}."
    steps = named.groupby("action", sort=False)["id"].agg(list)
    action = " ".join(
        f"For {'each of ' * (len(ids) > 1)}{joined(ids)}: {step}" for step, ids in steps.items()
    )
    return Finding(Urgency.FAULTS, study.audit.sentence, text, action)


def _reporting(study: Study) -> Finding | None:
    if (schedule := study.schedule) is None:
        return None
    every = study.scenario.settings.mac.poll_every
    pace = f"With a round every {duration(every)}, a" if every else "A"
    rounds_a_day = DAY / (every or study.inputs.round_seconds)
    daily, now = (
        number(rounds_a_day * messages / _sound_sensors(study, schedule.sent.index), 2)
        for messages in (schedule.messages_per_round, schedule.messages_now)
    )
    errors = [
        with_unit(row["rmse"], row["unit"], 2) + (f" in {name}" if name != UNNAMED else "")
        for name, row in schedule.quantities.iterrows()
    ]
    units = "" if schedule.quantities["unit"].all() else ", in the file's own units"
    text = (
        f"{pace} sensor would send {daily} messages a day, where it now sends {now}. Motewise "
        f"would estimate the readings that are not sent. Over all readings, its typical error "
        f"(root mean square) was {joined(errors)}{units}.{_batteries(study)}"
    )
    if schedule.saved < _WORTH_SAVING:
        title = "Keep the sensors reporting as they do."
        action = "This budget saves little or nothing. To send less, try a smaller budget."
        return Finding(Urgency.REPORTING, title, text, action)
    advice, meaning, action = _ADVICE[schedule.reports]
    action += " Then let motewise serve receive the messages and make the estimates."
    times = next(iter(study.trusted.values())).index
    if times[-1] - times[0] < _SHORT_RECORD:
        action = f"This record is short, so first repeat the study with a week's readings. {action}"
    title = f"{advice}, which saves {percent(schedule.saved)} of the messages."
    return Finding(Urgency.REPORTING, title, f"{meaning} {text}", action)


def _sound_sensors(study: Study, rounds: pd.Index) -> float:
    """The sensors that were scored, on average. Those at fault send messages too."""
    sound, read = (
        reduce(or_, (frame.reindex(rounds).notna().to_numpy() for frame in frames.values())).sum()
        for frames in (study.trusted, study.inputs.readings)
    )
    return len(study.inputs.sensors) * (float(sound / read) if sound else 1.0)


def _batteries(study: Study) -> str:
    """The life of the very design that is recommended, beside what it replaces."""
    if study.plant is None or not (best := study.plant.best)["battery_years_mean"] > 0:
        return ""
    years, now = best["battery_years_mean"], best["battery_years_now_mean"]
    if abs(years / now - 1) < _WORTH_LIFE:
        text = " Batteries would last about as long as now, as messages use little of their charge."
    else:
        text = (
            f" A battery's charge would last {number(years)} years on average, instead of "
            f"{number(now)}{', if the battery keeps that long' * int(years > _SHELF_YEARS)}."
        )
    least, least_now = best["battery_years_least"], best["battery_years_now_least"]
    if least < min((1 - _WORTH_LIFE) * least_now, _SHELF_YEARS):
        text += f" The first would be flat after {number(least)} years, not {number(least_now)}."
    longest = max(study.plant.runs, key=lambda run: run.summary["battery_years_mean"]).summary
    if (1 + _WORTH_LIFE) * years < min(longest["battery_years_mean"], _SHELF_YEARS):
        text += (
            f" {ACCESS_NAMES[longest['scheme']]} would give {number(longest['battery_years_mean'])}"
            " years, but its alarms are slower or less sure."
        )
    return text
