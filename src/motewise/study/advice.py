"""What a study advises. Each point is a headline, two or three sentences and one action."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.formatting import counted, duration, joined, with_unit
from motewise.readings.quantities import UNNAMED
from motewise.readings.times import moment
from motewise.study.points import FEW, Advice, Urgency
from motewise.study.radio_advice import about_the_radio
from motewise.study.running import Study

_UNKNOWN = {
    "silent": ("has sent nothing", "battery and radio link"),
    "stuck": ("has repeated one value", "probe"),
    "error_code": ("has sent only error codes", "probe, which may also be at the end of its scale"),
}
"""For each cause of a gap, what the sensor did and what to check."""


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
        places = [
            *dict.fromkeys(f'the zone "{zones[n]}"' if n in zones else n for n in [row.id, *others])
        ]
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
        action = f"Find out what happened then to {joined(places, FEW)}."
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
    step, total = worst["action"], len(study.inputs.sensors)
    title = f"{len(faults):,} of the {total:,} sensors need{'s' * (len(faults) == 1)} attention."
    yield Advice(Urgency.FAULTS, title, text, f"Start with {worst['id']}. {step}")


def _reporting(study: Study) -> Iterator[Advice]:
    if schedule := study.schedule:
        urgency = Urgency.REPORTING if schedule.worthwhile else Urgency.ALL_WELL
        yield Advice(urgency, schedule.headline, " ".join(schedule.sentences[:2]), schedule.action)
