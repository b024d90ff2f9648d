"""The fusion center: whom to poll, and what the whole network would have read."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_FUSED_SENSORS, MAX_GRID_POINTS, require_at_most
from motewise._runtime.threads import one_thread
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.files.sensors import read_points, read_sensors
from motewise.files.source import Source
from motewise.files.writing import PathLike
from motewise.sensing.center.inputs import (
    USUAL_BUDGET,
    Budget,
    Time,
    numbers_by_sensor,
    places_of,
    pollable_column,
    polls_in,
    seconds,
    timestamp,
    usable,
)
from motewise.sensing.center.stored import load_center, save_center
from motewise.sensing.fusion.engine import Engine, start_engine
from motewise.sensing.fusion.geometry import extent
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.surface import Surface, best_sites, fit_surface, predict

_COLUMNS = pd.Index(["mean", "low", "high"])
_MAX_SITES = 200
_PLACE_COLUMNS = ("id", "x", "y", "lon", "lat")


class FusionCenter:
    """Estimates every sensor of a network from a few polls a round, and chooses those polls.

    A round is one time. `ask` or `tell` with a later time closes it and opens the next; time never
    goes back. A call that raises `InputError` changes nothing. Any thread may use a center, but
    one at a time: give other threads a `copy`.

    Args:
        sensors: A table of `id`, `x`, `y` (or `lon`, `lat`), and optionally `cost` and `pollable`.
        history: Past readings, with any gaps. Its last row is the open round, so `estimate`
            works at once. Without it, the center learns as readings come.
        read: Options for reading files.
        **settings: Fields of `CenterSettings`.
    """

    @one_thread()
    def __init__(
        self,
        sensors: Source,
        history: Source | None = None,
        *,
        read: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        chosen = CenterSettings.parse(settings)
        table = read_sensors(sensors, read)
        require_at_most(len(table), MAX_FUSED_SENSORS, "sensors")
        self._set_sensors(table)
        costs = np.ones(len(table))
        if "cost" in table:
            costs = self._changed_costs(costs, table["cost"].set_axis(self._ids).dropna())
        pollable = pollable_column(table)
        times, readings = np.empty(0), np.empty((0, len(table)))
        self._time: pd.Timestamp | None = None
        if history is not None and not (isinstance(history, pd.DataFrame) and history.empty):
            past = read_readings(history, table, read)
            times, readings = (
                seconds(past.index.to_numpy("datetime64[us]")),
                usable(past.to_numpy(float)),
            )
            self._time = past.index[-1] if len(past) else None
        positions = self._scaled(np.column_stack([table["x"], table["y"]]))
        self._engine = start_engine(chosen, positions, times, readings)
        self._engine.costs, self._engine.pollable = costs, pollable

    @property
    def sensors(self) -> pd.DataFrame:
        """`id`, `x` and `y` in metres, any `lon` and `lat`, and `cost` and `pollable` as of now."""
        return self._table.assign(cost=self._engine.costs, pollable=self._engine.pollable)

    @property
    def settings(self) -> CenterSettings:
        """The settings in force."""
        return self._engine.settings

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
        error: float | None = None,
    ) -> list[str]:
        """The ids to poll at `time`.

        Asking twice gives the same ids. After a `tell` it gives further ones: a sensor that has
        reported, or was asked before that `tell`, is not asked again in the round. A sensor that
        leaves polls unanswered is asked less often until it answers.

        Args:
            time: The round's time.
            budget: The most ids to return: a count, or a share of all sensors such as "20%".
                The default is 20%, or no limit if `error` is given.
            available: The ids that can be reached now; by default all.
            error: Return only as many as should bring the RMS error over all sensors down to
                this. Tell and ask again until the list is empty: without history, the first
                readings are needed to learn how much the field varies. A round gets at least one.
        """
        total = len(self._ids)
        if error is not None and not (isinstance(error, Real) and float(error) >= 0):
            raise InputError(f"error is {error!r}, but it should be a number, 0 or more")
        if budget is None:
            budget = USUAL_BUDGET if error is None else total
        count = polls_in(budget, total)
        reachable = np.full(total, available is None)
        if available is not None:
            reachable[places_of(available, self._places)] = True
        self._open(time)
        return [self._names[row] for row in self._engine.ask(count, reachable, error).tolist()]

    @one_thread()
    def tell(self, time: Time, readings: "Mapping[Any, Any] | pd.Series[Any]") -> None:
        """Take readings by id, asked for or not. NaN or None is a poll that got no answer.

        It may be called many times in a round. A sensor's later reading replaces its earlier one.
        """
        rows, values = numbers_by_sensor(readings, self._places, "reading")
        self._open(time)
        self._engine.tell(rows, values)

    @one_thread()
    def estimate(self, time: Time | None = None) -> pd.DataFrame:
        """Each sensor's `mean` and 95% interval (`low`, `high`), indexed by id.

        A sensor that reported in the round shows its reading. Before any reading, all is NaN.
        A later `time` gives a forecast, and leaves the round open.
        """
        summary = self._at(time).summary()
        return pd.DataFrame(summary.T, self._ids.view(), _COLUMNS.view(), copy=False)

    @one_thread()
    def predict(self, points: Source | ArrayLike, time: Time | None = None) -> pd.DataFrame:
        """The columns of `estimate` at any points, in their order and with their frame's index.

        The map passes through every sensor's estimate, except that the readings of stuck and wild
        sensors are left out of it.
        `points` is a table with the sensors' kind of coordinates, or an array (points, 2) of x, y.
        """
        places, index = self._points(points)
        values = predict(self._surface(time), self._scaled(places))
        return pd.DataFrame(values, index, _COLUMNS.view(), copy=False)

    @one_thread()
    def flags(self) -> pd.DataFrame:
        """Boolean columns `stuck`, `wild` and `silent`, indexed by id.

        Stuck: it repeats one value while the field moves. Wild: its latest reading is far from
        what its past and its neighbours allow. Silent: its latest polls went unanswered.
        """
        return pd.DataFrame(self._engine.flags(), self._ids.view(), ["stuck", "wild", "silent"])

    @one_thread()
    def suggest_sites(self, count: int, candidates: Source | ArrayLike) -> pd.DataFrame:
        """The best `count` of `candidates` for new sensors, best first, with their index.

        Columns: `x`, `y` and `gain`, the share of the variance between the sensors, summed over
        the candidates, that the site removes once those above it are built.
        """
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"count is {count!r}, but it should be a whole number, 0 or more")
        require_at_most(count, _MAX_SITES, "new sites")
        places, index = self._points(candidates)
        if not len(places):
            raise InputError("there are no candidate sites; give at least one point")
        working = ~self._engine.flags().any(axis=1)
        working |= not working.any()
        rows, gains = best_sites(self._surface(None), working, self._scaled(places), int(count))
        columns = {"x": places[rows, 0], "y": places[rows, 1], "gain": gains}
        return pd.DataFrame(columns, index[rows])

    def set_costs(self, costs: "Mapping[Any, float] | pd.Series[Any]") -> None:
        """Change these sensors' poll costs (1 at first). Twice the cost needs twice the gain."""
        self._engine.costs = self._changed_costs(self._engine.costs, costs)

    def set_pollable(self, ids: Iterable[Any], pollable: bool) -> None:
        """Bar these sensors from polling, or allow them again. Their readings still count."""
        changed = self._engine.pollable.copy()
        changed[places_of(ids, self._places)] = pollable
        self._engine.pollable = changed

    def copy(self) -> Self:
        """An independent center in the same state. It costs microseconds."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"_engine": self._engine.copy()}
        return twin

    __copy__ = copy

    def save(self, path: PathLike) -> None:
        """Write the whole state to one `.npz` file, atomically."""
        quantity = {"name": "value", "unit": "", "engine": self._engine}
        save_center(path, {"sensors": self._table, "time": self._time, "quantities": [quantity]})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """A saved center, which goes on exactly as the original would have."""
        state, center = load_center(path), object.__new__(cls)
        center._set_sensors(state["sensors"])
        center._time, center._engine = state["time"], state["quantities"][0]["engine"]
        return center

    def _set_sensors(self, table: pd.DataFrame) -> None:
        self._table = table[[name for name in _PLACE_COLUMNS if name in table]]
        self._ids = pd.Index(table["id"], name="id")
        self._names: list[str] = self._ids.tolist()
        self._places = {name: row for row, name in enumerate(self._names)}
        positions = np.column_stack([table["x"].to_numpy(), table["y"].to_numpy()])
        self._origin, self._extent = positions.mean(axis=0), extent(positions)

    def _scaled(self, places: Floats) -> Floats:
        return np.ascontiguousarray((places - self._origin) / self._extent)

    def _changed_costs(self, costs: Floats, changes: Any) -> Floats:
        rows, values = numbers_by_sensor(changes, self._places, "cost")
        if len(bad := rows[~(values > 0)]):
            raise InputError(f"the cost of {listed(self._ids[bad])} must be a number above 0")
        changed = costs.copy()
        changed[rows] = values
        return changed

    def _checked(self, time: Time) -> pd.Timestamp:
        stamp = timestamp(time)
        if self._time is not None and (stamp.tz is None) != (self._time.tz is None):
            raise InputError(
                f"{stamp} and the center's time, {self._time}, cannot be compared; "
                "give every time a time zone, or none"
            )
        if self._time is not None and stamp < self._time:
            raise InputError(f"{stamp} is in the past: the center has reached {self._time}")
        return stamp

    def _open(self, time: Time) -> None:
        stamp = self._checked(time)
        self._engine.advance(float(seconds(stamp.asm8)))
        self._time = stamp

    def _at(self, time: Time | None) -> Engine:
        if time is None:
            return self._engine
        engine = self._engine.copy()
        engine.advance(float(seconds(self._checked(time).asm8)), refit=False)
        return engine

    def _surface(self, time: Time | None) -> Surface:
        engine = self._at(time)
        if not (informed := engine.informed()).any():
            raise InputError("there are no readings to map yet; give a history, or call tell")
        return fit_surface(engine.positions, engine.outcome().field, informed, engine.floor())

    def _points(self, points: Any) -> tuple[Floats, "pd.Index[Any]"]:
        index = None
        if isinstance(points, pd.DataFrame | str) or hasattr(points, "__fspath__"):
            table = read_points(points, self._table)
            points, index = table[["x", "y"]], table.index
        try:
            places = np.atleast_2d(np.asarray(points, float))
        except (TypeError, ValueError):
            places = np.empty(0)
        if places.ndim != 2 or places.shape[1] != 2 or not np.isfinite(places).all():
            raise InputError("points must be a table of x and y, or pairs of finite numbers")
        require_at_most(len(places), MAX_GRID_POINTS, "points")
        return places, pd.RangeIndex(len(places)) if index is None else index
