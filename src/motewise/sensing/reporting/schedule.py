"""How each sensor should report, chosen on a history and scored on later rounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from motewise._runtime.formatting import number
from motewise._runtime.progress import log, track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.network.settings import EnergySettings
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import Budget, errors_by_quantity
from motewise.sensing.limits.table import Limits
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import Runs, heard
from motewise.sensing.replay.tables import EVEN, TIMED, Scores, by_sensor, score
from motewise.sensing.reporting import catalogue, wording
from motewise.sensing.reporting.costs import device_costs, live_days, promised, sent_now
from motewise.sensing.reporting.design import Design, ReportingSettings, design
from motewise.sensing.reporting.scope import read_scope
from motewise.sensing.reporting.table import listed_series, reporting_table
from motewise.sensing.reporting.zigbee import advised_requests

_A_MISS = 1.1
"""A stated error counts as missed at this multiple of it."""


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
    recording: Recording = field(repr=False)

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
        return reporting_table(self.recording, self.design, factor)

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
    def gainers(self) -> pd.DataFrame:
        """The rows of `devices` whose batteries would last plainly longer."""
        now, later = self.devices["battery_years_now"], self.devices["battery_years"]
        return self.devices[later > (1 + wording.WORTH_LIFE) * now]

    @property
    def years_gained(self) -> float:
        """The median gain in battery life of the `gainers`; 0 if there are none."""
        gains = self.gainers["battery_years"] - self.gainers["battery_years_now"]
        return float(gains.median()) if len(gains) else 0.0

    @property
    def worthwhile(self) -> bool:
        """Whether the table saves messages and, if the radio is known, batteries."""
        pays = self.years_gained > 0 or not self.recording.equipment.radio
        return self.saved >= wording.WORTH_SAVING and pays

    headline = property(wording.headline)
    sentences = property(wording.sentences)
    action = property(wording.action)

    @property
    def sentence(self) -> str:
        """The finding in plain words."""
        return " ".join([self.headline, *self.sentences])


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
    note_misses(recording, chosen, own.runs)
    scores, table = score(recording, trials, best.reports), reporting_table(recording, best)
    sent = promised(recording, best, own.runs, table)
    days = np.tile(live_days(recording), len(own.runs))[listed_series(recording)]
    table["messages_per_day"] = (sent / days).round(3)
    rounds = len(recording.later) / recording.per_round
    # The rival's devices would measure as often, so it is given the same allowance.
    scores.table["messages_per_round"] += sent.sum() / rounds - recording.messages(own.runs)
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
        sent=pd.DataFrame(heard(own.runs), recording.later.index, recording.later.columns),
        sent_now=pd.DataFrame(now, recording.later.index, recording.later.columns),
        messages_now=float(counts.sum() / rounds),
        devices=device_costs(recording, table, counts, *costs),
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
