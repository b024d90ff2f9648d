"""What `schedule_reports` gives: the table for the devices, and its scores."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.formatting import with_unit
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.silence.logs import MONTH, usual_step
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.tables import EVEN, ON_CHANGE, POLLED, PREDICTOR, TIMED, Scores
from motewise.sensing.reporting.budget import OVER, UNDER
from motewise.sensing.reporting.design import Design, ReportingSettings
from motewise.sensing.reporting.zigbee import zigbee_requests
from motewise.sensing.times import DAY


class ScheduleSettings(ReportingSettings):
    """The settings of `schedule_reports`.

    >>> ScheduleSettings(heartbeat="2h").heartbeat
    7200.0
    """

    method: Literal["on-change", "predictor", "timed"] = "on-change"
    """What the devices can do. With on-change, clocks or polls are used if clearly better."""


@dataclass(frozen=True)
class Schedule(Scores):
    """The result of `schedule_reports`. Its `method` is the way of reporting that was chosen.

    >>> import motewise
    >>> readings = motewise.built_in_plant()[1].iloc[:30, :4]
    >>> motewise.schedule_reports(None, readings, budget=1, method="timed").intervals["every"][0]
    '1 h'
    """

    settings: ScheduleSettings
    intervals: pd.DataFrame
    """The table for the devices: id, quantity, unit, reports, deadband, heartbeat, offset."""
    sensors: pd.DataFrame
    """By sensor and quantity: deadband, heartbeat, messages_per_round, rmse, deadband_rmse."""
    start: pd.Timestamp
    """Offsets count from here in the replay. On site, any start that all sensors share will do."""
    sent: pd.DataFrame
    """Later rounds by ids: who sent a message."""
    sent_now: pd.DataFrame
    """The same by the sensors table's own deadbands, in a log on change, or else every reading."""
    center: FusionCenter = field(repr=False)
    """A fusion center that knows how the devices report."""
    design: Design = field(repr=False)
    recording: Recording = field(repr=False)

    @property
    def reports(self) -> str:
        """on-change, predictor, timed or polled."""
        return self.method

    @property
    def requests(self) -> list[dict[str, Any]]:
        """The table as Zigbee2MQTT's requests, for the quantities that Zigbee has."""
        return zigbee_requests(self.intervals)

    def retuned(self, factor: float) -> pd.DataFrame:
        """`intervals` with all deadbands scaled by the `factor` of a `BudgetKeeper`."""
        return reporting_table(self.recording, self.design, factor)

    @property
    def messages_now(self) -> float:
        return float(self.sent_now.to_numpy().sum(axis=1).mean())

    @property
    def saved(self) -> float:
        """The share of `messages_now` that is saved; negative if more are sent."""
        return 1 - self.messages_per_round / self.messages_now if self.messages_now else 0.0

    @property
    def even(self) -> bool:
        """Whether the sensors are timed, and no uneven timetable did clearly better."""
        return self.method == TIMED and self.design.clocks is self.design.even

    @property
    def even_rmse(self) -> float:
        """The first quantity's error with even intervals; NaN unless the sensors are timed."""
        return float(next(iter(self.table["rmse"][self.table["method"] == EVEN]), np.nan))

    @property
    def reports_per_round(self) -> float:
        """The readings that come unasked."""
        return self.messages_per_round - 2 * self.polls_per_round

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        sent = self.messages_per_round
        how = {
            ON_CHANGE: "Reporting on change with these deadbands",
            PREDICTOR: "With the predictor on the devices, reporting",
            POLLED: "Polling",
        }.get(self.method)
        if how is None:
            spans = self.intervals.dropna(subset="every").sort_values("interval_rounds")["every"]
            how = "Reporting every " + " to ".join(dict.fromkeys([spans.iloc[0], spans.iloc[-1]]))
        words = [
            f"{how} takes {a_round(sent, 'message')} instead of "
            f"{with_unit(self.messages_now, '')}, at an RMS error of {self.errors_in_words()} on "
            "later rounds.",
            self.rival_in_words(),
        ]
        if self.method == TIMED:
            even = f"Even intervals {'did better, with' if self.even_rmse < self.rmse else 'give'}"
            kept = "The intervals are even, as the history shows no clear gain from others."
            error = with_unit(self.even_rmse, self.recording.quantity.unit)
            words.append(kept if self.even else f"{even} {error}.")
        return " ".join([*words, *remarks(self.settings, self.design, self.recording, sent)])


def a_round(amount: float, noun: str) -> str:
    """As in "2.5 messages a round"."""
    text = with_unit(amount, "")
    return f"{text} {noun}{'s' * (text != '1')} a round"


def remarks(
    settings: ReportingSettings, design: Design, recording: Recording, sent: float
) -> list[str]:
    """Sentences on what differs from the request: the way of reporting, or the messages `sent`."""
    if design.reports != settings.method:
        return [f"On this history, {design.reports} readings beat reports on change."]
    budget = settings.messages(len(recording.sensors))
    if design.clocks or settings.error or UNDER * budget <= sent <= OVER * budget:
        return []
    stated = f"budget of {with_unit(budget, '')}"
    if sent < budget:
        return [f"The later rounds were too calm to use up the {stated}."]
    return [
        f"The {stated} was passed, as the later rounds were busier. "
        "A larger share of history fits the table to them."
    ]


def reporting_table(recording: Recording, design: Design, factor: float = 1) -> pd.DataFrame:
    """A row for each sensor and each quantity that it has. Times are in seconds."""
    step = usual_step(np.concatenate(recording.times))
    frames: list[pd.DataFrame] = []
    count, fleet = len(recording.sensors), design.fleet(recording, factor)
    has = np.array([np.isfinite(part.history).any(axis=0) for part in recording.parts.values()])
    for (name, part), own in zip(recording.parts.items(), has | ~has.any(axis=0), strict=True):
        deadband, rounds, offsets = np.full((3, count), np.nan)
        if clocks := design.clocks:
            rounds[clocks.timed], offsets[clocks.timed] = clocks.timetable
            reports = np.where(clocks.timed, TIMED, POLLED)
        else:
            deadband, heartbeat, _ = fleet[name]
            rounds, reports = heartbeat / step, np.full(count, design.reports)
            offsets = np.floor(rounds * np.arange(count) / count)
        columns = {"id": recording.sensors["id"], "quantity": name, "unit": part.quantity.unit}
        columns |= {"reports": reports, "deadband": deadband}
        columns |= {"heartbeat": _seconds(rounds, step), "offset": _seconds(offsets, step)}
        columns |= {"least_interval": np.where(np.isnan(deadband), np.nan, round(step, 6))}
        columns |= {"every": [_span(one, step) if one > 0 else None for one in rounds.tolist()]}
        columns |= {"interval_rounds": rounds.round(6), "offset_rounds": offsets}
        columns |= {"interval_seconds": columns["heartbeat"], "offset_seconds": columns["offset"]}
        frames.append(pd.DataFrame(columns)[own])
    return pd.concat(frames, ignore_index=True)


def _seconds(rounds: Floats, step: float) -> Floats:
    return np.asarray((rounds * step).round(6))


def _span(rounds: float, step: float) -> str:
    """A number of rounds as a length of time, such as `4 h 30 min`."""
    months = round(step / MONTH)
    if months and abs(step - months * MONTH) < 2.5 * DAY and step % (7 * DAY):
        return f"{rounds * months:g} month{'s' * (rounds * months > 1)}"
    days, hours, minutes, *_ = pd.Timedelta(seconds=(total := round(rounds * step, 6))).components
    parts = {"d": days, "h": hours, "min": minutes, "s": total % 60}
    return " ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)
