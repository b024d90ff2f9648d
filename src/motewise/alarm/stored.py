"""A scheme's state after some alarms, and its file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise.alarm.catalogue import BUILT_IN, SchemeName, find_scheme, find_schemes
from motewise.alarm.contract import Scheme
from motewise.alarm.inputs import PLUG_INS
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import Layout
from motewise.files.archive import Facts, load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.network.model import Network
from motewise.network.places import Places
from motewise.network.settings import RadioSettings
from motewise.network.site import Epicentres, Site

_KIND, _VERSION = "trained scheme", 2
_RADIO_COLUMNS = (
    *("source", "target", "rssi", "channel", "pdr"),
    *("x1", "y1", "x2", "y2", "floor", "loss_db"),
)


State = TypeVar("State")


@dataclass(frozen=True)
class TrainedScheme:
    """A scheme as the first run left it, with all that it takes to go on or to export it.

    >>> from motewise import compare_alarms
    >>> compare_alarms(schemes="mab", alarms=100, runs=1).trained["mab"].alarms_seen
    100
    """

    name: str
    state: Scheme
    ids: tuple[str, ...]
    settings: AlarmSettings
    layout: Layout
    alarms_seen: int
    plug_ins: tuple[str, ...] = ()
    """Which of `receiver` and `traffic` were a user's own, and so are not in a file."""


def flatten(state: Any, prefix: str) -> dict[str, Array]:
    """The arrays and numbers of a (nested) `NamedTuple`, by dotted names."""
    if hasattr(state, "_fields"):
        parts = (flatten(value, f"{prefix}.{name}") for name, value in state._asdict().items())
        return {name: array for part in parts for name, array in part.items()}
    array = np.asarray(state)
    if array.dtype.kind not in "biufc":
        raise InputError("only a scheme that is a NamedTuple of arrays and numbers can be saved")
    return {prefix: array}


def rebuild(kind: type[State], arrays: Mapping[str, Array], prefix: str) -> State:
    """The `NamedTuple` that `flatten` took apart."""
    values = {}
    for name, hint in get_type_hints(kind).items():
        key = f"{prefix}.{name}"
        if name in getattr(kind, "_field_defaults", ()) and not any(
            f"{held}.".startswith(f"{key}.") for held in arrays
        ):
            continue  # a field that is younger than the file
        if hasattr(hint, "_fields"):
            values[name] = rebuild(hint, arrays, key)
        else:
            values[name] = arrays[key].copy() if arrays[key].ndim else arrays[key].item()
    return kind(**values)


def save_scheme(trained: TrainedScheme, path: PathLike) -> None:
    """Write a trained scheme as `.npz`, to be resumed or exported.

    >>> import motewise, tempfile
    >>> trained = motewise.compare_alarms(schemes="mab", alarms=100, runs=1).trained["mab"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_scheme(trained, f"{folder}/mab.npz")
    ...     load_scheme(f"{folder}/mab.npz").alarms_seen
    100
    """
    layout = trained.layout
    arrays = flatten(trained.state, "state")
    places = {"hazards": layout.hazards, "new_hazards": layout.new_hazards}
    if layout.site:
        places["epicentres"] = layout.site.epicentres
        arrays |= {"positions": layout.site.positions, "base_station": layout.site.base_station}
    for name, epicentres in places.items():
        arrays |= flatten(epicentres, name) if epicentres else {}
    facts = {
        "scheme": trained.name,
        "ids": trained.ids,
        "settings": trained.settings.model_dump(mode="json"),
        "reach": layout.site.reach if layout.site else None,
        "alarms_seen": trained.alarms_seen,
        "floor_pitch": layout.site.floor_pitch if layout.site else 0.0,
        "network": layout.network and _network_facts(layout.network),
        "plug_ins": [
            kind for kind in PLUG_INS if getattr(layout, kind) or kind in trained.plug_ins
        ],
    }
    save_archive(path, _KIND, _VERSION, facts, arrays)


def load_scheme(path: PathLike, own: SchemeName | Iterable[SchemeName] = ()) -> TrainedScheme:
    """Read what `save_scheme` wrote. A file never names code to run: give your class in `own`.

    >>> import motewise, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.compare_alarms(schemes="mab", alarms=100, runs=1).save_schemes(folder)
    ...     load_scheme(f"{folder}/mab.npz").name
    'mab'
    """
    facts, arrays = load_archive(path, _KIND, _VERSION, {1: _from_version_1})
    name = facts.get("scheme")
    entries = [find_scheme(name)] if name in BUILT_IN else find_schemes(own) if own else []
    entry = next((entry for entry in entries if entry.name == name), None)
    if entry is None:
        raise InputError(f"{path} holds the scheme {name!r}; name its class, as FILE.py:{name}")

    def epicentres(prefix: str) -> Epicentres | None:
        return rebuild(Epicentres, arrays, prefix) if f"{prefix}.round" in arrays else None

    try:
        area = epicentres("epicentres")
        site = area and Site(
            arrays["positions"], area, facts["reach"], arrays["base_station"], facts["floor_pitch"]
        )
        network = facts["network"] and _network_from(facts["network"])
        return TrainedScheme(
            entry.name,
            rebuild(entry.scheme, arrays, "state"),
            tuple(facts["ids"]),
            AlarmSettings.parse(facts["settings"]),
            Layout(site, epicentres("hazards"), epicentres("new_hazards"), network),
            facts["alarms_seen"],
            tuple(facts["plug_ins"]),
        )
    except KeyError as error:
        raise InputError(f"{path} does not fit scheme {name!r}: it lacks {error}") from None


def load_schemes(
    path: PathLike, own: SchemeName | Iterable[SchemeName] = ()
) -> list[TrainedScheme]:
    """The scheme in a file, or all those in a folder."""
    files = sorted(Path(path).glob("*.npz")) if Path(path).is_dir() else [Path(path)]
    if not files:
        raise InputError(f"{path} holds no saved scheme")
    return [load_scheme(file, own) for file in files]


def _from_version_1(facts: Facts, arrays: dict[str, Array]) -> tuple[Facts, dict[str, Array]]:
    """It knew one floor, and the papers' channel."""
    return facts | {"floor_pitch": 0.0, "network": None, "plug_ins": []}, arrays


def _network_facts(network: Network) -> Facts:
    facts: Facts = {
        "radio": network.radio.model_dump(mode="json"),
        "floors": [[int(level), name] for level, name in network.floors.items()],
    }
    for part in ("devices", "gateways"):
        places = getattr(network, part)
        facts[part] = {"ids": list(places.ids), "points": places.points, "levels": places.levels}
    for part in ("walls", "links"):
        table = facts[part] = getattr(network, part)
        if table is not None:
            facts[part] = {
                name: column.to_numpy(float, na_value=np.nan)
                if pd.api.types.is_numeric_dtype(column)
                else np.array(column.fillna("").tolist(), str)
                for name, column in table.filter(_RADIO_COLUMNS).items()
            }
    return facts


def _network_from(facts: Facts) -> Network:
    devices, gateways = Places(**facts["devices"]), Places(**facts["gateways"])
    walls, links = (
        facts[part] and pd.DataFrame(facts[part]).replace("", np.nan) for part in ("walls", "links")
    )
    radio = RadioSettings.parse(facts["radio"])
    return Network(radio, devices, gateways, dict(facts["floors"]), walls, links)
