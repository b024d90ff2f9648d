"""A study's findings: at most five, in plain words, each with what to do."""

from typing import Any

from motewise._runtime.formatting import counted, duration, joined, number, percent, with_unit
from motewise.sensing.audit.findings import moment
from motewise.sensing.quantities import UNNAMED
from motewise.study.alarm_findings import access_finding, reach_finding
from motewise.study.finding import Finding, Urgency
from motewise.study.running import Study

_MOST_NAMED = 3
_WORTH_SAVING, _WORTH_LIFE = 0.1, 0.05
_SHELF_YEARS = 20
_ADVICE = {
    "on-change": "Let the sensors report on change",
    "timed": "Let the sensors report by the clock",
    "polled": "Let the gateway poll the sensors",
}


def findings(study: Study) -> list[Finding]:
    """What the inputs support, the most urgent first."""
    found = (find(study) for find in (_limits, _faults, _reporting, reach_finding, access_finding))
    return sorted(filter(None, found), key=lambda finding: finding.urgency)


def _limits(study: Study) -> Finding | None:
    crossed = study.excursions
    if crossed.empty:
        return None
    now = crossed["id"][crossed["ongoing"]].unique().tolist()
    text = [_excursion(row) for row in crossed.head(_MOST_NAMED).to_dict("records")]
    if len(crossed) > _MOST_NAMED:
        text.append(f"The table of limits has {len(crossed) - _MOST_NAMED:,} more.")
    if now:
        title = f"{counted(len(now), 'sensor')} ended the record outside a limit."
        action = f"Check what is happening at {joined(now, _MOST_NAMED)} now."
        return Finding(Urgency.OUTSIDE_NOW, title, " ".join(text), action)
    title = f"{counted(crossed['id'].nunique(), 'sensor')} crossed a limit, and came back."
    return Finding(Urgency.WAS_OUTSIDE, title, " ".join(text), "Find out what happened then.")


def _excursion(row: dict[Any, Any]) -> str:
    who = row["id"] if row["quantity"] == UNNAMED else f"{row['id']}'s {row['quantity']}"
    side = "above" if row["worst"] > row["limit"] else "below"
    limit, worst = (with_unit(row[name], row["unit"]) for name in ("limit", "worst"))
    when = f"has been {side} {limit} since {moment(row['start'])}"
    if not row["ongoing"]:
        when = f"was last {side} {limit} on {moment(row['end'])}"
    return f"{who} {when}, and reached {worst}."


def _faults(study: Study) -> Finding | None:
    if study.audit is None:
        return None
    faults = study.audit.findings.query("~minor").drop_duplicates("id")
    if faults.empty:
        text = "No error code, stuck run, step, drift, added noise or long silence stands out."
        return Finding(Urgency.ALL_WELL, study.audit.sentence, text, "Nothing needs doing.")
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
    hours = (every or study.inputs.round_seconds) / 3600
    daily, now = (
        number(24 / hours * messages / len(study.inputs.sensors), 2)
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
    title = f"{_ADVICE[schedule.reports]}, which saves {percent(schedule.saved)} of the messages."
    action = "Give each sensor its settings from schedule.csv."
    if schedule.reports == "polled":
        action = "Run motewise serve with this budget."
    return Finding(Urgency.REPORTING, title, text, action)


def _batteries(study: Study) -> str:
    """The life of the very design that is recommended, beside what it replaces."""
    if study.plant is None or not (best := study.plant.best)["battery_years_mean"] > 0:
        return ""
    years, now = best["battery_years_mean"], best["battery_years_now_mean"]
    lives = f"{number(years)} years on average instead of {number(now)}"
    text = f" The charge of a battery would last {lives}."
    if now > _SHELF_YEARS:
        text = f" On paper, a battery's charge would last {lives}, so its shelf life is the limit."
    elif abs(years / now - 1) < _WORTH_LIFE:
        text += " It gains little, because messages use a small part of the charge."
    least, least_now = best["battery_years_least"], best["battery_years_now_least"]
    if least < (1 - _WORTH_LIFE) * least_now:
        text += f" The first would be flat after {number(least)} years, not {number(least_now)}."
    longest = max(study.plant.runs, key=lambda run: run.summary["battery_years_mean"]).summary
    if longest["battery_years_mean"] > (1 + _WORTH_LIFE) * years:
        text += (
            f" With {longest['scheme']} they would last {number(longest['battery_years_mean'])} "
            "years, but its alarms are slower or less sure."
        )
    return text
