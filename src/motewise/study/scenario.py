"""What a study is about: its files and settings, from and to TOML."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import tomli_w
from pydantic import BeforeValidator, Field

from motewise._runtime.errors import MAX_SLOTS, InputError
from motewise._runtime.settings import merged
from motewise.files.options import ReadOptions
from motewise.files.source import is_url, shown
from motewise.files.toml import read_toml
from motewise.files.writing import PathLike
from motewise.plant.compare import SAFE_SLOTS
from motewise.plant.settings import PlantSettings
from motewise.sensing.learn_to_sense.settings import SamplerSettings

TABLES = ("sensors", "readings", "hazards", "gateways", "links", "walls", "limits")
_BUILT_IN = {"alarm.reach": 60.0}
_BRISK = {"rounds": 1000, "alarm": {"runs": 4, "alarms": 20_000}}


class StudySettings(PlantSettings):
    """A study. It scores at most 1,000 rounds and makes 4 runs, unless told otherwise.

    >>> StudySettings.parse({"budget": "25%", "alarm.reach": 5}).alarm.reach
    5.0
    """

    seed: int = Field(0, ge=0)
    """Seed of every part that is given none of its own."""
    schemes: list[str] | None = None
    """Alarm schemes for the papers' section; by default the paper's three and ALOHA."""
    plan_slots: int = Field(SAFE_SLOTS, ge=1, le=MAX_SLOTS)
    """Slots of the access plan."""
    device: str | None = None
    """The devices' model in the catalogue, unless the sensors or the log name their own."""
    start: Annotated[str, BeforeValidator(str)] | None = None
    """The first date or time to study (--from), in the readings' zone unless it has an offset."""
    end: Annotated[str, BeforeValidator(str)] | None = None
    """The last (--to). A date includes its whole day."""
    learn_to_sense: SamplerSettings = Field(default_factory=SamplerSettings)


class Scenario(NamedTuple):
    """A study's inputs."""

    tables: dict[str, Any]
    """Those that were given, by their names in `TABLES`."""
    read: ReadOptions
    settings: StudySettings
    stated: StudySettings
    """The settings before their `seed` was handed to each part, so that a new one reaches all."""

    @property
    def paths(self) -> dict[str, Path]:
        """The tables that are files. The others came from Python, and no scenario can name them."""
        return {
            name: Path(one).resolve()
            for name, one in self.tables.items()
            if isinstance(one, str | os.PathLike) and not is_url(one)
        }

    def to_toml(self, folder: Path) -> str:
        """A file in `folder` that repeats the study."""
        paths = {name: shown(one) for name, one in self.tables.items() if is_url(one)}
        for name, path in self.paths.items():
            with suppress(ValueError):  # it is on another drive
                path = Path(os.path.relpath(path, folder.resolve()))
            paths[name] = path.as_posix()
        read = {"read": given} if (given := _changed(self.read)) else {}
        settings = self.stated.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        return tomli_w.dumps(paths | {"seed": self.stated.seed} | settings | read)


def load_scenario(
    file: PathLike | None,
    tables: Mapping[str, Any],
    read: ReadOptions | None,
    settings: Mapping[str, Any],
) -> Scenario:
    """A scenario file's contents, under whatever is given directly. Its paths start beside it."""
    stored, found = read_toml(file) if file else {}, {}
    for name in TABLES:
        if not isinstance(path := stored.pop(name, ""), str):
            raise InputError(f"{file}: {name} must be a file's path, in quotes")
        if tables.get(name) is not None:
            found[name] = tables[name]
        elif file and path:
            found[name] = path if is_url(path) else Path(file).parent / path
    site = _BUILT_IN if found.keys().isdisjoint(["sensors", "readings"]) else {}
    options = replace(ReadOptions.parse(stored.pop("read", {})), **_changed(read))
    stated = StudySettings.parse(values := merged(_BRISK, site, stored, settings))
    seeds = dict.fromkeys(["alarm.seed", "learn_to_sense.seed"], stated.seed)
    return Scenario(found, options, StudySettings.parse(merged(seeds, values)), stated)


def _changed(read: ReadOptions | None) -> dict[str, Any]:
    return {name: one for name, one in vars(read or ReadOptions()).items() if one}
