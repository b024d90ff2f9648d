"""One scheme in one alarm network, as a point for the runner."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from motewise._runtime.errors import InputError
from motewise._runtime.plugins import UserCode
from motewise._runtime.settings import Settings
from motewise.alarm.catalogue import BUILT_IN, find_scheme
from motewise.alarm.inputs import PLUG_INS, TABLES, load_network
from motewise.alarm.lorawan.air import DEADLINE_S
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.run import MEASURES, simulate
from motewise.alarm.simulate.world import Layout, World
from motewise.experiments.grid import SweepFiles, running
from motewise.experiments.runner import Point, Rows, Shared
from motewise.network.settings import EnergySettings
from motewise.plant.settings import PlantSettings

_DISC = Shared(Layout())
_REHEARSED_ALARMS = 256
_BURST_MEASURES = "own_in_time", "own_delivered", "airtime_ms", "total_airtime_ms"
_SHAPING = ("reach", "devices", "density", "channels", "radio", "snr_db")
"""The settings that decide whether a network can be read, and whether its alarms wake anyone."""


def alarm_point(
    scheme: str | UserCode,
    settings: AlarmSettings,
    kept: tuple[str, ...],
    layout: Shared = _DISC,
    **own: UserCode,
) -> Point:
    """Run r of the point is run r of `compare_alarms`, and `kept` names what it stores of that.

    `own` holds a user's receiver and traffic.
    """
    with running(scheme) as named:
        entry = find_scheme(named)
    site = layout.value.site
    state_bytes = entry.state_bytes(settings, len(site.positions) if site else settings.devices)
    # A scheme is given its own settings alone, so those of the others cannot change its result.
    common = settings.model_dump(exclude={"runs", "custom", *BUILT_IN})
    plugged = {role: (code.version, settings.custom) for role, code in own.items()}
    identity = getattr(scheme, "version", entry.name), common, entry.options(settings), plugged
    work = partial(_simulate_run, scheme, settings, kept, own)
    return Point(work, layout, (identity, kept), state_bytes)


def prepare_alarms(values: dict[str, Any], files: SweepFiles) -> tuple[Point, Settings]:
    """A grid's point for `alarm compare`."""
    scheme = files.take_code(values, "scheme", built_in=True)
    if scheme is None:
        raise InputError('name the schemes, as in scheme = ["aloha", "mab"] under [grid]')
    tables = files.take_tables(values, *TABLES)
    own = {role: code for role in PLUG_INS if (code := files.take_code(values, role))}
    deadline = values.pop("deadline", None)
    settings = AlarmSettings.parse(values)
    if deadline is not None and settings.radio.phy.slotted:
        raise InputError("a deadline applies to LoRaWAN; other radios count in slots")

    def rehearse() -> tuple[Shared, str | None]:
        world = load_network(settings, **tables, **_loaded(own))
        if settings.radio.phy.slotted:
            world.needed_medium()
        # Before and after the change in mid-run, either of which may have too short a reach.
        for first in (0, settings.change_at):
            world.alarms(first, _REHEARSED_ALARMS)
        # Classes travel as their source, and join the layout in each run.
        layout = replace(world.layout, receiver=None, traffic=None)
        return Shared(layout), world.settings.radio.model

    shaping = [*map(values.get, _SHAPING), *(code.version for code in own.values())]
    layout, radio = files.once((tables, shaping, settings.faults.new_reach), rehearse)
    settings = settings.on_radio(radio)
    if settings.radio.phy.slotted:
        return alarm_point(scheme, settings, MEASURES, layout, **own), settings
    from motewise.plant.lorawan import scheme_name  # slow to import

    seconds = PlantSettings.parse({"deadline": deadline}).deadline or DEADLINE_S
    identity = scheme_name(scheme), settings, seconds
    versions = [code.version for code in own.values()]
    return Point(partial(_burst_run, *identity, own), layout, (identity, versions)), settings


def _burst_run(
    scheme: str,
    settings: AlarmSettings,
    deadline_s: float,
    own: dict[str, UserCode],
    layout: Layout,
    run: int,
) -> Rows:
    """On LoRaWAN nothing learns, so only the alarms that would be scored are played."""
    from motewise.plant.lorawan import BurstTrial

    world = World(settings, replace(layout, **_loaded(own)), run)
    trial = BurstTrial(world, math.ceil(settings.alarms * settings.scored_share), 1000 * deadline_s)
    figures = trial.run(scheme, trial.design(scheme), EnergySettings()).summary
    return [{"success": figures["delivered"]} | {name: figures[name] for name in _BURST_MEASURES}]


def _loaded(own: dict[str, UserCode]) -> dict[str, Any]:
    return {role: code.load() for role, code in own.items()}


def _simulate_run(
    scheme: str | UserCode,
    settings: AlarmSettings,
    kept: tuple[str, ...],
    own: dict[str, UserCode],
    layout: Layout,
    run: int,
) -> Rows:
    world = World(settings, replace(layout, **_loaded(own)), run)
    with running(scheme) as named:
        score = simulate(find_scheme(named).create(world), world)
    return [{name: getattr(score, name) for name in kept}]
