"""How each sensor should report, chosen on a history and scored on later rounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from motewise._runtime.errors import listed
from motewise._runtime.formatting import counted, duration, joined, percent, with_unit
from motewise._runtime.progress import track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.network.batteries import SHELF_YEARS
from motewise.network.settings import EnergySettings
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import Budget
from motewise.sensing.limits.table import Limits
from motewise.sensing.replay.recording import LORAWAN, ZIGBEE
from motewise.sensing.replay.scores import any_of, sent_by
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
from motewise.sensing.reporting import catalogue
from motewise.sensing.reporting.costs import device_costs, promised, sent_now
from motewise.sensing.reporting.design import Design, ReportingSettings, design
from motewise.sensing.reporting.scope import read_scope
from motewise.sensing.reporting.zigbee import advised_requests

WORTH_SAVING, WORTH_LIFE = 0.1, 0.05
"""The least share of the messages, and of a battery's life, that is worth a change."""

_NAMED = 3
_APPLY = "run `motewise serve --apply schedule.csv`"
_FIRST_STEPS = {
    PREDICTOR: "build the firmware with the predictor's C",
    POLLED: "poll the sensors with `motewise serve`",
}


class ScheduleSettings(ReportingSettings):
    """The settings of `schedule_reports`.

    >>> ScheduleSettings(heartbeat="2h").heartbeat
    7200.0
    """

    method: Literal["on-change", "predictor", "timed"] = "on-change"
    """What the devices can do. With on-change, clocks or polls are used if clearly better."""
    energy: EnergySettings = Field(default_factory=EnergySettings)
    spreading_factor: int = Field(10, ge=7, le=12)
    """That of LoRaWAN devices for which no log tells it."""
    region: Literal["EU868", "US915"] = "EU868"
    """Their region, if no log tells it."""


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
    """The table for the devices: id, quantity, unit, reports, deadband, heartbeat and more."""
    sensors: pd.DataFrame
    """By sensor and quantity: deadband, heartbeat, messages_per_round, rmse, deadband_rmse."""
    start: pd.Timestamp
    """Offsets count from here in the replay. On site, any start that all sensors share will do."""
    sent: pd.DataFrame
    """Later rounds by ids: who sent a message."""
    sent_now: pd.DataFrame
    """The same by the sensors table's own deadbands, in a log on change, or else every reading."""
    messages_now: float
    """A round, counted from the readings' own times or from frame counters."""
    devices: pd.DataFrame
    """By device: now_per_day, messages_per_day, and battery_years and airtime_s, with `_now`."""
    center: FusionCenter = field(repr=False)
    """A fusion center that knows how the devices report."""
    design: Design = field(repr=False)

    @property
    def reports(self) -> str:
        """on-change, predictor, timed or polled."""
        return self.method

    @cached_property
    def requests(self) -> list[dict[str, Any]]:
        """The table as Zigbee2MQTT's requests, for the quantities that Zigbee has."""
        return advised_requests(self.intervals)

    @cached_property
    def downlinks(self) -> pd.DataFrame:
        """The table as commands to LoRaWAN devices of known models: id, model, port, hex, tried."""
        return catalogue.downlinks(self.intervals)

    def retuned(self, factor: float) -> pd.DataFrame:
        """`intervals` with all deadbands scaled by the `factor` of a `BudgetKeeper`."""
        return self.design.table(self.recording, factor)

    @property
    def saved(self) -> float:
        """The share of `messages_now` that is saved; negative if more are sent."""
        return 1 - self.messages_per_round / self.messages_now if self.messages_now else 0.0

    @property
    def even(self) -> bool:
        """Whether the sensors are timed, and no uneven timetable did clearly better."""
        return (
            self.method == TIMED and bool(best := self.design.clocks) and best is self.design.even
        )

    @property
    def even_rmse(self) -> float:
        """The first quantity's error with even intervals; NaN unless the sensors are timed."""
        return float(next(iter(self.table["rmse"][self.table["method"] == EVEN]), np.nan))

    @property
    def reports_per_round(self) -> float:
        """The readings that come unasked."""
        return self.messages_per_round - 2 * self.polls_per_round

    @property
    def gainers(self) -> pd.DataFrame:
        """The rows of `devices` whose batteries would last plainly longer."""
        now, later = self.devices["battery_years_now"], self.devices["battery_years"]
        return self.devices[later > (1 + WORTH_LIFE) * now]

    @property
    def years_gained(self) -> float:
        """The median gain in battery life of the `gainers`; 0 if there are none."""
        gains = self.gainers["battery_years"] - self.gainers["battery_years_now"]
        return float(gains.median()) if len(gains) else 0.0

    @property
    def worthwhile(self) -> bool:
        """Whether the table saves messages and, if the radio is known, batteries."""
        pays = self.years_gained > 0 or not self.recording.equipment.radio
        return self.saved >= WORTH_SAVING and pays

    @property
    def headline(self) -> str:
        """What sending less buys, or that it buys nothing."""
        radio, costs = self.recording.equipment.radio, self.devices
        if self.saved < WORTH_SAVING:
            return "The devices already send about as little as this table would, or less."
        saving = f"{percent(self.saved)} of the messages"
        if len(gainers := self.gainers):
            years = self.years_gained, *gainers[["battery_years_now", "battery_years"]].median()
            gain, now, later = (with_unit(one, "", 2) for one in years)
            gains = f"gains {gain} years of battery, from {now} to {later}, for {self._who()}"
            if 2 * len(gainers) < len(costs):
                return f"For most devices, saving {saving} buys no battery life. It {gains}."
            return f"Saving {saving} {gains}."
        if radio == LORAWAN:
            why = f", since the cells reach their shelf life of {SHELF_YEARS:g} years as it is"
            is_full = (costs["battery_years_now"].dropna() > SHELF_YEARS / (1 + WORTH_LIFE)).all()
            return f"Saving {saving} buys no battery life{why * bool(is_full)}."
        where = "On Zigbee" if radio else "If these are Zigbee devices"
        return f"{where}, saving {saving} buys next to no battery life."

    @property
    def sentences(self) -> list[str]:
        """What follows the headline: first the gains and the errors, and then what to know."""
        recording, costs = self.recording, self.devices
        now, later = (with_unit(costs[c].mean(), "") for c in ("now_per_day", "messages_per_day"))
        words = [
            f"A device would send {later} messages a day on average, where it now sends {now}.",
            f"Estimates would have an RMS error of {self.errors_in_words()}."
            if self.quantities["rmse"].any()
            else "No round's reading would be lost, and what lies between rounds is not scored.",
            self.rival_in_words(),
        ]
        if recording.equipment.radio == LORAWAN:
            now, later = (with_unit(costs[c].sum(), "s") for c in ("airtime_s_now", "airtime_s"))
            words.append(f"The fleet would take {later} of airtime a day instead of {now}.")
        if self.even:
            words.append("The intervals are even, as the history shows no clear gain from others.")
        elif self.even_rmse >= 0:
            verb = "did better, with" if self.even_rmse < self.rmse else "give"
            error = with_unit(self.even_rmse, recording.quantity.unit)
            words.append(f"Even intervals {verb} {error}.")
        words += self.design.remarks(recording, self.settings, self.messages_per_round)
        return words + self._on_limits() + self._on_devices()

    @property
    def action(self) -> str:
        """The one thing to do."""
        if not self.worthwhile:
            return "Change nothing."
        radio, how = self.recording.equipment.radio, "apply the settings in schedule.csv"
        if self.method in _FIRST_STEPS:
            how = _FIRST_STEPS[self.method]
        elif len(self.downlinks):
            how = f"queue the downlinks in downlinks.csv, or {_APPLY}"
        elif radio == ZIGBEE:
            how = f"publish the requests in zigbee2mqtt.jsonl, or {_APPLY}"
        when = f"For {self._who()}" if radio else "If messages cost you battery, airtime or money"
        return f"{when}, {how}."

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        return " ".join([self.headline, *self.sentences])

    def _who(self) -> str:
        """The devices that gain, by name if they are few."""
        names, total = self.gainers["id"], counted(len(self.devices), "device")
        return joined([*names]) if len(names) <= _NAMED else f"{len(names):,} of the {total}"

    def _on_limits(self) -> list[str]:
        own, table = self.alerts[self.alerts["method"] == self.method], self.intervals
        if own.empty:
            return []
        recording, total = self.recording, int(own["excursions"].sum())
        delay = own["worst_delay_rounds"].max() * recording.step * recording.per_round
        longest = table.dropna(subset=["alert_low", "alert_high"], how="all")["heartbeat"].max()
        missed = f"Alerts would miss {own['missed'].sum():,} of {counted(total, 'excursion')}"
        late = f", and the worst delay is {duration(delay)}" if delay >= 0 else ""
        return [
            f"{missed}{late}." if total else "No later reading passed a limit.",
            f"An alert waits at most one heartbeat, which is {duration(longest)}, and one more for "
            "each report that is lost.",
        ]

    def _on_devices(self) -> list[str]:
        kit, table, words = self.recording.equipment, self.intervals, []
        if (finer := self.design.finer) > 1:
            words.append(f"The counts allow for {finer - 1:.0%} more changes, seen between rounds.")
        if table["offset"].notna().any():
            words.append("The score needs the offsets, which Zigbee and other stock devices lack.")
        if kit.radio == LORAWAN and self.recording.uplinks is None:
            words.append(f"With no log of uplinks, SF{self.settings.spreading_factor} is assumed.")
        if self.method == PREDICTOR:
            return words
        if not kit.radio:
            words.append("For years of battery on LoRaWAN, add `--device lorawan`.")
        known = table["model"] > ""
        if kit.radio == LORAWAN and not known.all():
            words.append(
                f"No model is known for {listed(table['device'][~known].unique())}, so they are "
                "taken to report on change, and get no downlinks; name it with `--device MODEL`."
            )
        timed = table[known & table["deadband"].isna()]
        if self.settings.method == ON_CHANGE and len(timed):
            names, what = (listed(timed[column].unique()) for column in ("model", "quantity"))
            words.append(f"{names} takes no deadband for {what}, so it gets an interval.")
        if len(untried := self.downlinks.query("not tried")):
            words.append(
                f"The bytes for {listed(untried['model'].unique())} were never tried on hardware, "
                "so try them on one device first."
            )
        return words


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
    """Choose each sensor's deadband and heartbeat, and score them on later rounds.

    Args:
        budget: Messages a round: a count, or a share of the sensors. The default is "20%".
        error: The RMS error to aim for instead, or one for each quantity.
        method: "on-change" for stock devices, "predictor" for devices that run the exported C, or
            "timed" for those that only have a clock.
        limits: Alert limits by zone or id. A sensor that comes near one gets a narrower band.
        **settings: Other fields of `ScheduleSettings`, such as `device` and `loss`.

    >>> import motewise
    >>> _, readings = motewise.built_in_plant()
    >>> schedule = schedule_reports(None, readings.iloc[:120, :8], budget="20%")
    >>> schedule.reports, len(schedule.intervals)
    ('on-change', 8)
    """
    named = {"budget": budget, "error": error, "method": method, "history_share": history_share}
    chosen = ScheduleSettings.parse(named | settings)
    recording = read_scope(sensors, readings, read, chosen, limits, is_advice=True)
    now, counts = sent_now(recording)
    with track("Scheduling", 2 * len(recording.later)) as advance:
        best, center = design(recording, chosen), recording.fit(chosen.center)
        advance(len(recording.later))
        trials = {best.reports: (own := best.play(recording, center, advance))}
        if best.reports == TIMED and best.even:
            is_even = best.even is best.clocks
            trials[EVEN] = own if is_even else best.even.play(recording, center)
    recording.note_misses(own.runs, chosen.error)
    rounds, marks = len(recording.later) / recording.per_round, sent_by(own.runs)
    table, sent = promised(recording, best, own.runs)
    scores = score(recording, trials, best.reports, sent / rounds - recording.messages(marks))
    costs = chosen.energy, chosen.spreading_factor, chosen.region
    columns = {}
    for name, run in own.runs.items():
        rules = table[table["quantity"] == name].set_index("id").reindex(recording.sensors["id"])
        columns[name] = {
            **{key: rules[key].to_numpy() for key in ("deadband", "heartbeat")},
            "messages_per_round": recording.per_round * run.sent.mean(axis=0),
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
        sent=pd.DataFrame(any_of(marks), recording.later.index, recording.later.columns),
        sent_now=pd.DataFrame(now, recording.later.index, recording.later.columns),
        messages_now=float(counts.sum() / rounds),
        devices=device_costs(recording, table, counts, *costs),
        center=center,
        design=best,
    )
