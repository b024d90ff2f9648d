"""An engine through time: its start from a history, and the refits as its rounds go by."""

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.error_codes import UNBOUNDED, Bounds, find_error_codes
from motewise._runtime.progress import Tracker, silent, track
from motewise.sensing.fusion.coupling import patch_correlation
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.faults.extremes import beyond_belief
from motewise.sensing.fusion.faults.stuck import Repeats
from motewise.sensing.fusion.fitting.learning import clean_record, learn
from motewise.sensing.fusion.fitting.locating import locate
from motewise.sensing.fusion.geometry import WHOLE, cut_patches
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.tuning import TUNING

_RULES = TUNING.fit


def start_engine(
    settings: CenterSettings, positions: Floats, times: Floats, history: Floats, *,
    floors: Ints | None = None, bounds: Bounds = UNBOUNDED, like: Engine | None = None,
) -> Engine:  # fmt: skip
    """An engine fitted to `history` (rounds, n), whose last round stays open.

    `positions` and `floors` are those of `Layout`. It takes the patches of the engine `like`.
    """
    count = len(positions)
    layout = Layout(positions, np.zeros(count, np.int64) if floors is None else floors)
    kept = min(_RULES.most_rounds, max(_RULES.most_cells // count, _RULES.least_kept))
    busy = np.flatnonzero(np.isfinite(history[:-1]).any(axis=1))[-kept:]
    rows = np.ascontiguousarray(np.column_stack([times[busy], history[busy]]))
    past, ledger, ranges = rows[:, 1:], Ledger.new(count), Ranges.none(count)
    patches = like.patches if like else cut_patches(layout.stacked())
    if len(rows):
        latest = len(past) - 1 - np.isfinite(past[::-1]).argmax(axis=0)
        past[errors := find_error_codes(past, bounds)] = np.nan
        ledger = ledger._replace(coded=errors[latest, np.arange(count)])
        believed = np.where(beyond_belief(layout, past), np.nan, past)
        ranges = ranges.after(believed)
        if count > WHOLE and not like:
            patches = cut_patches(locate(layout, believed).stacked())
    repeats, _ = Repeats.none(count).after(past, settings.stuck_after)
    received = np.full(count, np.nan)
    engine = Engine(settings, layout, bounds, patches, ledger, repeats, ranges, received, rows)
    engine.rounds = len(rows)
    if len(times):
        engine.time, engine.received = float(times[-1]), history[-1].copy()
        if len(rows):
            _learn_all(engine, engine.time, len(rows) >= _RULES.fewest_rounds, track)
    return engine


def advance(engine: Engine, time: float, is_real: bool = True) -> None:
    """Open the round at `time`, unless it is open. One that is only forecast gets no full fit."""
    if engine.time is not None and time <= engine.time:
        return
    engine.open(time, is_real)
    refit, is_due = is_real and engine.settings.refit, engine.rounds >= engine.next_fit
    if refit and engine.silence and engine.silence.is_outgrown(engine.rounds):
        engine.silence = engine.silence.relearnt(engine.rows())
    if not engine.tracks:
        if is_due or engine.repeats.varied():
            _learn_all(engine, time, thorough=False)
    elif is_due and not engine.stale and _is_sparse(engine):
        _learn_all(engine, time, thorough=False)
    elif is_due or engine.stale:
        _renew(engine, time, refit)


def _learn_all(engine: Engine, now: float, thorough: bool, tracker: Tracker = silent) -> None:
    """Make every patch's model anew. Unless `thorough`, they are only sketched."""
    if record := clean_record(engine.layout, engine.rows(), now, engine.settings.stuck_after):
        tracks = []
        with tracker("Fitting the history", len(engine.patches)) as count:
            for patch in engine.patches:
                tracks.append(learn(record, patch.sensors, now, thorough))
                count(1)
        engine.tracks = tuple(tracks)
        engine.correlation = patch_correlation(engine.patches, record.typical)
    engine.next_fit = _next_fit(engine, thorough)


def _is_sparse(engine: Engine) -> bool:
    """Whether the patches have too few readings to be learnt one by one."""
    counts = engine.repeats.repeats + engine.repeats.changes + (engine.repeats.length > 0)
    return bool(counts.sum() < 2 * _RULES.sketch_readings * (len(engine.patches) - 1))


def _renew(engine: Engine, now: float, refit: bool) -> None:
    """Renew a few patches' models in each round, so that no round takes long."""
    thorough, tracks = engine.rounds >= _RULES.sketched_rounds, list(engine.tracks)
    if not engine.stale:
        engine.stale, engine.next_fit = len(tracks), _next_fit(engine, thorough)
        engine.correlation = patch_correlation(engine.patches, engine.rows()[:, 1:])
    if thorough and not refit:
        return
    rows = engine.rows()
    for _ in range(1 if thorough else min(engine.stale, len(tracks) // _RULES.renewal_rounds + 1)):
        engine.stale -= 1
        sensors = engine.patches[engine.stale].sensors
        layout, own = engine.layout.take(sensors), rows[:, np.append(0, 1 + sensors)]
        if record := clean_record(layout, own, now, engine.settings.stuck_after):
            tracks[engine.stale] = learn(record, np.arange(len(sensors)), now, thorough)
    engine.tracks = tuple(tracks)


def _next_fit(engine: Engine, thorough: bool) -> int:
    """A sketch is soon redone. A fit lasts until much is new, or the `memory` turns over."""
    rounds, history = engine.rounds, engine.history[:, 1:]
    if not thorough:
        return rounds + min(3 * rounds + 1, _RULES.sketched_rounds // 2)
    # A full round of history outweighs several rounds of polls.
    full_rounds = int(np.isfinite(history).sum()) // history.shape[1]
    wait = int(_RULES.refit_rounds * rounds + _RULES.refit_full_rounds * full_rounds)
    wait = min(wait, max(engine.settings.memory, len(history)))
    return max(rounds + wait, _RULES.sketched_rounds)
