"""From a user's tables and settings to the network that a simulation runs on."""

from dataclasses import dataclass

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.air import FARTHEST_SNR_DB
from motewise.alarm.simulate.world import Layout, World
from motewise.alarm.sites import load_hazards, load_site
from motewise.files.options import ReadOptions
from motewise.files.sensors import read_sensors
from motewise.files.source import Source


@dataclass(frozen=True)
class AlarmNetwork:
    """The devices' ids and where they and their alarms are."""

    ids: tuple[str, ...]
    layout: Layout


def load_network(
    settings: AlarmSettings,
    sensors: Source | None = None,
    hazards: Source | None = None,
    new_hazards: Source | None = None,
    read: ReadOptions | None = None,
) -> AlarmNetwork:
    """A user's layout, or else the paper's disc with ids from 1. It says what it had to choose."""
    if sensors is None:
        ids = tuple(str(number + 1) for number in range(settings.devices))
        layout = Layout(None, *(load_hazards(one, None, read) for one in (hazards, new_hazards)))
        return AlarmNetwork(ids, layout)
    table = read_sensors(sensors, read)
    if "devices" in settings.model_fields_set and settings.devices != len(table):
        raise InputError("give either a number of devices or a sensors file, not both")
    site = load_site(table, settings.reach, hazards, read)
    layout = Layout(site, new_hazards=load_hazards(new_hazards, table, read))
    if settings.snr_db is None:
        log.info(
            f"No SNR was given, so it is {World(settings, layout).snr_db:.1f} dB at 1 m, which "
            f"leaves the farthest device {FARTHEST_SNR_DB:g} dB. Set yours as snr_db."
        )
    return AlarmNetwork(tuple(table["id"]), layout)
