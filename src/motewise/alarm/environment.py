"""The PettingZoo environment of a user's network."""

from typing import Any

from motewise.alarm.inputs import load_network
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.parallel_env import AlarmEnvironment
from motewise.alarm.simulate.world import World
from motewise.files.options import ReadOptions
from motewise.files.source import Source


def alarm_environment(
    sensors: Source | None = None,
    *,
    hazards: Source | None = None,
    new_hazards: Source | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> AlarmEnvironment:
    """The network of `compare_alarms`' first run, for agents of your own.

    The tables and `settings` are those of `compare_alarms`. Agents are named by their ids.
    """
    parsed = AlarmSettings.parse(settings)
    network = load_network(parsed, sensors, hazards, new_hazards, read)
    return AlarmEnvironment(World(parsed, network.layout), network.ids)
