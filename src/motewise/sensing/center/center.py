"""The fusion center: whom to poll, and what the whole network would have read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from motewise._runtime.errors import MAX_FUSED_SENSORS, InputError, listed, require_at_most
from motewise._runtime.threads import one_thread
from motewise.files.network import read_walls
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.sensors import read_sensors
from motewise.files.source import Readings, Source
from motewise.files.writing import PathLike
from motewise.readings.kinds import kind_shown
from motewise.readings.quantities import UNNAMED, Bounds, Kind, Quantity, describe
from motewise.readings.rounds import Rounds
from motewise.readings.times import seconds
from motewise.sensing.center import inputs
from motewise.sensing.center.between import best_sites, predict_at
from motewise.sensing.center.floor_plan import FloorPlan
from motewise.sensing.center.inputs import Budget, Time, Told
from motewise.sensing.center.reporting import (
    changed_devices,
    decode_reports,
    devices_of,
    history_of,
)
from motewise.sensing.center.series import (
    UNMAPPED,
    Series,
    choose_polls,
    measuring,
    past_levels,
    wrapped,
)
from motewise.sensing.center.stored import load_center, save_center
from motewise.sensing.fusion.engine import FLAGS, Engine
from motewise.sensing.fusion.layout import SensorLayout
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.limits.estimates import Warnings
from motewise.sensing.limits.excursions import readings_of
from motewise.sensing.limits.table import (
    NO_RULES,
    SIDES,
    Limits,
    laid_over,
    require_clear_limits,
    with_limits,
)
from motewise.sensing.reporting.zigbee import read_reporting

_MAX_SITES, _MAX_QUANTITIES = 200, 64
_LEVEL_RANGES = {Kind.COUNTER: (0.0, np.inf), Kind.ANGLE: (-np.inf, np.inf)}
_DESCRIPTION = ["id", "x", "y", "lon", "lat", "z", "floor", "zone"]
_ESTIMATE = pd.Index(["mean", "low", "high"])


class FusionCenter:
    """Estimates every sensor of a network from a few readings a round, and chooses the polls.

    A round is one time. `ask` or `tell` with a later time closes it and opens the next; time never
    goes back. A call that raises `InputError` changes nothing. Any thread may use a center, but
    one at a time: give other threads a `copy`.

    Results are indexed by id. With several quantities they are indexed by quantity and id, unless
    `quantity` picks one. `quantities` gives the units.

    Args:
        sensors: A table of `id`, and optionally positions, floors, zones, costs and limits.
            None takes the ids from the history.
        history: Past readings, with any gaps. Its last row is the open round, so `estimate`
            works at once. Without it, the center learns as readings come.
        quantities: Their names, or their units by name. By default, those of the history.
        bounds: The (low, high) that values can take, or such a pair for each quantity. By
            default they are known from a quantity's name or unit, or shown by the readings.
        limits: Alert limits by zone or id, beside those in `sensors`.
        walls: A table of `x1`, `y1`, `x2`, `y2` and optionally `floor`.
        read: Options for reading files.
        **settings: Fields of `CenterSettings`, such as `refit`.

    >>> times = pd.date_range("2025-01-01", periods=3, freq="h")
    >>> history = pd.DataFrame({"fridge": [4.1, 4.3, 4.2], "hall": [20.2, 20.4, 20.1]}, times)
    >>> center = FusionCenter(None, history, limits={"fridge": (2, 8)})
    >>> center.ask("2025-01-01 03:00", budget=1, available=["fridge"])
    ['fridge']
    >>> center.tell("2025-01-01 03:00", {"fridge": 9.5})
    >>> center.alerts()["active"].to_dict()
    {'fridge': True, 'hall': False}
    """

    @one_thread()
    def __init__(
        self,
        sensors: Source | None = None,
        history: Readings | None = None,
        *,
        quantities: Iterable[str] | Mapping[str, str] | None = None,
        bounds: Bounds | None = None,
        limits: Limits | None = None,
        walls: Source | None = None,
        read: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        chosen = CenterSettings.parse(settings)
        table, past = _read_past(sensors, history, quantities, read)
        require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
        require_at_most(len(past), _MAX_QUANTITIES, "quantities")
        require_clear_limits(table := with_limits(table, limits, read), past)
        ranges = inputs.by_quantity(bounds, "bounds", past)
        if not (read and read.quantity):
            inputs.require_quantities(ranges, past)
        self._place(
            table.filter(_DESCRIPTION), None if walls is None else read_walls(walls, table, read)
        )
        self._costs, self._pollable = np.ones(len(table)), inputs.pollable_column(table)
        if "cost" in table:
            self.set_costs(table["cost"].set_axis(self._ids).dropna())
        self._series: dict[str, Series] = {}
        layout, patches = SensorLayout(self._building.in_space(), self._building.rooms), None
        for name, rounds in past.items():
            rules = laid_over(NO_RULES, table, quantity := rounds.quantity.within(ranges))
            times, devices = seconds(rounds.times), devices_of(table, name, past)
            readings, logged = history_of(rounds, times, devices)
            levels, is_true = past_levels(quantity, times, readings), bool(logged.mean() < 0.5)
            ends = _LEVEL_RANGES.get(quantity.kind, quantity.range)
            engine = Engine.start(chosen, layout, ends, times, levels, patches)
            series = Series(quantity, engine, rules[:2], Warnings.none(len(table)), is_true)
            series.set_devices(devices)
            series.recall(rules[2], *_good_readings(replace(rounds, quantity=quantity)))
            self._series[name] = series
            patches = engine.patches
        self._time: pd.Timestamp | None = rounds.times[-1] if len(times) else None

    @property
    def sensors(self) -> pd.DataFrame:
        """`id`, what is known of each sensor's place, and `cost` and `pollable` as of now."""
        return self._building.sensors.assign(cost=self._costs, pollable=self._pollable)

    @property
    def quantities(self) -> dict[str, Quantity]:
        """What is measured, by name. A lone quantity with no name is called "value"."""
        return {name: series.quantity for name, series in self._series.items()}

    @property
    def floors(self) -> list[str]:
        """The floors' names, from the lowest. Empty if the sensors name none."""
        return list(self._building.floors)

    @property
    def has_positions(self) -> bool:
        """Whether some sensor has a position, which `predict` and `suggest_sites` need."""
        return bool(self._building.placed.any())

    @property
    def settings(self) -> CenterSettings:
        """The settings in force."""
        return next(iter(self._series.values())).engine.settings

    @property
    def time(self) -> pd.Timestamp | None:
        """The open round's time; None before the first."""
        return self._time

    @one_thread()
    def ask(
        self,
        time: Time,
        budget: Budget | None = None,
        available: Iterable[Any] | None = None,
        *,
        error: float | Mapping[str, float] | None = None,
    ) -> list[str]:
        """The ids to poll at `time`, chosen for all quantities and for the limits.

        Asking twice gives the same ids. After a `tell` it gives further ones: a sensor that has
        reported, or was asked before that `tell`, is not asked again in the round. A sensor that
        leaves polls unanswered is asked less often until it answers.

        Args:
            time: The round's time.
            budget: The most ids to return: a count, or a share of all sensors such as "20%".
                The default is 20%, or no limit if `error` is given.
            available: The ids that can be reached now; by default all.
            error: Return only as many as should bring the RMS error over all sensors down to
                this, or to these by quantity. Tell and ask again until the list is empty: without
                history, the first readings show how much the field varies. A round gets at least
                one.
        """
        total, errors = len(self._ids), inputs.errors_by_quantity(error, self._series)
        if budget is None:
            budget = inputs.USUAL_BUDGET if error is None else total
        count, free = inputs.polls_in(budget, total), self._pollable
        if available is not None:
            free = free & (np.bincount(inputs.places_of(available, self._places), None, total) > 0)
        self._open(time)
        targets = {q: errors[name] for q, name in enumerate(self._series) if name in errors}
        rows = choose_polls(list(self._series.values()), count, free, self._costs, targets)
        return [self._names[row] for row in rows.tolist()]

    def tell(self, time: Time, readings: Told, *, quantity: str | None = None) -> None:
        """Take readings by id, asked for or not. NaN or None is a poll that got no answer.

        A sensor with a `deadband` that is left out has stayed within it, and NaN says it is down.
        It may be called many times in a round. A sensor's later reading replaces its earlier one.
        Give several quantities as `{id: {quantity: value}}`, as a frame with a column for each,
        as a row of `read_readings`, or one `quantity` at a time.
        """
        told = inputs.readings_by_quantity(readings, [*self._pick(quantity)], self._places)
        self._open(time)
        measures = measuring(self._series.values())
        for name, (rows, values) in told.items():
            # A sensor is not silent for lacking a quantity that it never had.
            kept = measures[[*self._series].index(name), rows] | np.isfinite(values)
            self._series[name].tell(rows[kept], values[kept])

    def tell_reports(
        self, time: Time, reports: Mapping[Any, bytes], *, quantity: str | None = None
    ) -> None:
        """Take what exported predictors have sent for one quantity, as bytes by id."""
        series, *others = self._pick(quantity).values()
        if others:
            raise InputError(f"say which quantity the reports are for: {listed(self._series)}")
        told = decode_reports(reports, self._places, series.devices)
        self._open(time)
        series.tell(*told)

    @one_thread()
    def estimate(self, time: Time | None = None, *, quantity: str | None = None) -> pd.DataFrame:
        """Each sensor's `mean` and 95% interval (`low`, `high`).

        A sensor that reported in the round shows its reading. Before any reading, all is NaN.
        A later `time` gives a forecast, and leaves the round open.
        """
        at = self._seconds(time)
        return _tabulate(self._pick(quantity), lambda s: _estimates(s.summary(at), self._ids), True)

    @one_thread()
    def predict(
        self,
        points: Source | ArrayLike,
        time: Time | None = None,
        *,
        floor: str | int | None = None,
        quantity: str | None = None,
    ) -> pd.DataFrame:
        """The columns of `estimate` at any points, in their order and with their frame's index.

        `points` is a table with the sensors' kind of coordinates, or an array (points, 2) of x, y.
        With no `floor` or `z`, a point's interval covers every floor. The map passes through every
        sensor's estimate, except that faulty and unconfirmed readings are left out of it.
        Counters and states have no value between the sensors, so they are left out too.
        """
        places, at = self._building.locate(points, floor), self._seconds(time)

        def frame(series: Series) -> pd.DataFrame:
            summary = predict_at(self._building, series.engine_at(at), places).T
            is_angle = series.quantity.kind == Kind.ANGLE
            return _estimates(wrapped(summary) if is_angle else summary, places.labels)

        picked = self._pick(quantity)
        mapped = {n: one for n, one in picked.items() if one.quantity.kind not in UNMAPPED}
        if not mapped:
            raise InputError(f"{listed(picked)} has no value between the sensors, so it has no map")
        return _tabulate(mapped, frame, with_unit=True)

    @one_thread()
    def flags(self, *, quantity: str | None = None) -> pd.DataFrame:
        """Boolean columns for each sensor's faults.

        `stuck`: it repeats one value while the field moves. `wild`: its latest reading is far from
        what its past and its neighbours allow. `silent`: it has stopped answering. `error_code`:
        that wild reading is no measurement. `drift`: it is slowly leaving its neighbours.
        """
        return _tabulate(
            self._pick(quantity),
            lambda one: pd.DataFrame(one.engine.flags(), self._ids.view(), FLAGS),
        )

    @one_thread()
    def alerts(self, *, quantity: str | None = None) -> pd.DataFrame:
        """Each sensor's `state`, whether its alert is `active`, and its `probability` outside.

        The `state` is "outside" from a reading outside a limit until readings are inside again,
        whatever the estimate says. It is "unknown" if the sensor is silent, stuck or sending error
        codes, and otherwise "inside". The alert is active once the sensor has been outside for
        its `alert_delay`. It is also active, and marked `estimated`, if a sensor that was not read
        in this round is probably outside.
        """
        return _tabulate(self._pick(quantity), lambda s: pd.DataFrame(s.alerts(), self._ids.view()))

    def limits(self, *, quantity: str | None = None) -> pd.DataFrame:
        """Each sensor's `alert_low` and `alert_high`; NaN where it has none."""

        def frame(series: Series) -> pd.DataFrame:
            return pd.DataFrame(series.limits.T, self._ids.view(), [*SIDES]).where(np.isfinite)

        return _tabulate(self._pick(quantity), frame, with_unit=True)

    @one_thread()
    def suggest_sites(
        self, count: int, candidates: Source | ArrayLike, *, quantity: str | None = None
    ) -> pd.DataFrame:
        """The best `count` of `candidates` for new sensors, best first, with their index.

        Columns: `x`, `y`, any `floor`, and `gain`: the share of the variance between the sensors,
        summed over the candidates, that the site removes once those above it are built.
        """
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"count is {count!r}, but it should be a whole number, 0 or more")
        require_at_most(count, _MAX_SITES, "new sites")
        places = self._building.locate(candidates, None)
        return _tabulate(
            self._pick(quantity),
            lambda one: best_sites(self._building, one.engine, places, int(count)),
        )

    def set_costs(self, costs: "Mapping[Any, float] | pd.Series[Any]") -> None:
        """Change these sensors' poll costs (1 at first). Twice the cost needs twice the gain."""
        rows, values = inputs.numbers_by_sensor(costs, self._places, "cost")
        if len(bad := rows[~(values > 0)]):
            raise InputError(f"the cost of {listed(self._ids[bad])} must be a number above 0")
        self._costs = self._costs.copy()
        self._costs[rows] = values

    def set_pollable(self, ids: Iterable[Any], pollable: bool) -> None:
        """Bar these sensors from polling, or allow them again. Their readings still count."""
        self._pollable = self._pollable.copy()
        self._pollable[inputs.places_of(ids, self._places)] = pollable

    def set_limits(self, limits: Limits) -> None:
        """Change the limits of these zones or ids, as in `{"cold store": (2, 8)}`."""
        changes = with_limits(self._building.sensors.filter(["id", "zone"]), limits)
        require_clear_limits(changes, self._series)
        every = [
            (one, laid_over(one.rules, changes, one.quantity)) for one in self._series.values()
        ]
        for series, rules in every:
            series.set_rules(rules)

    @one_thread()
    def set_reporting(self, reporting: Source | Mapping[str, Devices]) -> None:
        """Take new deadbands and heartbeats, from a table such as `sense schedule` writes.

        Sensors that it leaves out keep theirs. A sensor's last reading counts as its last report.
        """
        if not isinstance(reporting, Mapping):
            before = {name: series.devices for name, series in self._series.items()}
            reporting = changed_devices(before, read_reporting(reporting), self._places)
        for name, devices in reporting.items():
            self._pick(name)[name].set_devices(devices)

    def copy(self) -> Self:
        """An independent center in the same state. It costs microseconds."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._series = {n: replace(s, engine=s.engine.copy()) for n, s in self._series.items()}
        return twin

    __copy__ = copy

    def save(self, path: PathLike) -> None:
        """Write the whole state to one `.npz` file, atomically."""
        places = self._building.sensors, self._building.walls
        save_center(path, *places, self._costs, self._pollable, self._time, self._series)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """A saved center, which goes on exactly as the original would have."""
        center = object.__new__(cls)
        sensors, walls, center._costs, center._pollable, center._time, center._series = load_center(
            path
        )
        center._place(sensors, walls)
        return center

    def _place(self, sensors: pd.DataFrame, walls: pd.DataFrame | None) -> None:
        self._building = FloorPlan(sensors, walls)
        self._ids = pd.Index(sensors["id"], name="id")
        self._names: list[str] = self._ids.tolist()
        self._places = {name: row for row, name in enumerate(self._names)}

    def _pick(self, quantity: str | None) -> dict[str, Series]:
        if quantity is None:
            return self._series
        inputs.require_quantities([quantity], self._series)
        return {quantity: self._series[quantity]}

    def _open(self, time: Time) -> None:
        if (stamp := inputs.timestamp(time, self._time)) != self._time:
            with one_thread():
                for series in self._series.values():
                    series.advance(float(seconds(stamp.asm8)))
        self._time = stamp

    def _seconds(self, time: Time | None) -> float | None:
        return None if time is None else float(seconds(inputs.timestamp(time, self._time).asm8))


def _tabulate(
    every: dict[str, Series], make: Callable[[Series], pd.DataFrame], with_unit: bool = False
) -> pd.DataFrame:
    """One quantity's frame, or every quantity's under its name."""
    if len(every) == 1:
        return make(*every.values())
    frame = pd.concat({name: make(series) for name, series in every.items()}, names=["quantity"])
    if with_unit:
        units = [series.quantity.unit for series in every.values()]
        frame["unit"] = np.array(units, object).repeat(len(frame) // len(units))
    return frame


def _estimates(summary: np.ndarray, index: "pd.Index[Any]") -> pd.DataFrame:
    """The frame of a mean, low and high (3, n). `pd.DataFrame` would take a tenth of a round."""
    blocks = [(summary, np.arange(3))]
    return cast(pd.DataFrame, create_dataframe_from_blocks(blocks, index.view(), _ESTIMATE.view()))


def _read_past(
    sensors: Source | None, history: Any, quantities: Iterable[str] | None, read: ReadOptions | None
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """The sensors table, and each quantity's rounds, which are blank if the history lacks it."""
    if not _is_empty(history):
        table, past = read_rounds(sensors, history, read)
    elif sensors is None:
        raise InputError("a center needs sensors, a history of their readings, or both")
    else:
        table = read_sensors(sensors, read)
        past = {UNNAMED: Rounds(pd.DataFrame(np.nan, pd.DatetimeIndex([]), table["id"]))}
    if quantities is None:
        return table, past
    names = [quantities] if isinstance(quantities, str) else list(quantities)
    if not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"quantities is {quantities!r}; give their names, or their units by name")
    first, named = next(iter(past.values())), {}
    if list(past) == [UNNAMED] and len(names) == 1:
        past = {names[0]: first}
    if len(first.frame) and past.keys().isdisjoint(names):
        raise InputError(f"the history has {listed(past)}, and none of {listed(names)}")
    for name in names:
        own = past.get(name, Rounds(first.frame * np.nan))
        unit = (isinstance(quantities, Mapping) and quantities[name]) or own.quantity.unit
        quantity = describe(name, unit).fitting(own.frame.to_numpy(float))
        kind = kind_shown(quantity.kind, (one.dropna().to_numpy() for _, one in own.frame.items()))
        named[name] = replace(own, quantity=quantity._replace(kind=kind))
    return table, named


def _good_readings(rounds: Rounds) -> tuple[Any, Any, Any]:
    """The sensor, time and value of each, as they were before any rounds were made."""
    rows = readings_of(rounds)
    rows = rows[(rows["quality"] == 0) & np.isfinite(inputs.usable(rows["value"].to_numpy(float)))]
    values = rows["value"].to_numpy(float, copy=True)
    return rows["id"].cat.codes.to_numpy(np.int64, copy=True), seconds(rows["time"].array), values


def _is_empty(history: Any) -> bool:
    if isinstance(history, Mapping):
        return all(map(_is_empty, history.values()))
    frame = history.frame if isinstance(history, Rounds) else history
    return frame is None or (isinstance(frame, pd.DataFrame) and frame.empty)
