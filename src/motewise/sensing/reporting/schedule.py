"""How each sensor should report, chosen on a history and scored on later rounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.formatting import number
from motewise._runtime.progress import log, track
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.sensing.alerts.limits import Limits
from motewise.sensing.center.inputs import Budget, errors_by_quantity
from motewise.sensing.center.reporting import devices_of
from motewise.sensing.replay.deadband import held_run
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import Runs, any_of, heard
from motewise.sensing.replay.tables import EVEN, TIMED, by_sensor, score
from motewise.sensing.reporting.design import ReportingSettings, design
from motewise.sensing.reporting.result import Schedule as Schedule
from motewise.sensing.reporting.result import ScheduleSettings, reporting_table
from motewise.sensing.reporting.timed import unseen

_A_MISS = 1.1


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
        trials = {best.reports: (own := best.play(recording, center, None, advance))}
        if best.reports == TIMED and best.even:
            is_even = best.even is best.clocks
            trials[EVEN] = own if is_even else best.even.play(recording, center, unseen)
    note_misses(recording, chosen, own.runs)
    scores, table = score(recording, trials, best.reports), reporting_table(recording, best)
    columns = {}
    for name, run in own.runs.items():
        rules = table[table["quantity"] == name].set_index("id").reindex(recording.sensors["id"])
        columns[name] = {
            **{key: rules[key].to_numpy() for key in ("deadband", "heartbeat", "interval_rounds")},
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
        devices = devices_of(recording.sensors, name, recording.frames)
        ruled = np.isfinite(devices[:2]).any(axis=0)
        if name in recording.logged:
            sent.append(recording.logged[name][recording.cut :])
        else:
            sent.append(np.where(ruled, held_run(part, devices).polled, np.isfinite(part.truth)))
    return any_of(sent)
