"""The PettingZoo environment of a user's network."""

from typing import Any

from motewise._runtime.errors import InputError
from motewise.alarm.catalogue import SchemeName
from motewise.alarm.inputs import load_network
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.parallel_env import AlarmEnvironment, Pilots
from motewise.alarm.simulate.world import World
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.network.settings import Radio, with_keywords


def alarm_environment(
    sensors: Source | None = None,
    *,
    devices: int | None = None,
    channels: int | None = None,
    slots: int | None = None,
    reach: float | None = None,
    radio: Radio | None = None,
    alarms: int | None = None,
    seed: int | None = None,
    pilots: Pilots = "all",
    scaled: bool = True,
    feedback: bool = False,
    render_mode: None = None,
    hazards: Source | None = None,
    new_hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | None = None,
    walls: Source | None = None,
    receiver: SchemeName | None = None,
    traffic: SchemeName | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> AlarmEnvironment:
    """The network of `compare_alarms`' first run, for agents of your own, named by their ids.

    `pilots` is "all", "none", a mask for each id, or "chosen" by the agents in a step of its own.
    `scaled` brings the context near 1. `feedback` shows what each channel carried in the slot
    before. The tables and other keywords are those of `compare_alarms`.

    >>> env = alarm_environment(devices=5, channels=2, alarms=10)
    >>> observations, infos = env.reset(seed=0)
    >>> observations["1"]["observation"].shape, env.state().shape
    ((6,), (30,))
    """
    if render_mode is not None:
        raise InputError("the environment draws nothing, so render_mode must be None")
    sizes = {"devices": devices, "channels": channels, "slots": slots, "reach": reach}
    parsed = AlarmSettings.parse(with_keywords(settings, radio, alarms=alarms, seed=seed, **sizes))
    tables = hazards, new_hazards, gateways, links, walls
    network = load_network(parsed, sensors, *tables, receiver, traffic, read)
    world = World(network.settings, network.layout)
    return AlarmEnvironment(world, network.ids, pilots, scaled, feedback)
