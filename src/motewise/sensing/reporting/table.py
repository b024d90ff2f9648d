"""The reporting table: what each sensor is to be told."""

import numpy as np
import pandas as pd

from motewise.readings.rounds import MEAN_MONTH, usual_step
from motewise.readings.times import DAY
from motewise.sensing.limits.table import SIDES
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.scores import any_of
from motewise.sensing.replay.tables import POLLED, TIMED
from motewise.sensing.reporting.design import Design


def reporting_table(recording: Recording, design: Design, factor: float = 1) -> pd.DataFrame:
    """A row for each sensor and each quantity that it has. Times are in seconds."""
    step, kit = usual_step(np.concatenate(recording.times)), recording.equipment
    ids, fleet, frames = recording.sensors["id"], design.fleet(recording, factor), []
    for name, part in recording.parts.items():
        (deadband, heartbeat, offsets), stock = np.full((2, 3, len(ids)), np.nan)
        if clocks := design.clocks:
            heartbeat[clocks.timed] = step * clocks.timetable.intervals
            offsets[clocks.timed] = step * clocks.timetable.offsets if clocks.aligned else np.nan
            reports = np.where(clocks.timed, TIMED, POLLED)
        else:
            own = fleet[name]
            deadband, heartbeat, stock = *own[:2], stock if own.stock is None else own.stock
            reports = np.where(np.isinf(deadband), TIMED, design.reports)
        limits = np.where(np.isnan(stock[:2]), part.limits, stock[:2])
        table = recording.sensors[["id"]].assign(
            quantity=name,
            unit=part.quantity.unit,
            reports=reports,
            deadband=deadband,
            heartbeat=heartbeat.round(6),
            offset=offsets.round(6),
            least_interval=stock[2],
            every=pd.Series(heartbeat / step).map(lambda one: _span(one, step), "ignore").array,
            **dict(zip(SIDES, limits, strict=True)),
            resolution=part.resolution.round(9),
            loss=kit.loss.round(4),
            device=ids.to_numpy()[kit.owners],
            model=kit.names,
            radio=kit.radio,
        )
        frames.append(table.replace([np.inf, -np.inf], np.nan))
    return pd.concat(frames, ignore_index=True)[listed_series(recording)].reset_index(drop=True)


def listed_series(recording: Recording) -> np.ndarray:
    """Which of `Recording.stacked` have a row. A sensor that was never read has all of its rows."""
    has = [part.has for part in recording.parts.values()]
    return np.ravel(has | ~any_of(has))


def _span(rounds: float, step: float) -> str:
    """A number of rounds as a length of time, such as `4 h 30 min`."""
    months = round(step / MEAN_MONTH)
    if months and abs(step - months * MEAN_MONTH) < 2.5 * DAY and step % (7 * DAY):
        return f"{rounds * months:g} month{'s' * (rounds * months > 1)}"
    days, hours, minutes, *_ = pd.Timedelta(seconds=(total := round(rounds * step, 6))).components
    parts = {"d": days, "h": hours, "min": minutes, "s": total % 60}
    return " ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)
