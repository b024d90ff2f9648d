"""`audit_sensors`: the faulty and the needless sensors in a history."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.formatting import counted
from motewise._runtime.threads import map_threads, one_thread
from motewise.files.options import ReadOptions
from motewise.files.source import Readings, Source
from motewise.readings.findings import ALL
from motewise.readings.quantities import Bounds, Kind, Quantity
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.sensing.audit.ranking import Row, findings_table, weighed, weighed_outages
from motewise.sensing.audit.removal import rank_removals
from motewise.sensing.limits.excursions import find_excursions
from motewise.sensing.quality.battery import find_low_batteries
from motewise.sensing.quality.drift import LEAST_BLOCKS
from motewise.sensing.quality.dropout import find_dropouts
from motewise.sensing.quality.error_code import find_codes
from motewise.sensing.quality.fault import (
    LEAST_READINGS,
    LEAST_RUN,
    Fault,
    by_sensor,
    moves_of,
    resolution_of,
)
from motewise.sensing.quality.inspection import inspect
from motewise.sensing.quality.outage import Outage, find_outages
from motewise.sensing.quality.silence import find_silences
from motewise.sensing.records import read_past


@dataclass(frozen=True)
class Audit:
    """What an audit found. The dictionaries hold a wide frame for each quantity.

    >>> import motewise
    >>> motewise.audit_sensors(*motewise.built_in_plant()).sentence
    'None of the 60 sensors needs attention.'
    """

    findings: pd.DataFrame
    """A row for each sensor, quantity and `kind` of fault, and for each `outage` of the network.

    An outage has an empty `id`. Outages come first, then the greatest `weight` of harm, and `minor`
    findings last: those are small, brief or doubtful. `start`, `end`, `ongoing` and `size` describe
    the worst of a fault's `episodes`, which cover `rounds` in all. `worst` is their most extreme
    reading, where that matters. `what` and `action` are sentences.
    """
    removable: pd.DataFrame
    """Sensors in the order in which to remove them, with a row for each quantity.

    `rmse` is the error of estimating that sensor from those that remain. `rmse_all` is the error
    over all the sensors removed up to it. Both are measured on the last 40% of the rounds.
    """
    readings: dict[str, pd.DataFrame]
    """The readings without their error codes."""
    cleaned: dict[str, pd.DataFrame]
    """Also without spikes and stuck, noisy or drifting stretches. Steps and offsets may be real."""
    expected: dict[str, pd.DataFrame]
    """What the sensors that each one follows imply for it; NaN if it follows too few."""
    units: dict[str, str]

    @property
    def serious(self) -> pd.DataFrame:
        """The findings that are not minor."""
        return self.findings.query("~minor")

    @property
    def outages(self) -> pd.DataFrame:
        """The `start` and `end` of each outage, in order of time."""
        rows = self.findings.query("kind == 'outage'")[["start", "end"]]
        return rows.sort_values("start", ignore_index=True)

    @property
    def sentence(self) -> str:
        """How many outages there were, if any matters, and how many sensors need attention."""
        count, ids = next(iter(self.readings.values())).shape[1], set(self.serious["id"])
        lead = f"The network had {counted(len(self.outages), 'outage')}. " * ("" in ids)
        named = len(ids - {""})
        if count == 1:
            return f"{lead}The sensor needs {'no ' * (not named)}attention."
        who = f"{named:,}" if named else "None"
        return f"{lead}{who} of the {count:,} sensors need{'s' * (named < 2)} attention."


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
    """Find the network's outages, and each sensor's faults, such as silence, drift and stuck runs.

    With `ranking`, also rank the sensors that could be removed, sparing those marked `keep`.
    A reading well outside `bounds` is impossible. `sensors` may be None.

    >>> import motewise, numpy as np
    >>> readings = motewise.built_in_plant().readings
    >>> readings["T07"] += np.linspace(0, 3, len(readings))
    >>> motewise.audit_sensors(None, readings).findings[["id", "kind"]].to_dict("records")
    [{'id': 'T07', 'kind': 'drift'}]
    """
    table, quantities = read_past(sensors, readings, read, bounds)
    first, *others = quantities.values()
    times, zones = seconds(first.times), table.reindex(columns=["zone"])["zone"].factorize()[0]
    heard = {name: (np.isfinite(one.values) | one.codes).T for name, one in quantities.items()}
    figures = _figures_heard(first)
    alive = np.any([figures, *heard.values()], axis=0)

    def audit(name: str) -> tuple[list[Fault], list[pd.DataFrame]]:
        rounds, own = quantities[name], heard[name]
        values, grains, hidden = _unaveraged(rounds)
        faults, implied, sound = inspect(values, times, zones, rounds.quantity, grains)
        for at, (sensor, kind, start, stop, *_) in enumerate(faults):
            # A value that was only carried on is not stuck: its sensor is silent.
            if kind == "stuck" and not rounds.sent.iloc[start + 1 : stop, sensor].count():
                faults[at] = Fault(sensor, "silence", start + 1, stop)
        # A sensor that hardly sent this quantity does not measure it, and a state need not change.
        judged = own.sum(axis=1, keepdims=True) >= LEAST_READINGS
        judged &= rounds.quantity.kind != Kind.STATE
        faults += [*hidden, *find_codes(rounds), *find_silences(own | ~judged, alive)]
        return faults, [*map(rounds.like, (rounds.values, sound.T, implied.T))]

    found, frames = zip(*map_threads(audit, [*quantities], threads), strict=True)
    good, cleaned, expected = (
        dict(zip(quantities, part, strict=True)) for part in zip(*frames, strict=True)
    )
    sent = np.any(
        [figures, *(one.sent.notna().to_numpy().T for one in quantities.values())], axis=0
    )
    outages, up = [], np.ones(len(times))
    if sent.any() and len(times) > 1:
        steps = np.diff(times, prepend=times[0]) / usual_step(times)
        for hole in find_silences(sent.any(axis=0)[None], steps):
            outages.append(Outage("silence", hole.start, hole.stop, np.arange(len(table))))
            up[hole.start : hole.stop] = 0
    # A few messages as a device is set up do not yet mean that it has joined.
    silences = [
        one
        for one in find_silences(alive, up)
        if one.stop == len(times) or alive[one.sensor, : one.start].sum() >= LEAST_RUN
    ]
    devices = pd.Series(first.record.owners if first.record else table["id"]).factorize()[0]
    outages, explained = find_outages([*chain(silences, *found)], sent, devices, outages)

    def rows_of(faults: list[Fault], rounds: Rounds, own: Bools, silence: str) -> list[Row]:
        return [*weighed((one for one in faults if one not in explained), rounds, own, silence)]

    device = replace(first, quantity=Quantity(ALL)) if others else first
    rows = [*weighed_outages(outages, first), *rows_of(silences, device, alive, "silence")]
    for faults, (name, rounds) in zip(found, quantities.items(), strict=True):
        rows += rows_of(
            faults, rounds, heard[name], "silence" if rounds.on_change else "silent_probe"
        )
    for fault, unit in find_low_batteries(first.record, first.times) if first.record else ():
        rows += rows_of([fault], replace(first, quantity=Quantity(ALL, unit)), alive, "")
    findings = findings_table(rows, first)
    # A sensor that crossed a limit, left the rest or follows none has seen what no other did.
    moved = findings.query("kind in ['step', 'drift', 'event']")["id"]
    keep = table["id"].isin([*moved, *find_excursions(table, quantities)["id"]])
    if len(times) >= LEAST_BLOCKS:
        keep |= np.all([frame.iloc[0].isna() for frame in expected.values()], axis=0)
    keep |= table.get("keep", False) | (not ranking)
    units = {name: rounds.quantity.unit for name, rounds in quantities.items()}
    removable = rank_removals(cleaned, units, keep.to_numpy(bool))
    return Audit(findings, removable, good, cleaned, expected, units)


def _unaveraged(rounds: Rounds) -> tuple[Floats, Floats, list[Fault]]:
    """What only the readings as they came can show, if the rounds have averaged them.

    That is each sensor's resolution and its dropouts. They follow the values (sensors, rounds),
    which lack the rounds that a dropout spoilt.
    """
    values, (name, *_, kind), record = rounds.values.T.copy(), rounds.quantity, rounds.record
    grains, dropouts = np.zeros(len(values)), []
    if not (record and name in record.readings and kind == Kind.LEVEL):
        return values, grains, []
    if np.isfinite(record.readings[name].values).sum() > rounds.frame.count().sum():
        rows = record.of(name).query("quality == 0")
        for sensor, own in by_sensor(rows):
            readings = own["value"].to_numpy()[None]
            grains[sensor] = resolution_of(moves_of(readings))[0]
            for fault in find_dropouts(readings):
                ends = own["time"].iloc[[fault.start, fault.stop - 1]]
                first, last = rounds.times[1:].searchsorted(ends, "right").tolist()
                # A reading that came a little early belongs to the next round.
                values[sensor, first : last + 2] = np.nan
                dropouts.append(Fault(sensor, "dropout", first, last + 1, fault.size))
    return values, grains, dropouts


def _figures_heard(rounds: Rounds) -> Bools:
    """(sensors, rounds): when each device sent any frame, or its battery, signal or the like."""
    heard, ends = np.zeros(rounds.frame.shape[::-1], bool), rounds.times[1:]
    if record := rounds.record:
        for rows in (record.uplinks, *map(record.of, record.figures)):
            if rows is not None:
                rows = rows[rows["time"].between(rounds.times[0], rounds.times[-1])]
                sensors = rounds.frame.columns.get_indexer(pd.Index(rows["id"]))
                heard[sensors, ends.searchsorted(rows["time"], "right")] = True
    return heard
