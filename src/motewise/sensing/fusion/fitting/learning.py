"""From stored rounds to a patch's model, with its filter brought up to the present."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.faults.stuck import Repeats, beyond_belief
from motewise.sensing.fusion.fitting.fit import fit_model, sketch_model
from motewise.sensing.fusion.geometry import Patch, nearest
from motewise.sensing.fusion.model import Scale
from motewise.sensing.fusion.tracking import Track, assimilate, forecast, stationary
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.fit


class Record(NamedTuple):
    """Rounds to learn from, with the readings of stuck and wild sensors left out."""

    times: Floats
    readings: Floats
    scale: Scale


def clean_record(positions: Floats, rows: Floats, now: float, stuck_after: int) -> Record | None:
    """The record in `rows` of a time and each sensor's reading; None if nothing ever varied."""
    times, readings = rows[:, 0], rows[:, 1:]
    _, stuck = Repeats.none(len(positions)).after(readings, stuck_after)
    readings = np.where(stuck, np.nan, readings)
    readings[beyond_belief(positions, readings)] = np.nan
    seen = np.isfinite(readings)
    values = readings[seen]
    if not len(values) or values.min() == values.max():
        return None
    base, top = np.quantile(values, [0.001, 0.999])
    span = float(top - base or np.ptp(values))
    busy = seen.any(axis=1)
    step = np.median(np.diff(times[busy])) if busy.sum() > 1 else now - times[busy][0]
    return Record(times[busy], readings[busy], Scale(float(base), span, float(step)))


def learn(positions: Floats, patch: Patch, record: Record, now: float, thorough: bool) -> Track:
    """Fit one patch, or only sketch it, and replay its latest rounds."""
    places, readings = positions[patch.sensors], record.readings[:, patch.sensors]
    if np.isnan(readings).all():
        # Nothing was ever heard here, so the nearest sensors that were stand in at the edge.
        heard = np.flatnonzero(np.isfinite(record.readings).any(axis=0))
        stand_ins = heard[nearest(positions[heard], places, 4)]
        readings[:, -len(stand_ins) :] = record.readings[:, stand_ins]
    counts = np.isfinite(readings).sum(axis=1)
    times, readings, counts = record.times[counts > 0], readings[counts > 0], counts[counts > 0]
    fit = fit_model if thorough and len(times) >= _RULES.fewest_rounds else sketch_model
    replayed = np.cumsum(counts[::-1]) <= _RULES.replayed_readings * len(places)
    first = len(times) - min(int(replayed.sum()), _RULES.replayed_rounds)
    done, last = stationary(fit(places, times, readings, record.scale)), times[first]
    for time, row in zip(times[first:], readings[first:], strict=True):
        checkpoint()
        done, last = assimilate(forecast(done, time, time - last), row)[0], time
    # The model was fitted to these very rounds, so their calm proves nothing.
    wary = done.adaptation._replace(
        volatility=max(done.adaptation.volatility, 1.0), width=TUNING.adaptation.first_width
    )
    return forecast(done._replace(adaptation=wary), now, now - last)


def relearn(
    positions: Floats, patch: Patch, rows: Floats, now: float, stuck_after: int, thorough: bool
) -> Track | None:
    """`learn` one patch from its own columns of `rows` alone; None if they never varied."""
    places, own_rows = positions[patch.sensors], rows[:, np.append(0, 1 + patch.sensors)]
    record = clean_record(places, own_rows, now, stuck_after)
    alone = Patch(np.arange(len(places)), patch.core)
    return None if record is None else learn(places, alone, record, now, thorough)
