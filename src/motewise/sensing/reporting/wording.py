"""A schedule or a replay of reports in plain sentences."""

from typing import TYPE_CHECKING

from motewise._runtime.errors import listed
from motewise._runtime.formatting import counted, duration, percent, with_unit
from motewise.network.batteries import SHELF_YEARS
from motewise.sensing.replay.equipment import LORAWAN, ZIGBEE
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.tables import ON_CHANGE, POLLED, PREDICTOR, TIMED
from motewise.sensing.reporting.budget import OVER, UNDER
from motewise.sensing.reporting.design import Design, ReportingSettings

if TYPE_CHECKING:
    from motewise.sensing.reporting.schedule import Schedule

WORTH_SAVING, WORTH_LIFE = 0.1, 0.05
"""The least share of the messages, and of a battery's life, that is worth a change."""

_NAMED = 3
_APPLY = "run `motewise serve --apply schedule.csv`"
_FIRST_STEPS = {
    PREDICTOR: "build the firmware with the predictor's C",
    POLLED: "poll the sensors with `motewise serve`",
}
_HOW = {
    ON_CHANGE: "Reporting on change with these deadbands",
    PREDICTOR: "With the predictor on the devices, reporting",
    POLLED: "Polling",
}


def _n(amount: float) -> str:
    return with_unit(amount, "", 2)


def a_round(amount: float, noun: str) -> str:
    """As in "2.5 messages a round"."""
    text = with_unit(amount, "")
    return f"{text} {noun}{'s' * (text != '1')} a round"


def headline(result: "Schedule") -> str:
    """What sending less buys, or that it buys nothing."""
    radio, costs = result.recording.equipment.radio, result.devices
    if result.saved < WORTH_SAVING:
        return "The devices already send about as little as this table would, or less."
    saving = f"{percent(result.saved)} of the messages"
    if len(gainers := result.gainers):
        now, later = gainers[["battery_years_now", "battery_years"]].median()
        return (
            f"Saving {saving} gains {_n(result.years_gained)} years of battery, from {_n(now)} to "
            f"{_n(later)}, for {_who(result)}."
        )
    if radio == LORAWAN:
        why = f"the cells reach their shelf life of {SHELF_YEARS:g} years as it is"
        is_full = (costs["battery_years_now"].dropna() > SHELF_YEARS / (1 + WORTH_LIFE)).all()
        return f"Saving {saving} buys no battery life{f', since {why}' * bool(is_full)}."
    if radio:
        return (
            f"On Zigbee, saving {saving} buys next to no battery life, as a message costs little."
        )
    return f"Sending less would save {saving}, but on Zigbee that buys next to no battery life."


def _who(result: "Schedule") -> str:
    """The devices that gain, by name if they are few."""
    names, total = result.gainers["id"], counted(len(result.devices), "device")
    return listed(names) if len(names) <= _NAMED else f"{len(names):,} of the {total}"


def sentences(result: "Schedule") -> list[str]:
    """What follows the headline: first the gains and the errors, and then what to know."""
    recording, table, costs = result.recording, result.intervals, result.devices
    kit, how = recording.equipment, _HOW.get(result.method)
    if how is None:
        spans = table.dropna(subset="every").sort_values("heartbeat")["every"]
        how = "Reporting every " + " to ".join(dict.fromkeys([spans.iloc[0], spans.iloc[-1]]))
    now, later = (with_unit(costs[c].mean(), "") for c in ("now_per_day", "messages_per_day"))
    words = [
        f"A device would send {later} messages a day on average, where it now sends {now}.",
        f"{how} takes {a_round(result.messages_per_round, 'message')} instead of "
        f"{with_unit(result.messages_now, '')}, at an RMS error of {result.errors_in_words()} on "
        "later rounds.",
    ]
    if kit.radio == LORAWAN:
        now, later = (with_unit(costs[c].sum(), "s") for c in ("airtime_s_now", "airtime_s"))
        words.append(f"Together they would take {later} of airtime a day instead of {now}.")
    words.append(result.rival_in_words())
    if result.design.clocks and result.method == TIMED:
        even = f"Even intervals {'did better, with' if result.even_rmse < result.rmse else 'give'}"
        kept = "The intervals are even, as the history shows no clear gain from others."
        error = with_unit(result.even_rmse, recording.quantity.unit)
        words.append(kept if result.even else f"{even} {error}.")
    words += remarks(result.settings, result.design, recording, result.messages_per_round)
    return words + _on_limits(result) + _on_devices(result)


def remarks(
    settings: ReportingSettings, design: Design, recording: Recording, sent: float
) -> list[str]:
    """Sentences on what differs from the request: the way of reporting, or the messages `sent`."""
    kit = recording.equipment
    loss = float(kit.loss.mean())
    words = [f"{percent(loss)} of the messages are taken to be lost."] * (loss > 0)
    if design.clocks:
        beaten = f"On this history, {design.reports} readings beat reports on change."
        return words + [beaten] * (design.reports != settings.method)
    budget = settings.messages(kit.devices)
    stated = f"budget of {with_unit(budget, '')}"
    if settings.error and settings.budget is None:
        return words
    if design.heartbeats > budget:
        words.append(
            f"The heartbeat alone takes {a_round(design.heartbeats, 'message')}, which exceeds "
            f"the {stated}. Raise the budget, or set a longer heartbeat."
        )
    elif sent > OVER * budget and design.is_bounded:
        words.append(f"The {stated} was passed, as the bands and heartbeats are at their bounds.")
    elif sent > OVER * budget:
        words.append(
            f"The {stated} was passed, as the later rounds were busier. "
            "A larger share of history fits the table to them."
        )
    elif sent < UNDER * budget and not settings.error:
        words.append(f"The later rounds did not use up the {stated}.")
    return words


def _on_limits(result: "Schedule") -> list[str]:
    own, table = result.alerts[result.alerts["method"] == result.method], result.intervals
    if own.empty:
        return []
    recording, total = result.recording, int(own["excursions"].sum())
    delay = own["worst_delay_rounds"].max() * recording.step * recording.per_round
    longest = table.dropna(subset=["alert_low", "alert_high"], how="all")["heartbeat"].max()
    missed = (
        f"Of {counted(total, 'excursion')} past a limit, {own['missed'].sum():,} would be missed"
    )
    late = f", and the worst delay of an alert is {duration(delay)}" if delay >= 0 else ""
    return [
        f"{missed}{late}." if total else "No later reading passed a limit.",
        f"An alert waits at most one heartbeat, which is {duration(longest)}, and one more for "
        "each report that is lost.",
    ]


def _on_devices(result: "Schedule") -> list[str]:
    kit, table, words = result.recording.equipment, result.intervals, []
    if (finer := result.design.finer) > 1:
        words.append(f"The counts allow for {finer - 1:.0%} more changes, seen between rounds.")
    if table["offset"].notna().any():
        words.append("The score needs the offsets, which Zigbee and other stock devices lack.")
    if kit.radio == LORAWAN and result.recording.uplinks is None:
        words.append(f"With no log of uplinks, SF{result.settings.spreading_factor} is assumed.")
    if result.method == PREDICTOR:
        return words
    if not kit.radio:
        words.append("For years of battery on LoRaWAN, add `--device lorawan`.")
    known = table["model"] > ""
    if kit.radio == LORAWAN and not known.all():
        words.append(
            f"No model is known for {listed(table['device'][~known].unique())}, so they are taken "
            "to report on change, and get no downlinks; name it with `--device MODEL`."
        )
    timed = table[known & table["deadband"].isna()]
    if result.settings.method == ON_CHANGE and len(timed):
        names, what = (listed(timed[column].unique()) for column in ("model", "quantity"))
        words.append(f"{names} takes no deadband for {what}, so it gets an interval.")
    if len(untried := result.downlinks.query("not tried")):
        words.append(
            f"The bytes for {listed(untried['model'].unique())} were never tried on hardware, "
            "so try them on one device first."
        )
    return words


def action(result: "Schedule") -> str:
    """The one thing to do."""
    if not result.worthwhile:
        return "Change nothing."
    radio, how = result.recording.equipment.radio, "give each sensor its settings from schedule.csv"
    if result.method in _FIRST_STEPS:
        how = _FIRST_STEPS[result.method]
    elif len(result.downlinks):
        how = f"queue the downlinks in downlinks.csv, or {_APPLY}"
    elif radio == ZIGBEE:
        how = f"publish the requests in zigbee2mqtt.jsonl, or {_APPLY}"
    when = f"For {_who(result)}" if radio else "If messages cost you battery, airtime or money"
    return f"{when}, {how}."
