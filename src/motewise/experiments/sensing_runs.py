"""A comparison of samplers, or a replay of a history, as a point for the runner."""

from functools import partial
from typing import Any, cast

from motewise._runtime.errors import InputError
from motewise._runtime.plugins import UserCode
from motewise._runtime.settings import Settings
from motewise.experiments.grid import SweepFiles, running
from motewise.experiments.runner import Point, Rows, Shared
from motewise.files.readings import read_rounds
from motewise.files.sensors import read_sensors
from motewise.sensing.learn_to_sense.compare import compare_samplers, sort_methods
from motewise.sensing.learn_to_sense.conformance import prepare_sampler
from motewise.sensing.learn_to_sense.settings import sized_settings
from motewise.sensing.learn_to_sense.tasks import build_task
from motewise.sensing.replay.history import ReplaySettings, replay_history
from motewise.sensing.replay.recording import Recording
from motewise.streams import generator

Tables = tuple[Any, Any]
"""The sensors table and each quantity's rounds. Either may be None."""


def prepare_comparison(values: dict[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    """A grid's point for `sense compare`: one method, or else every built-in one."""
    method, field = (
        files.take_code(values, "method", built_in=True),
        files.take_code(values, "field"),
    )
    if isinstance(method, str):
        sort_methods([method])
    tables, quick = _take_tables(values, files), values.pop("quick", False)
    if not isinstance(quick, bool):
        raise InputError(f"setting quick is {quick!r}, but it should be true or false")
    sensors, readings = tables.value
    count = sized_settings(values, quick).devices if sensors is None else len(sensors)
    settings = sized_settings(values, quick, count)

    def rehearse() -> None:
        first = readings and dict([next(iter(readings.items()))])
        task = build_task(sensors, first, values, field and field.load(), quick)
        if isinstance(method, UserCode):
            prepare_sampler(method.load(), task)

    # Whether settings suit the tables depends on which are given, not on their values.
    versions = [getattr(code, "version", None) for code in (method, field)]
    files.once(("task", tables.key, sorted(values), versions), rehearse)
    # On a user's data an unset step size is tuned, so it differs from its default written out.
    if (readings or field) and "step_size" not in values:
        settings = settings.model_copy(update={"step_size": None})
    work = partial(_compare_run, method, field, values | {"quick": quick, "seed": settings.seed})
    return Point(work, tables, (versions, versions[0] or method, settings)), settings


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
    return Point(partial(_replay_run, settings), tables, (settings, "method" in values)), settings


def _take_tables(values: dict[str, Any], files: SweepFiles) -> Any:
    found = files.take_tables(values, "sensors", "readings")
    read, sensors, readings = found.values()

    def load() -> Shared:
        if readings is None:
            return Shared((None if sensors is None else read_sensors(sensors, read), None))
        table, quantities = read_rounds(sensors, readings, read)
        # The runs use the rounds alone, so the record is neither hashed nor sent to a cluster.
        return Shared(
            (table, {name: one.with_frame(one.frame) for name, one in quantities.items()})
        )

    return files.once(("tables", found), load)


def _compare_run(
    method: str | UserCode | None,
    field: UserCode | None,
    given: dict[str, Any],
    tables: Tables,
    run: int,
) -> Rows:
    """Each run has its own network, fields and draws, and `run_seed` repeats it alone."""
    seed = int(generator(given["seed"], "sensing run", run).integers(2**31))
    given = given | {"seed": seed, "field": field and field.load(), "threads": 1}
    with running(method) as chosen:
        table = compare_samplers(
            *tables, **given | {"methods": [chosen]} if chosen else given
        ).table
    # The grid names a chosen method, so that two users' classes of one name stay apart.
    columns = ["method"] * (not chosen) + ["quantity", "unit", "polls", "rmse", "cost"]
    return cast(Rows, table.filter(columns).assign(run_seed=seed).to_dict("records"))


def _replay_run(settings: ReplaySettings, tables: Tables, run: int) -> Rows:
    given: dict[str, Any] = settings.stated() | {"seed": settings.seed + run}
    replay = replay_history(*tables, threads=1, **given)
    table = replay.table
    if "method" in given:  # the grid names it, even if timed reports won
        table = table[table["method"] == replay.method].drop(columns="method")
        table = table.join(replay.quantities["deadband_rmse"], on="quantity")
    return cast(Rows, table.assign(run_seed=given["seed"]).to_dict("records"))
