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
from motewise.study.scenario import Scenario
from motewise.study.site import simulated_site
from motewise.study.store import Stored, read_stored


class Inputs(NamedTuple):
    """The sensors table holds the limits."""

    sensors: pd.DataFrame
    readings: dict[str, Rounds]
    site: dict[str, Any]
    """`gateways`, `links` and `walls`, each a frame or None."""
    hazards: pd.DataFrame | None
    built_in: bool
    record: Record | None
    span: tuple[Any, Any]
    """The first and the last time that the study accounts for; None without readings."""
    stored: Stored | None
    unused: list[str]
    """A sentence for each limit that nothing is judged by."""

    @property
    def on_site(self) -> pd.DataFrame:
        """The sensors that have a position."""
        return self.sensors[self.sensors.reindex(columns=["x"])["x"].notna()].reset_index(drop=True)

    @property
    def placed(self) -> bool:
        """Whether several sensors have a position."""
        return len(self.on_site) > 1

    @property
    def log(self) -> Record | None:
        """The record, if it came from a LoRaWAN server and so holds the frames."""
        return self.record if self.record and self.record.uplinks is not None else None

    @property
    def round_seconds(self) -> float:
        """The usual time between rounds of readings."""
        return usual_step(seconds(next(iter(self.readings.values())).times))


def load_inputs(scenario: Scenario) -> Inputs:
    """Read every table, so that bad input is refused before any slow work."""
    tables = {name: table for name, table in scenario.tables.items() if table is not None}
    read, settings = scenario.read, scenario.settings
    if built_in := tables.keys().isdisjoint(["sensors", "readings"]):
        if tables.keys() & {"gateways", "links", "walls"}:
            raise InputError("gateways, links and walls belong to a network; give its sensors too")
        tables |= simulated_site(settings.seed)
    sensors: Any = read_sensors(tables["sensors"], read) if "sensors" in tables else None
    span: tuple[Any, Any] = None, None
    record, stored, readings, aliases = None, None, dict[str, Rounds](), dict[Any, str]()
    if "readings" in tables:
        record, span = _dated(read_record(tables["readings"], sensors, read), scenario)
        stored = read_stored(tables["readings"], (span[0].timestamp(), span[1].timestamp()))
        if sensors is None:
            ids = dict.fromkeys([*record.devices.index, *(stored.limits["id"] if stored else ())])
            record, sensors = record.placed([*ids], {}), pd.DataFrame({"id": [*ids]})
        if record.readings:
            sensors, readings = read_rounds(sensors, record, read)
        sensors["device"], aliases = sensors["id"].map(record.owners), record.aliases
    elif len(sensors) < 2:
        raise InputError("a study needs readings, or at least 2 sensors")
    elif "x" not in sensors and "links" not in tables:
        raise InputError("a study needs readings, or the sensors' positions, or measured links")

    given, limits = sensors, tables.get("limits")
    sensors = with_limits(given, limits, read, strict=False, aliases=aliases)
    if sensors is given:  # limits that fit no sensor at all are a mistake, which is refused
        with_limits(given, limits, read, aliases=aliases)
    if stored and not sensors.columns.str.startswith(SIDES).any():
        sensors = stored.laid_on(sensors)
    unused = unused_limits(given, limits, readings, read, aliases) if readings else []
    if readings:
        require_clear_limits(sensors, readings)

    def optional(name: str, reader: Any, *context: Any) -> Any:
        return reader(tables[name], *context, read) if name in tables else None

    site = {
        "gateways": optional("gateways", read_gateways, sensors),
        "links": optional("links", read_links),
        "walls": optional("walls", read_walls, sensors),
    }
    hazards = optional("hazards", read_hazards, sensors)
    return Inputs(sensors, readings, site, hazards, built_in, record, span, stored, unused)


def _dated(record: Record, scenario: Scenario) -> tuple[Record, tuple[Any, Any]]:
    """The record within the study's dates, and those dates. Without any, they are its own.

    Time that was asked for and has no readings is unknown, but time still to come is left out.
    """
    settings, clocks = scenario.settings, [own.times for own in record.readings.values()]
    times = joined_times(clocks or [pd.DatetimeIndex(record.uplinks["time"])])  # type: ignore[index]
    first, last = period(settings.start, settings.end, times.tz)
    if not len(kept := times[(first <= seconds(times)) & (seconds(times) <= last)]):
        held = f", as it runs from {times.min()} to {times.max()}" * bool(len(times))
        raise InputError(f"{record.source} has no readings to study{held}")
    start, end = kept.min(), kept.max()
    if settings.start:
        start = utc_times([first]).tz_convert(times.tz)[0]
    if settings.end:
        end = max(end, utc_times([min(last, time.time()) // 1]).tz_convert(times.tz)[0])
    log.info(f"The study covers {record.source} from {moment(start)} to {moment(end)}.")
    return within(record, first, last) if len(kept) < len(times) else record, (start, end)
