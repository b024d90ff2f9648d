"""What a study advises. Each point is a headline, two or three sentences and one action."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.formatting import counted, duration, joined, number, percent, with_unit
from motewise.readings.quantities import UNNAMED
from motewise.readings.times import DAY, moment
from motewise.report.plant_text import ACCESS_NAMES
from motewise.study.points import FEW, Advice, Urgency
from motewise.study.radio_advice import about_the_radio
from motewise.study.running import Study

_WORTH_SAVING, _WORTH_LIFE = 0.1, 0.05
_SHELF_YEARS, _SHORT_RECORD_DAYS = 20, 3

_UNKNOWN = {
    "silent": ("has sent nothing", "battery and radio link"),
    "stuck": ("has repeated one value", "probe"),
    "error_code": ("has sent only error codes", "probe, which may also be at the end of its scale"),
}
"""For each cause of a gap, what the sensor did and what to check."""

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


def advise(study: Study) -> list[Advice]:
    """What the inputs support, the most urgent first."""
    finders = _outages, _excursions, _unknown, _faults, _reporting, about_the_radio
    return sorted(point for find in finders for point in find(study))


def _outages(study: Study) -> Iterator[Advice]:
    if study.audit and len(outages := study.audit.serious.query("kind == 'outage'")):
        lost = (
            outages["end"] - outages["start"]
        ).max().total_seconds() + study.inputs.round_seconds
        title = f"The network was out for {duration(lost)}."
        text = " ".join(outages["what"][:2])
        yield Advice(Urgency.OUTAGE, title, text, outages["action"].iloc[0])


def _excursions(study: Study) -> Iterator[Advice]:
    """Who is outside at the end, who was outside when it was lost, and who came back."""
    crossed, sensors = study.excursions, study.inputs.sensors
    zones = sensors.set_index("id").reindex(columns=["zone"])["zone"].dropna()
    lost = _among(crossed, study.watched.gaps.query("ongoing")) & crossed["ongoing"]

    def worst_of(rows: pd.DataFrame) -> tuple[str, str, list[str]]:
        """The count of sensors, the farthest excursion in words, and the places to visit."""
        row = rows.iloc[np.argmax((rows["worst"] - rows["limit"]).abs().fillna(0))]
        side = "above" if row.worst > row.limit else "below"
        who = _who(row) + (f" ({zones[row.id]})" if row.id in zones else "")
        limit = f"{side} {with_unit(row.limit, row.unit, 4)}" if row.limit < np.inf else "outside"
        until = f"for {duration((row.end - row.start).total_seconds())} " * (row.end > row.start)
        text = f"{who} was {limit} {until}from {moment(row.start)}, and reached "
        text += f"{with_unit(row.worst, row.unit, 4)}."
        if others := [name for name in rows["id"].unique() if name != row.id]:
            text += f" {joined(others, FEW)} {'was' if len(others) == 1 else 'were'} outside too."
        places = [*dict.fromkeys(zones.get(name, name) for name in [row.id, *others])]
        return counted(len(others) + 1, "sensor"), text, places

    if len(rows := crossed[crossed["ongoing"] & ~lost]):
        count, text, places = worst_of(rows)
        title = f"{count} ended the record outside a limit."
        yield Advice(Urgency.OUTSIDE_NOW, title, text, f"Go and check {joined(places, FEW)} now.")
    if len(rows := crossed[lost]):
        count, text, places = worst_of(rows)
        quiet = duration((study.inputs.span[1] - rows["end"].max()).total_seconds())
        text += f" No good reading came in the last {quiet}, so nobody knows whether it is over."
        title = f"{count} went outside a limit, and then stopped giving good readings."
        yield Advice(Urgency.OUTSIDE_NOW, title, text, f"Go and check {joined(places, FEW)} now.")
    if len(rows := crossed[~crossed["ongoing"]]):
        count, text, places = worst_of(rows)
        text += f" There were {len(rows):,} such excursions in all." * (len(rows) > 1)
        action = f"Find out what happened at {joined(places, FEW)}."
        if len(rows) > FEW * rows["id"].nunique():
            action = "If these are doors or defrosts, set an alert_delay that waits them out."
        yield Advice(Urgency.WAS_OUTSIDE, f"{count} crossed a limit, and came back.", text, action)


def _who(row: Any) -> str:
    return str(row.id if row.quantity == UNNAMED else f"{row.id}'s {row.quantity}")


def _among(rows: pd.DataFrame, others: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows have the id and quantity of one of the `others`."""
    own, theirs = (pd.MultiIndex.from_frame(one[["id", "quantity"]]) for one in (rows, others))
    return pd.Series(own.isin(theirs), rows.index)


def _unknown(study: Study) -> Iterator[Advice]:
    """Limits that nothing is judged by, now or ever; or else that all of them held."""
    if unused := study.inputs.unused:
        title = f"{counted(len(unused), 'limit')} could not be used."
        action = "Correct the names in the limits, and repeat the study."
        yield Advice(Urgency.UNKNOWN_NOW, title, " ".join(unused[:FEW]), action)
    gaps, watched = study.watched.gaps.query("ongoing"), study.watched.sensors
    if len(gaps := gaps[~_among(gaps, study.excursions.query("ongoing"))]):
        gap, names = gaps.iloc[0], [*gaps["id"].unique()]
        did, part = _UNKNOWN[gap.cause]
        title = f"{counted(len(names), 'watched sensor')} ended the record in an unknown state."
        text = f"{_who(gap)} {did} since {moment(gap.start)}, "
        text += "so nobody knows whether it is inside its limits."
        text += f" Nor is that known of {joined(names[1:], FEW)}." if names[1:] else ""
        action = f"Check the place of {gap.id} by hand, and then the sensor's {part}."
        yield Advice(Urgency.UNKNOWN_NOW, title, text, action)
    elif len(watched) and study.excursions.empty:
        hours = watched["hours_unknown"].max()
        text = f"Every reading of {counted(watched['id'].nunique(), 'watched sensor')} was judged."
        text += " Time outside that was shorter than the alert_delay does not count." * bool(
            watched["hours_outside"].any()
        )
        text += f" A sensor's value was unknown for up to {duration(3600 * hours)}." * bool(hours)
        yield Advice(Urgency.INSIDE, "No excursion was seen.", text, "Change nothing.")


def _faults(study: Study) -> Iterator[Advice]:
    if not study.audit:
        return
    faults = study.audit.serious.query("kind != 'outage'").drop_duplicates("id")
    if faults.empty:
        text = "No error code, stuck run, step, drift, added noise or long silence stands out."
        if len(study.inputs.sensors) < FEW:
            text = "No error code, stuck run or long silence stands out. To show a step or a drift "
            text += "takes more sensors."
        yield Advice(Urgency.ALL_WELL, "No sensor is faulty.", text, "Change nothing.")
        return
    worst, kinds = faults.iloc[0], faults["kind"].str.replace("_", " ")
    text = worst["what"]
    if rest := [*(faults["id"] + " (" + kinds + ")")[1:]]:
        text += f" The table of faults also names {joined(rest, 2 * FEW)}."
    step = worst["action"]
    yield Advice(Urgency.FAULTS, study.audit.sentence, text, f"Start with {worst['id']}. {step}")


def _reporting(study: Study) -> Iterator[Advice]:
    if not (schedule := study.schedule):
        return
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
        yield Advice(Urgency.REPORTING, "Keep the sensors reporting as they do.", text, action)
        return
    advice, meaning, action = _REPORTING[schedule.reports]
    action += " Then let motewise serve receive the messages and make the estimates."
    if (inputs.span[1] - inputs.span[0]).days < _SHORT_RECORD_DAYS:
        action = f"This record is short, so first repeat the study with a week's readings. {action}"
    title = f"{advice}, which saves {percent(schedule.saved)} of the messages."
    yield Advice(Urgency.REPORTING, title, f"{meaning} {text}", action)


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
