"""`audit_sensors`: the faulty and the needless sensors in a history."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.threads import map_threads, one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.sensing.alerts.limits import limits_of
from motewise.sensing.audit.checks import LEAST_RUN, find_silences, network_down
from motewise.sensing.audit.findings import findings_table
from motewise.sensing.audit.inspection import Inspection, inspect
from motewise.sensing.audit.removal import rank_removals
from motewise.sensing.quantities import Bounds
from motewise.sensing.records import read_records
from motewise.sensing.times import seconds


@dataclass(frozen=True)
class Audit:
    """What an audit found. The dictionaries hold a wide frame for each quantity.

    >>> import motewise
    >>> motewise.audit_sensors(*motewise.built_in_plant()).sentence
    'None of the 60 sensors needs attention.'
    """

    findings: pd.DataFrame
    """A row for each sensor, quantity and `kind` of fault, with the greatest `weight` first.

    `start`, `end`, `ongoing` and `size` describe the worst of its `episodes`, which cover `rounds`
    in all. `what` and `action` are sentences. A `minor` finding is small, brief or doubtful.
    """
    removable: pd.DataFrame
    """Sensors in the order in which to remove them, with a row for each quantity.

    `rmse` is the error of estimating that sensor from those that remain. `rmse_all` is the error
    over all the sensors removed up to it. Both are measured on the last 40% of the rounds.
    """
    outages: pd.DataFrame
    """The `start` and `end` of each stretch in which most of the network was silent."""
    readings: dict[str, pd.DataFrame]
    """The readings without their error codes."""
    cleaned: dict[str, pd.DataFrame]
    """Also without spikes and stuck, noisy or drifting stretches. Steps and offsets may be real."""
    expected: dict[str, pd.DataFrame]
    """What the other sensors imply for each."""

    @property
    def sentence(self) -> str:
        """How many sensors need attention."""
        count = next(iter(self.readings.values())).shape[1]
        named = self.findings.loc[~self.findings["minor"], "id"].nunique()
        if not named:
            return f"None of the {count:,} sensors needs attention."
        return f"{named:,} of the {count:,} sensors need{'s' * (named == 1)} attention."


@one_thread()
def audit_sensors(
    sensors: Source | None,
    readings: Readings,
    *,
    ranking: bool = True,
    bounds: Bounds | None = None,
    threads: int | None = None,
    read: ReadOptions | None = None,
) -> Audit:
    """Find error codes, spikes, stuck runs, steps, drift, noise, offsets and silences.

    With `ranking`, also rank the sensors that could be removed, sparing those marked `keep`.
    A reading well outside `bounds` is impossible. `sensors` may be None.

    >>> import motewise, numpy as np
    >>> readings = motewise.built_in_plant().readings
    >>> readings["T07"] += np.linspace(0, 3, len(readings))
    >>> motewise.audit_sensors(None, readings).findings[["id", "kind"]].to_dict("records")
    [{'id': 'T07', 'kind': 'drift'}]
    """
    table, records = read_records(sensors, readings, read, bounds, keep_codes=True)
    alive = np.any([record.heard for record in records], axis=0)
    zones = table["zone"].factorize()[0] if "zone" in table else np.full(len(table), -1)
    inspections = map_threads(lambda record: inspect(record, alive, zones), records, threads)
    named = {each.record.quantity.name: each for each in inspections}
    return Audit(
        findings_table(inspections, list(find_silences(alive))),
        _removable(inspections, _spared(table, inspections) | (not ranking)),
        _outages(records[0].times, alive),
        {name: each.record.frame(each.record.values) for name, each in named.items()},
        {name: each.record.frame(each.cleaned) for name, each in named.items()},
        {name: each.record.frame(each.expected) for name, each in named.items()},
    )


def _spared(sensors: pd.DataFrame, inspections: list[Inspection]) -> Bools:
    """Those marked `keep`, and witnesses, which crossed a limit or moved against the rest."""
    keep = np.array(sensors.get("keep", [False] * len(sensors)), bool)
    for each in inspections:
        keep[[fault.sensor for fault in each.faults if fault.kind in ("step", "drift")]] = True
        low, high = limits_of(sensors, each.record.quantity.name)
        keep |= ((low > each.record.values.T) | (high < each.record.values.T)).any(axis=0)
    return keep


def _removable(inspections: list[Inspection], keep: Bools) -> pd.DataFrame:
    removals = [] if keep.all() else rank_removals([each.cleaned for each in inspections], keep)
    rows, totals, counts = [], np.zeros(len(inspections)), np.zeros(len(inspections))
    for rank, removal in enumerate(removals, 1):
        totals += removal.added
        counts += np.isfinite(removal.error)
        for k in np.flatnonzero(np.isfinite(removal.error)):
            record = inspections[k].record
            errors = removal.error[k], (totals[k] / counts[k]) ** 0.5
            rows.append((rank, record.ids[removal.sensor], *record.quantity[:2], *errors))
    return pd.DataFrame(rows, columns=["rank", "id", "quantity", "unit", "rmse", "rmse_all"])


def _outages(times: pd.DatetimeIndex, heard: Bools) -> pd.DataFrame:
    """Long stretches without a round in which the network was up, be they empty or absent."""
    spacing = np.diff(seconds(times))
    step = np.median(spacing) if len(spacing) else 0.0
    up = np.flatnonzero(~network_down(heard))
    pause = pd.Timedelta(seconds=step).as_unit(times.unit)
    edges = times[up].insert(0, times[0] - pause).insert(len(up) + 1, times[-1] + pause)
    waits = np.diff(seconds(edges))
    long = waits > LEAST_RUN * max(step, np.median(waits))
    return pd.DataFrame({"start": edges[:-1][long] + pause, "end": edges[1:][long] - pause})
