"""A comparison of samplers, or a replay of a history, as a point for the runner."""

from collections.abc import Mapping
from typing import Any, cast

import pandas as pd

from motewise._runtime.errors import InputError, unknown
from motewise._runtime.plugins import UserCode
from motewise._runtime.settings import Settings
from motewise.experiments.points import Inputs, Point, Rows, Work
from motewise.experiments.sweep_files import SweepFiles, running
from motewise.files.readings import Quantities, read_network
from motewise.files.sensors import read_sensors
from motewise.sensing.learn_to_sense.compare import run_samplers
from motewise.sensing.learn_to_sense.inputs import build_task
from motewise.sensing.learn_to_sense.methods import METHODS
from motewise.sensing.learn_to_sense.own_samplers import prepare_sampler
from motewise.sensing.learn_to_sense.settings import sized_settings
from motewise.sensing.replay.history import ReplaySettings, replay_history
from motewise.sensing.replay.recording import Recording

Tables = tuple[pd.DataFrame | None, Quantities | None]
"""Sensors and readings."""

_SOURCES = ("sensing/**/*.py", "network/**/*.py", "files/**/*.py", "experiments/sensing_runs.py")


def prepare_comparison(values: dict[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    """A grid's point for `sense compare`: one method, or else every built-in one."""
    method = files.take_class(values, "method") if "method" in values else None
    if isinstance(method, str) and method not in METHODS:
        raise InputError(unknown("method", method, [*METHODS, "FILE.py:CLASS"]))
    field = files.take_code(values, "field") if "field" in values else None
    tables, quick = _take_tables(values, files), values.pop("quick", False)
    if not isinstance(quick, bool):
        raise InputError(f"setting quick is {quick!r}, but it should be true or false")
    sensors, readings = tables.value
    count = sized_settings(values, quick).devices if sensors is None else len(sensors)
    settings = sized_settings(values, quick, count)

    def rehearse() -> None:
        first = readings and dict([next(iter(readings.items()))])
        task = build_task(
            sensors, first, values, quick, None, None, field.load() if field else None
        )
        if isinstance(method, UserCode):
            prepare_sampler(method.load(), task)

    # Whether settings suit the tables depends on which are given, not on their values.
    own = [code.version if isinstance(code, UserCode) else code for code in (method, field)]
    users = own if isinstance(method, UserCode) else own[1:]
    files.once(("task", tables.key, sorted(values), users), rehearse)
    work = Work(_compare_run, (method, field, values | {"quick": quick}), _SOURCES)
    # On a user's data an unset step size is tuned, so it differs from its default written out.
    tuned = (readings is not None or field is not None) and "step_size" not in values
    applied = settings.model_copy(update={"step_size": None}) if tuned else settings
    return Point(work, tables, (own, applied)), applied


def prepare_replay(values: dict[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    """A grid's point for `sense replay`: the method that it names, or else all that poll."""
    tables = _take_tables(values, files)
    sensors, readings = tables.value
    if readings is None:
        raise InputError("sense replay needs readings; name them under [settings]")
    settings = ReplaySettings.parse({"curve_rounds": 0} | values)

    def rehearse() -> None:
        Recording.read(sensors, readings, None, settings)

    files.once(("split", tables.key, settings.history_share, settings.rounds), rehearse)
    work = Work(_replay_run, settings, _SOURCES)
    return Point(work, tables, (settings, "method" in values)), settings


def _take_tables(values: dict[str, Any], files: SweepFiles) -> Inputs:
    found = files.take_tables(values, "sensors", "readings")

    def read() -> Inputs:
        sensors, readings = found["sensors"], found["readings"]
        if readings is not None:
            return Inputs(read_network(sensors, readings, found["read"]))
        return Inputs((None if sensors is None else read_sensors(sensors, found["read"]), None))

    return files.once(("tables", found), read)


def _compare_run(
    tables: Tables,
    arguments: tuple[str | UserCode | None, UserCode | None, Mapping[str, Any]],
    run: int,
) -> Rows:
    method, field, given = arguments
    given = {**given, "field": field.load() if field else None, "threads": 1}
    with running(method) as chosen:
        methods = [chosen] if chosen else METHODS
        table = run_samplers(run, sensors=tables[0], readings=tables[1], methods=methods, **given)
    # The grid names a chosen method, so that two users' classes of one name stay apart.
    return cast(Rows, (table.drop(columns="method") if chosen else table).to_dict("records"))


def _replay_run(
    tables: tuple[pd.DataFrame, Quantities], settings: ReplaySettings, run: int
) -> Rows:
    given: dict[str, Any] = settings.stated() | {"seed": settings.seed + run}
    replay = replay_history(*tables, threads=1, **given)
    table = replay.table
    if "method" in settings.model_fields_set:  # the grid names it, even if timed reports won
        table = table[table["method"] == replay.method].drop(columns="method")
        table = table.join(replay.quantities["deadband_rmse"], on="quantity")
    return cast(Rows, table.assign(run_seed=given["seed"]).to_dict("records"))
