"""From a user's tables and settings to the world that a simulation runs in."""

from collections.abc import Mapping
from typing import Any

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.alarm.catalogue import SchemeName
from motewise.alarm.contract import find_class
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import FARTHEST_SNR_DB, Layout, World
from motewise.alarm.sites import load_hazards, load_radios, load_site
from motewise.files.options import ReadOptions
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.network.coverage import check_coverage
from motewise.network.settings import RadioModel, with_keywords

TABLES = ("sensors", "hazards", "new_hazards", "gateways", "links", "walls")
PLUG_INS = ("receiver", "traffic")


def load_network(
    settings: AlarmSettings,
    sensors: Source | None = None,
    hazards: Source | None = None,
    new_hazards: Source | None = None,
    gateways: Source | None = None,
    links: Source | None = None,
    walls: Source | None = None,
    receiver: SchemeName | None = None,
    traffic: SchemeName | None = None,
    read: ReadOptions | None = None,
    default_radio: RadioModel = "collision",
) -> World:
    """A user's layout, or else the paper's disc with ids from 1. It says what it had to choose."""
    physical = any(table is not None for table in (gateways, links, walls))
    settings = settings.on_radio("802.15.4" if physical else default_radio)
    own = plug_ins(receiver=receiver, traffic=traffic)
    if traffic and (new_hazards is not None or settings.faults.new_reach):
        raise InputError(
            "your own traffic decides who wakes, so the hazards or reach cannot change"
        )
    if links is not None and settings.snr_db is not None:
        raise InputError("measured links have their own strength; give no snr_db with them")
    if sensors is None:
        if physical:
            raise InputError("gateways, links and walls belong to a layout; give sensors too")
        ids = tuple(str(number + 1) for number in range(settings.devices))
        before, after = (load_hazards(one, None, read) for one in (hazards, new_hazards))
        return World(settings, Layout(None, before, after, **own), ids=ids)
    table = read_sensors(sensors, read)
    if "devices" in settings.model_fields_set and settings.devices != len(table):
        raise InputError("give either a number of devices or a sensors file, not both")
    site = load_site(table, settings.reach, hazards, read)
    network = load_radios(table, settings.radio, default_radio, gateways, links, walls, read)
    if unheard := check_coverage(network, settings.channels).out_of_range:
        log.warning(f"No gateway hears {listed(unheard)}. A plan says where another would help.")
    layout = Layout(site, None, load_hazards(new_hazards, table, read, site), network, **own)
    world = World(settings, layout, ids=tuple(table["id"]))
    if settings.snr_db is None and not settings.radio.phy.has_range:
        log.info(
            f"No SNR was given, so it is {world.snr_db:.1f} dB at 1 m, which "
            f"leaves the farthest device {FARTHEST_SNR_DB:g} dB. Set yours as snr_db."
        )
    return world


def plug_ins(**named: Any) -> dict[str, Any]:
    """The receiver and traffic that were named, as fields of a `Layout`."""
    return {kind: find_class(name, kind) for kind, name in named.items() if name is not None}


def take_inputs(keywords: dict[str, Any]) -> dict[str, Any]:
    """Take out of a job's keywords those that `load_network` takes beside the settings."""
    return {name: keywords.pop(name) for name in (*TABLES, *PLUG_INS, "read") if name in keywords}


def alarm_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a job's keywords. One that is None keeps its default."""
    named = dict(keywords)
    return with_keywords({}, named.pop("radio", None), **named)
