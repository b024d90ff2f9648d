"""One scheme in one alarm network, as a point for the runner."""

from collections.abc import Mapping
from dataclasses import replace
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
from motewise.network.settings import RadioModel

DISC = Inputs(Layout())
_REHEARSED_ALARMS = 256
_TABLES = ("sensors", "hazards", "new_hazards", "gateways", "links", "walls")
_SOURCES = ("alarm/**/*.py", "network/**/*.py", "experiments/alarm_runs.py")


class _Arguments(NamedTuple):
    scheme: str | UserCode
    settings: AlarmSettings
    curve: bool
    own: Mapping[str, UserCode]  # the user's receiver and traffic


def alarm_point(
    scheme: str | UserCode,
    settings: AlarmSettings,
    layout: Inputs = DISC,
    curve: bool = False,
    **own: UserCode,
) -> Point:
    """Run r of the point is run r of `compare_alarms`. `curve` keeps its learning curve too."""
    entry = find_scheme(scheme.load() if isinstance(scheme, UserCode) else scheme)
    site = layout.value.site
    state_bytes = entry.state_bytes(settings, len(site.positions) if site else settings.devices)
    # A scheme is given its own settings alone, so those of the others cannot change its result.
    shared = settings.model_dump(exclude={"runs", "custom", *BUILT_IN})
    name = scheme.version if isinstance(scheme, UserCode) else entry.name
    plugged = {role: (code.version, settings.custom) for role, code in own.items()}
    identity = name, shared, entry.options(settings), curve, plugged
    work = Work(_simulate_run, _Arguments(scheme, settings, curve, own), _SOURCES)
    return Point(work, layout, identity, state_bytes)


def prepare_alarms(values: dict[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    """A grid's point for `alarm compare`."""
    if "scheme" not in values:
        raise InputError('name the schemes, as in scheme = ["aloha", "mab"] under [grid]')
    scheme = files.take_class(values, "scheme")
    tables = files.take_tables(values, *_TABLES)
    own = {
        role: files.take_code(values, role) for role in ("receiver", "traffic") if role in values
    }
    classes: dict[str, Any] = {role: code.load() for role, code in own.items()}
    settings = AlarmSettings.parse(values)

    def load() -> tuple[Inputs, RadioModel]:
        network = load_network(settings, **tables, **classes)
        # Classes travel as their source, and join the layout in each run.
        layout = replace(network.layout, receiver=None, traffic=None)
        return Inputs(layout), network.settings.radio.model or "collision"

    shaping = {name: values.get(name) for name in ("reach", "devices", "radio", "snr_db")}
    versions = [code.version for code in own.values()], bool(settings.faults.new_reach)
    layout, model = files.once(("layout", tables, shaping, versions), load)
    settings = settings.on_radio(model)

    # Before and after the change in mid-run, either of which may have too short a reach.
    starts = {0, settings.change_at if settings.change_at < settings.alarms else 0}

    def rehearse() -> None:
        world = World(settings, replace(layout.value, **classes))
        world.needed_medium()
        for first in starts:
            world.alarms(first, _REHEARSED_ALARMS)

    sizes = settings.devices, settings.density, settings.channels, settings.faults.new_reach
    files.once(("waking", layout.key, shaping, versions, sizes, len(starts)), rehearse)
    return alarm_point(scheme, settings, layout, False, **own), settings


def _simulate_run(layout: Layout, arguments: _Arguments, run: int) -> Rows:
    classes: dict[str, Any] = {role: code.load() for role, code in arguments.own.items()}
    world = World(arguments.settings, replace(layout, **classes), run)
    with running(arguments.scheme) as scheme:
        score = simulate(find_scheme(scheme).create(world), world)
    row = {measure: getattr(score, measure) for measure in MEASURES}
    if arguments.curve:
        row |= {"alarm": score.curve_alarms.tolist(), "curve": score.curve_success.tolist()}
    return [row]
