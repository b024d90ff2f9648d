"""`audit_sensors`: the faulty and the needless sensors in a history."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools
from motewise._runtime.threads import map_threads, one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.readings.findings import ALL
from motewise.readings.quantities import Bounds, Quantity
from motewise.readings.rounds import usual_step
from motewise.readings.times import seconds
from motewise.sensing.audit.ranking import Row, findings_table, weighed
from motewise.sensing.audit.removal import rank_removals
from motewise.sensing.limits.excursions import find_excursions
from motewise.sensing.quality.error_code import find_codes
from motewise.sensing.quality.fault import LEAST_RUN, Fault
from motewise.sensing.quality.inspection import inspect
from motewise.sensing.quality.silence import find_silences, network_down
from motewise.sensing.records import read_past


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
    units: dict[str, str]

    @property
    def serious(self) -> pd.DataFrame:
        """The findings that are not minor."""
        return self.findings.query("~minor")

    @property
    def sentence(self) -> str:
        """How many sensors need attention."""
        count = next(iter(self.readings.values())).shape[1]
        named = self.serious["id"].nunique()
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
    table, quantities = read_past(sensors, readings, read, bounds)
    heard = {name: (np.isfinite(one.values) | one.codes).T for name, one in quantities.items()}
    alive, zones = np.any([*heard.values()], axis=0), table.reindex(columns=["zone"])["zone"]
    # Threads end in any order, so each quantity's place is made beforehand.
    good, cleaned, expected = (dict.fromkeys(quantities, pd.DataFrame()) for _ in range(3))

    def audit(name: str) -> list[Row]:
        rounds, own = quantities[name], heard[name]
        faults, implied, sound = inspect(rounds.values.T, zones.factorize()[0])
        good[name], cleaned[name], expected[name] = map(
            rounds.like, (rounds.values, sound.T, implied.T)
        )
        for at, (sensor, kind, start, stop, *_) in enumerate(faults):
            # A value that was only carried on is not stuck: its sensor is silent.
            if kind == "stuck" and not rounds.sent.iloc[start + 1 : stop, sensor].count():
                faults[at] = Fault(sensor, "silence", start + 1, stop)
        # A sensor that never sent this quantity does not measure it.
        faults += (
            *find_codes(rounds),
            *find_silences(own | ~alive | ~own.any(axis=1, keepdims=True)),
        )
        return [*weighed(faults, rounds, own, "silence" if rounds.on_change else "silent_probe")]

    rows, (first, *others) = map_threads(audit, [*quantities], threads), quantities.values()
    device = replace(first, quantity=Quantity(ALL)) if others else first
    findings = findings_table(
        rows, [*weighed(find_silences(alive), device, alive, "silence")], first
    )
    # A sensor that crossed a limit, or moved against the rest, has seen what no other did.
    moved = findings.query("kind in ['step', 'drift']")["id"]
    keep = table["id"].isin([*moved, *find_excursions(table, quantities)["id"]])
    keep |= table.get("keep", False) | (not ranking)
    units = {name: rounds.quantity.unit for name, rounds in quantities.items()}
    removable = rank_removals(cleaned, units, keep.to_numpy(bool))
    return Audit(findings, removable, _outages(first.times, alive), good, cleaned, expected, units)


def _outages(times: pd.DatetimeIndex, heard: Bools) -> pd.DataFrame:
    """Long stretches without a round in which the network was up, be they empty or absent."""
    step = np.nan_to_num(usual_step(seconds(times)))
    up, pause = times[~network_down(heard)], pd.Timedelta(seconds=step).as_unit(times.unit)
    edges = up.insert(0, times[0] - pause).insert(len(up) + 1, times[-1] + pause)
    waits = np.diff(seconds(edges))
    long = waits > LEAST_RUN * max(step, np.median(waits))
    return pd.DataFrame({"start": edges[:-1][long] + pause, "end": edges[1:][long] - pause})
