"""From stored rounds to a patch's model, with its filter brought up to the present."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.error_codes import find_error_codes
from motewise._runtime.threads import checkpoint
from motewise.sensing.fusion.faults.extremes import beyond_belief, lone_noise, own_levels
from motewise.sensing.fusion.faults.stuck import PROVEN, Repeats
from motewise.sensing.fusion.fitting.fit import fit_model, sketch_model
from motewise.sensing.fusion.fitting.locating import locate
from motewise.sensing.fusion.geometry import Patch, nearest
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.model import Model, Scale
from motewise.sensing.fusion.tracking import Track, assimilate, forecast, stationary
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.fit
_STAND_INS = 4


class Record(NamedTuple):
    """Rounds to learn from."""

    times: Floats
    readings: Floats
    """What a filter would have been given: all but error codes and runs known to be stuck."""
    typical: Floats
    """What is fitted: without whole stuck runs, and without what is beyond belief."""
    scale: Scale


def clean_record(layout: Layout, rows: Floats, now: float, stuck_after: int) -> Record | None:
    """The record in `rows` of a time and each sensor's reading; None if nothing ever varied."""
    # The first rounds of a center without history had no context to show their codes.
    times, readings = rows[:, 0], np.where(find_error_codes(rows[:, 1:]), np.nan, rows[:, 1:])
    _, marks = Repeats.none(len(layout.floors)).after(readings, stuck_after)
    typical, readings[marks == PROVEN] = np.where(marks, np.nan, readings), np.nan
    typical[beyond_belief(layout, typical)] = np.nan
    seen = np.isfinite(typical)
    values = typical[seen]
    if not len(values) or values.min() == values.max():
        return None
    base, top = np.quantile(values, [0.001, 0.999])
    span = float(top - base or np.ptp(values))
    busy = np.isfinite(readings).any(axis=1)
    step = np.median(np.diff(times[busy])) if busy.sum() > 1 else now - times[busy][0]
    return Record(times[busy], readings[busy], typical[busy], Scale(float(base), span, float(step)))


def learn(layout: Layout, patch: Patch, record: Record, now: float, thorough: bool) -> Track:
    """Fit one patch, or only sketch it, and replay its latest rounds."""
    readings, typical = record.readings[:, patch.sensors], record.typical[:, patch.sensors]
    if np.isnan(typical).all():
        # Nothing was ever heard here, so the nearest sensors that were stand in at the edge.
        heard, places = np.flatnonzero(np.isfinite(record.typical).any(axis=0)), layout.stacked()
        near = heard[nearest(places[heard], places[patch.sensors], _STAND_INS)]
        readings[:, -len(near) :] = typical[:, -len(near) :] = record.typical[:, near]
    model = _fit(layout.take(patch.sensors), record, typical, thorough)
    counts = np.isfinite(readings).sum(axis=1)
    times, readings, counts = record.times[counts > 0], readings[counts > 0], counts[counts > 0]
    replayed = np.cumsum(counts[::-1]) <= _RULES.replayed_readings * len(patch.sensors)
    first = len(times) - min(int(replayed.sum()), _RULES.replayed_rounds)
    done, last = stationary(model), times[first]
    for time, row in zip(times[first:], readings[first:], strict=True):
        checkpoint()
        done, last = assimilate(forecast(done, time, time - last), row)[0], time
    # The model was fitted to these very rounds, so their calm proves little, unless they are
    # mostly gaps: then it owes more to its cautious priors.
    least = np.isfinite(typical).mean() if model.rounds else 1.0
    wary = done.adaptation._replace(
        volatility=max(done.adaptation.volatility, float(least)),
        width=TUNING.adaptation.first_width,
    )
    return forecast(done._replace(adaptation=wary), now, now - last)


def _fit(layout: Layout, record: Record, typical: Floats, thorough: bool) -> Model:
    """A patch's model. A lone noisy sensor is added afterwards, or all would seem noisy."""
    levels, noise = own_levels(layout.floors, typical), lone_noise(typical)
    quiet = np.where(noise > 0, np.nan, typical)
    busy = np.isfinite(quiet).any(axis=1)
    times, quiet = record.times[busy], quiet[busy]
    if thorough and len(times) >= _RULES.fewest_rounds:
        model = fit_model(locate(layout, quiet), times, quiet, record.scale, levels)
    else:
        model = sketch_model(layout, times, quiet, record.scale, levels)
    layers = model.layers.copy()
    layers[3] += np.diag((noise / model.unit_at(model.cycle[0])) ** 2)
    return replace(model, layers=layers)


def relearn(
    layout: Layout, patch: Patch, rows: Floats, now: float, stuck_after: int, thorough: bool
) -> Track | None:
    """`learn` one patch from its own columns of `rows` alone; None if they never varied."""
    layout, own_rows = layout.take(patch.sensors), rows[:, np.append(0, 1 + patch.sensors)]
    record = clean_record(layout, own_rows, now, stuck_after)
    alone = Patch(np.arange(len(patch.sensors)), patch.core)
    return None if record is None else learn(layout, alone, record, now, thorough)


def next_fit(rounds: int, history: Floats, memory: int, thorough: bool) -> int:
    """A sketch is soon redone. A fit lasts until much is new, or `memory` turns over."""
    if not thorough:
        return rounds + min(3 * rounds + 1, _RULES.sketched_rounds // 2)
    # A full round of history outweighs several rounds of polls.
    full_rounds = int(np.isfinite(history[:, 1:]).sum()) // (history.shape[1] - 1)
    wait = int(_RULES.refit_rounds * rounds + _RULES.refit_full_rounds * full_rounds)
    wait = min(wait, max(memory, len(history)))
    return max(rounds + wait, _RULES.sketched_rounds)
