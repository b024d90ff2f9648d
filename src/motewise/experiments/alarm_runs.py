"""One scheme in one alarm network, as a point for the runner."""

from typing import Any, NamedTuple

from motewise._runtime.errors import InputError
from motewise._runtime.plugins import UserCode
from motewise._runtime.settings import Settings
from motewise.alarm.catalogue import BUILT_IN, find_scheme
from motewise.alarm.compare import MEASURES
from motewise.alarm.inputs import load_network
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import simulate
from motewise.alarm.simulate.world import Layout, World
from motewise.experiments.points import Inputs, Point, Rows, Work
from motewise.experiments.sweep_files import SweepFiles, running

DISC = Inputs(Layout())
_REHEARSED_ALARMS = 256
_SOURCES = ("alarm/**/*.py", "network/**/*.py", "experiments/alarm_runs.py")


class _Arguments(NamedTuple):
    scheme: str | UserCode
    settings: AlarmSettings
    curve: bool


def alarm_point(
    scheme: str | UserCode, settings: AlarmSettings, layout: Inputs = DISC, curve: bool = False
) -> Point:
    """Run r of the point is run r of `compare_alarms`. `curve` keeps its learning curve too."""
    entry = find_scheme(scheme.load() if isinstance(scheme, UserCode) else scheme)
    site = layout.value.site
    state_bytes = entry.state_bytes(settings, len(site.positions) if site else settings.devices)
    # A scheme is given its own settings alone, so those of the others cannot change its result.
    shared = settings.model_dump(exclude={"runs", "custom", *BUILT_IN})
    name = scheme.version if isinstance(scheme, UserCode) else entry.name
    identity = name, shared, entry.options(settings), curve
    work = Work(_simulate_run, _Arguments(scheme, settings, curve), _SOURCES)
    return Point(work, layout, identity, state_bytes)


def prepare_alarms(values: dict[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    """A grid's point for `alarm compare`."""
    if "scheme" not in values:
        raise InputError('name the schemes, as in scheme = ["aloha", "mab"] under [grid]')
    scheme = files.take_class(values, "scheme")
    tables = files.take_tables(values, "sensors", "hazards", "new_hazards")
    settings = AlarmSettings.parse(values)
    layout = files.once(
        ("layout", tables, settings.reach, values.get("devices")),
        lambda: Inputs(load_network(settings, **tables).layout),
    )

    # Before and after the change in mid-run, either of which may have too short a reach.
    starts = {0, settings.change_at if settings.change_at < settings.alarms else 0}

    def rehearse() -> None:
        for first in starts:
            World(settings, layout.value).alarms(first, _REHEARSED_ALARMS)

    reaches = settings.reach, settings.faults.new_reach, len(starts)
    files.once(("waking", layout.key, settings.devices, settings.density, reaches), rehearse)
    return alarm_point(scheme, settings, layout), settings


def _simulate_run(layout: Layout, arguments: _Arguments, run: int) -> Rows:
    world = World(arguments.settings, layout, run)
    with running(arguments.scheme) as scheme:
        score = simulate(find_scheme(scheme).create(world), world)
    row = {measure: getattr(score, measure) for measure in MEASURES}
    if arguments.curve:
        row |= {"alarm": score.curve_alarms.tolist(), "curve": score.curve_success.tolist()}
    return [row]
