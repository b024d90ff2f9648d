"""Trained schemes on disk."""

from collections.abc import Iterable
from pathlib import Path

from motewise._runtime.errors import InputError
from motewise.alarm.catalogue import BUILT_IN, SchemeName, find_scheme, find_schemes
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.trained import TrainedScheme, flatten, rebuild
from motewise.alarm.simulate.world import Layout
from motewise.files.archive import load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.network.site import Epicentres, Site

_KIND, _VERSION = "trained scheme", 1


def save_scheme(trained: TrainedScheme, path: PathLike) -> None:
    """Write a trained scheme as `.npz`, to be resumed or exported."""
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
    }
    save_archive(path, _KIND, _VERSION, facts, arrays)


def load_scheme(path: PathLike, own: SchemeName | Iterable[SchemeName] = ()) -> TrainedScheme:
    """Read what `save_scheme` wrote. A file never names code to run: give your class in `own`."""
    facts, arrays = load_archive(path, _KIND, _VERSION)
    name = facts.get("scheme")
    entries = [find_scheme(name)] if name in BUILT_IN else find_schemes(own) if own else []
    entry = next((entry for entry in entries if entry.name == name), None)
    if entry is None:
        raise InputError(f"{path} holds the scheme {name!r}; name its class, as FILE.py:{name}")

    def epicentres(prefix: str) -> Epicentres | None:
        return rebuild(Epicentres, arrays, prefix) if f"{prefix}.round" in arrays else None

    try:
        area = epicentres("epicentres")
        site = area and Site(arrays["positions"], area, facts["reach"], arrays["base_station"])
        return TrainedScheme(
            entry.name,
            rebuild(entry.scheme, arrays, "state"),
            tuple(facts["ids"]),
            AlarmSettings.parse(facts["settings"]),
            Layout(site, epicentres("hazards"), epicentres("new_hazards")),
            facts["alarms_seen"],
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
