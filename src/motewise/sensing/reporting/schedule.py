"""How each sensor should report, chosen on a history and scored on later rounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.formatting import number, with_unit
from motewise._runtime.progress import log, track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.readings.rounds import MEAN_MONTH, usual_step
from motewise.readings.times import DAY
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import Budget, errors_by_quantity
from motewise.sensing.center.reporting import devices_of
from motewise.sensing.limits.table import Limits
from motewise.sensing.replay.deadband import held_run
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import Runs, any_of, heard
from motewise.sensing.replay.tables import (
    EVEN,
    ON_CHANGE,
    POLLED,
    PREDICTOR,
    TIMED,
    Scores,
    by_sensor,
    score,
)
from motewise.sensing.reporting.budget import OVER, UNDER
from motewise.sensing.reporting.design import Design, ReportingSettings, design
from motewise.sensing.reporting.zigbee import zigbee_requests

_A_MISS = 1.1
"""A stated error counts as missed at this multiple of it."""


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
            spans = self.intervals.dropna(subset="every").sort_values("heartbeat")["every"]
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
        table = recording.sensors[["id"]].assign(
            quantity=name,
            unit=part.quantity.unit,
            reports=reports,
            deadband=deadband,
            heartbeat=np.round(rounds * step, 6),
            offset=np.round(offsets * step, 6),
            least_interval=np.where(np.isnan(deadband), np.nan, round(step, 6)),
            every=pd.Series(rounds).map(lambda one: _span(one, step), "ignore").to_numpy(),
        )
        frames.append(table[own])
    return pd.concat(frames, ignore_index=True)


def _span(rounds: float, step: float) -> str:
    """A number of rounds as a length of time, such as `4 h 30 min`."""
    months = round(step / MEAN_MONTH)
    if months and abs(step - months * MEAN_MONTH) < 2.5 * DAY and step % (7 * DAY):
        return f"{rounds * months:g} month{'s' * (rounds * months > 1)}"
    days, hours, minutes, *_ = pd.Timedelta(seconds=(total := round(rounds * step, 6))).components
    parts = {"d": days, "h": hours, "min": minutes, "s": total % 60}
    return " ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)


@one_thread()
def schedule_reports(
    sensors: Source | None,
    readings: Readings,
    *,
    budget: Budget | None = None,
    error: float | Mapping[str, float] | None = None,
    method: str = "on-change",
    history_share: float | str = 0.6,
    limits: Limits | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> Schedule:
    """Choose each sensor's deadband, heartbeat and offset, and score them on later rounds.

    Args:
        budget: Messages a round: a count, or a share of the sensors. The default is "20%".
        error: The RMS error to aim for instead, or one for each quantity.
        method: "on-change" for stock devices, "predictor" for devices that run the exported C, or
            "timed" for those that only have a clock.
        limits: Alert limits by zone or id. A sensor that comes near one gets a narrower band.
        **settings: Other fields of `ScheduleSettings`.

    >>> import motewise
    >>> _, readings = motewise.built_in_plant()
    >>> schedule = schedule_reports(None, readings.iloc[:120, :8], budget="20%")
    >>> schedule.reports, len(schedule.intervals)
    ('on-change', 8)
    """
    named = {"budget": budget, "error": error, "method": method, "history_share": history_share}
    chosen = ScheduleSettings.parse(named | settings)
    recording = Recording.read(sensors, readings, read, chosen, limits)
    now = _sent_now(recording)
    with track("Scheduling", 2 * len(recording.later)) as advance:
        best, center = design(recording, chosen), recording.fit(chosen.center)
        advance(len(recording.later))
        trials = {best.reports: (own := best.play(recording, center, advance))}
        if best.reports == TIMED and best.even:
            is_even = best.even is best.clocks
            trials[EVEN] = own if is_even else best.even.play(recording, center)
    note_misses(recording, chosen, own.runs)
    scores, table = score(recording, trials, best.reports), reporting_table(recording, best)
    columns = {}
    for name, run in own.runs.items():
        rules = table[table["quantity"] == name].set_index("id").reindex(recording.sensors["id"])
        columns[name] = {
            **{key: rules[key].to_numpy() for key in ("deadband", "heartbeat")},
            "messages_per_round": run.polled.mean(axis=0),
            "rmse": run.rmse_along(0),
            "deadband_rmse": scores.rival[name].rmse_along(0),
        }
        if EVEN in trials:
            columns[name]["even_rmse"] = trials[EVEN].runs[name].rmse_along(0)
    return Schedule(
        **vars(scores),
        settings=chosen,
        intervals=table,
        sensors=by_sensor(recording, columns),
        start=recording.past.index[0],
        sent=pd.DataFrame(heard(own.runs), recording.later.index, recording.later.columns),
        sent_now=pd.DataFrame(now, recording.later.index, recording.later.columns),
        center=center,
        design=best,
        recording=recording,
    )


def note_misses(recording: Recording, chosen: ReportingSettings, runs: Runs) -> None:
    """Warn of a stated error that was missed, and of a sensor that causes most of an error."""
    recording.note_worst_sensor(runs)
    errors = errors_by_quantity(chosen.error, list(runs)) or ()
    for (name, run), error in zip(runs.items(), errors, strict=False):
        if error and run.rmse > _A_MISS * error:
            stated = f"{error:g}" + f" for {name}" * (len(runs) > 1)
            log.warning(f"The stated error of {stated} was missed: it is {number(run.rmse)}.")


def _sent_now(recording: Recording) -> Bools:
    sent = []
    for name, part in recording.parts.items():
        devices = devices_of(recording.sensors, name, recording.rounds)
        ruled = np.isfinite(devices[:2]).any(axis=0)
        if name in recording.logged:
            sent.append(recording.logged[name][recording.cut :])
        else:
            sent.append(np.where(ruled, held_run(part, devices).polled, np.isfinite(part.truth)))
    return any_of(sent)
