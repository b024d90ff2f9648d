"""An engine from a layout and a history."""

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.error_codes import UNBOUNDED, Bounds, find_error_codes
from motewise._runtime.progress import track
from motewise.sensing.fusion.engine import Engine
from motewise.sensing.fusion.faults.extremes import beyond_belief
from motewise.sensing.fusion.faults.stuck import Repeats
from motewise.sensing.fusion.fitting.locating import locate
from motewise.sensing.fusion.geometry import WHOLE, cut_patches
from motewise.sensing.fusion.layout import Layout
from motewise.sensing.fusion.polls.ledger import Ledger
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.tuning import TUNING


def start_engine(
    settings: CenterSettings, positions: Floats, times: Floats, history: Floats, *,
    floors: Ints | None = None, bounds: Bounds = UNBOUNDED, like: Engine | None = None,
) -> Engine:  # fmt: skip
    """An engine fitted to `history` (rounds, n), whose last round stays open.

    `positions` and `floors` are those of `Layout`. It takes the patches of the engine `like`.
    """
    count, rules = len(positions), TUNING.fit
    layout = Layout(positions, np.zeros(count, np.int64) if floors is None else floors)
    kept = min(rules.most_rounds, max(rules.most_cells // count, rules.least_kept))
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
            engine.learn_all(engine.time, len(rows) >= rules.fewest_rounds, track)
    return engine
