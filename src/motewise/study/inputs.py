"""A study's tables, read once."""

import time
from typing import Any, NamedTuple

import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.live_store import utc_times
from motewise.files.network import read_gateways, read_links, read_walls
from motewise.files.readings import read_record, read_rounds
from motewise.files.sensors import read_hazards, read_sensors
from motewise.readings.period import period, within
from motewise.readings.record import Record, joined_times
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import moment, seconds
from motewise.sensing.limits.table import (
    SIDES,
    require_clear_limits,
    unused_limits,
    with_limits,
)
from motewise.study.scenario import Scenario, StudySettings
from motewise.study.site import simulated_site
from motewise.study.store import Stored, read_stored


class Inputs(NamedTuple):
    """All that a part of a study works from. The sensors table holds the limits."""

    sensors: pd.DataFrame
    readings: dict[str, Rounds]
    settings: StudySettings
    threads: int | None
    site: dict[str, Any]
    """`gateways`, `links` and `walls`, each a frame or None."""
    hazards: pd.DataFrame | None
    built_in: bool
    record: Record | None
    span: Any
    """The first and the last time that the study accounts for; None without readings."""
    stored: Stored | None
    unused: list[str]
    """A sentence for each limit that nothing is judged by."""

    @property
    def on_site(self) -> pd.DataFrame:
        """The sensors that have a position, if there are several; else all."""
        return self.sensors.dropna(subset="x", ignore_index=True) if self.placed else self.sensors

    @property
    def placed(self) -> bool:
        """Whether several sensors have a position."""
        return "x" in self.sensors and self.sensors["x"].count() > 1

    @property
    def shared(self) -> dict[str, Any]:
        """The arguments that every job on the air takes."""
        return self.site | {"hazards": self.hazards, "threads": self.threads}

    @property
    def log(self) -> Record | None:
        """The record, if it came from a LoRaWAN server and so holds the frames."""
        return self.record if self.record and self.record.uplinks is not None else None

    @property
    def round_seconds(self) -> float:
        """The usual time between rounds of readings."""
        return usual_step(seconds(next(iter(self.readings.values())).times))


def load_inputs(scenario: Scenario, threads: int | None) -> Inputs:
    """Read every table, so that bad input is refused before any slow work."""
    tables, read, settings, _ = scenario
    if built_in := tables.keys().isdisjoint(["sensors", "readings"]):
        if tables.keys() & {"gateways", "links", "walls"}:
            raise InputError("gateways, links and walls belong to a network; give its sensors too")
        tables = tables | simulated_site(settings.seed)

    def optional(name: str, reader: Any, *context: Any) -> Any:
        return reader(tables[name], *context, read) if name in tables else None

    sensors, limits = optional("sensors", read_sensors), tables.get("limits")
    span = stored = aliases = None
    readings: dict[str, Rounds] = {}
    if record := optional("readings", read_record, sensors):
        record, span = _dated(record, settings)
        stored = read_stored(tables["readings"], span, {*record.devices.index})
        if sensors is None:
            watched = stored.limits["id"] if stored else ()
            ids = [*dict.fromkeys([*record.devices.index, *watched])]
            record, sensors = record.placed(ids, {}), pd.DataFrame({"id": ids})
        if record.readings:
            sensors, readings = read_rounds(sensors, record, read)
        sensors["device"], aliases = sensors["id"].map(record.owners), record.aliases
    elif len(sensors) < 2:
        raise InputError("a study needs readings, or at least 2 sensors")
    elif "x" not in sensors and "links" not in tables:
        raise InputError("a study needs readings, or the sensors' positions, or measured links")

    unused = unused_limits(sensors, limits, readings, read, aliases) if readings else []
    limited = with_limits(sensors, limits, read, strict=False, aliases=aliases)
    if limited is sensors:  # limits that fit no sensor at all are a mistake, which is refused
        with_limits(sensors, limits, read, aliases=aliases)
    if stored and not limited.columns.str.startswith(SIDES).any():
        limited = stored.laid_on(limited)
    if readings:
        require_clear_limits(limited, readings)
    site = {
        "gateways": optional("gateways", read_gateways, sensors),
        "links": optional("links", read_links),
        "walls": optional("walls", read_walls, sensors),
    }
    hazards = optional("hazards", read_hazards, sensors)
    return Inputs(
        limited, readings, settings, threads, site, hazards, built_in, record, span, stored, unused
    )


def _dated(record: Any, settings: StudySettings) -> tuple[Record, pd.DatetimeIndex]:
    """The record within the study's dates, and those dates. Without any, they are its own.

    Time that was asked for and has no readings is unknown, but time still to come is left out.
    """
    clocks = [own.times for own in record.readings.values()]
    times = joined_times(clocks or [pd.DatetimeIndex(record.uplinks["time"])])
    first, last = period(settings.start, settings.end, times.tz)
    moments = seconds(times)
    if not len(kept := moments[(first <= moments) & (moments <= last)]):
        held = f", as it runs from {times.min()} to {times.max()}" * bool(len(times))
        raise InputError(f"{record.source} has no readings to study{held}")
    start = first if settings.start else kept.min()
    end = kept.max(initial=min(last, time.time()) // 1 if settings.end else first)
    span = utc_times([start, end]).tz_convert(times.tz)
    log.info(f"The study covers {record.source} from {moment(span[0])} to {moment(span[1])}.")
    return within(record, first, last) if len(kept) < len(times) else record, span
