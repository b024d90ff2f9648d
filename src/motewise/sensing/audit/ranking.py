"""From faults to findings: one for each sensor, quantity and kind, the most important first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise.readings.findings import ACTIONS, Finding
from motewise.readings.rounds import Rounds
from motewise.sensing.quality.fault import Fault, quantile
from motewise.sensing.series import TINY

_COLUMNS = "id quantity kind start end ongoing episodes rounds size unit weight minor what action"

_CERTAIN, _CERTAIN_SIZE = ("error_code", "stuck", "silence"), 4.0
"""The kinds that have no size, and what they count as, in standard deviations."""

_UNSURE, _ENDED, _DOUBTFUL, _MINOR = 0.5, 0.6, 0.1, 0.15
"""Factors on the weight of an offset or a spike, of a fault that is over, and of a doubtful one;
and the weight below which a finding is minor."""

_SAMPLED = 2000
"""Rounds, which are enough to show the typical sensor's deviation."""

_UNUSUAL = 3
"""A device that was silent stands out at this many times the typical device's silence."""

Row = dict[str, Any]


def weighed(faults: Iterable[Fault], rounds: Rounds, heard: Bools, silence: str) -> Iterator[Row]:
    """A row for each sensor and kind. The first of its worst episodes stands for them all.

    `heard` is (sensors, rounds), and `silence` names the action for a silence.
    """
    episodes, times, values = (
        defaultdict(list),
        rounds.times,
        rounds.values.T[:, :: len(heard.T) // _SAMPLED + 1],
    )
    for fault in faults:
        episodes[fault.sensor, fault.kind].append(fault)
    deviation = quantile(quantile(values, 0.84) - quantile(values, 0.16)) / 2 + TINY
    for (sensor, kind), alike in episodes.items():
        lengths, is_code = np.array([one.stop - one.start for one in alike]), kind == "error_code"
        sizes = [_CERTAIN_SIZE if kind in _CERTAIN else abs(one.size) / deviation for one in alike]
        worst = 0 if is_code else np.argmax(lengths * sizes >= max(lengths * sizes) / 2)
        _, _, start, stop, size, doubtful = alike[worst]
        first, last = np.flatnonzero(heard[sensor] | (kind == "silence"))[[0, -1]]
        found = Finding(
            kind, rounds.frame.columns[sensor], *rounds.quantity[:2], size, times[start],
            times[stop - 1], stop > last, len(alike), int(lengths.sum()),
            throughout=start <= first and stop > last and kind != "step",
        )  # fmt: skip
        # A level that comes back within the day is more often a lamp or a machine than a fault.
        doubtful |= kind == "step" and not found.ongoing and (found.end - found.start).days < 1
        share = max(found.rounds / len(times), 0.1 * found.ongoing, 0.03 * is_code)
        weight = np.log1p(min(sizes[worst], 100)) * share**0.5 * _DOUBTFUL**doubtful
        weight *= _UNSURE ** (kind in ("offset", "spike")) * _ENDED ** (not found.ongoing)
        yield found._asdict() | {
            "weight": round(weight, 3),
            "minor": doubtful or weight < _MINOR,
            "what": found.what,
            "action": ACTIONS["doubtful" if doubtful else silence if kind == "silence" else kind],
        }


def findings_table(rows: list[list[Row]], silent: list[Row], rounds: Rounds) -> pd.DataFrame:
    """`rows` has a list for each quantity. `silent` are the rows of whole devices' silences."""
    lengths = [row["rounds"] for row in silent]
    usual = np.median(np.pad(lengths, (0, rounds.frame.shape[1] - len(silent))))
    for row in silent:
        row["minor"] |= not row["ongoing"] and row["rounds"] < _UNUSUAL * usual
    table = pd.DataFrame(chain(*rows, silent), columns=_COLUMNS.split())
    kinds: Row = dict.fromkeys(["start", "end"], rounds.times.dtype)
    kinds |= {"ongoing": bool, "minor": bool, "episodes": int, "rounds": int}
    table = table.astype(kinds | {"size": float, "weight": float})
    table = table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)
    # A series that is lost already gains little from a second diagnosis.
    table["minor"] |= table.duplicated(["id", "quantity", "start", "end"])
    return table
