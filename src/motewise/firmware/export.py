"""A plan or a trained scheme as C."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_TEST_VECTORS
from motewise._runtime.progress import log
from motewise.alarm.plan.patterns import Timetable, Tries
from motewise.alarm.plan.result import AlarmPlan
from motewise.alarm.plan.table import channel_count, identifier, plan_table, real_channels
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.simulate.trained import TrainedScheme
from motewise.alarm.simulate.world import World
from motewise.alarm.stored import load_scheme
from motewise.files.options import ReadOptions
from motewise.files.plan import read_plan
from motewise.files.source import Source
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.firmware.images import Image, image_of, plan_image
from motewise.firmware.literals import c_array, c_text
from motewise.firmware.sizes import COMPILER, measure
from motewise.firmware.vectors import Vectors, plan_vectors, simulated_vectors

DEFAULT_VECTORS = 1000


@dataclass(frozen=True)
class Export:
    """What `export_firmware` wrote.

    >>> import motewise, pandas as pd, tempfile
    >>> plan = pd.DataFrame({"id": ["a", "b"], "slot": [1, 2], "channel": 1})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export = motewise.export_firmware(plan, folder)
    >>> export.scheme, export.devices, export.slots
    ('planned', 2, 2)
    """

    name: str
    """The prefix of its files and C names."""
    scheme: str
    devices: int
    channels: int
    slots: int
    flash_bytes: int | None
    """Runtime and tables on a Cortex-M3; None if the cross-compiler is not installed."""
    ram_bytes: int | None
    """One device's state, measured in the same way."""
    files: Sequence[Path]


class _Contents(NamedTuple):
    image: Image
    ids: Sequence[str]
    channels: int
    slots: int
    vectors: Vectors


def export_firmware(
    source: Source | AlarmPlan | TrainedScheme,
    folder: PathLike,
    *,
    name: str | None = None,
    vectors: int = DEFAULT_VECTORS,
    read: ReadOptions | None = None,
) -> Export:
    """Write C for the devices, with a self-test of `vectors` decisions.

    `source` is a plan (its table, file or result), or a trained scheme or its `.npz` file. `name`
    prefixes the files and every C name; by default it is made of the folder's and the source's.

    >>> import motewise, pandas as pd, tempfile
    >>> plan = pd.DataFrame({"id": ["a", "b"], "slot": [1, 2], "channel": 1})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     motewise.export_firmware(plan, folder, name="alarm").files[0].name
    'alarm.h'
    """
    folder = Path(folder)
    if name is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError(f"name {name!r} must be a C name: a letter, then letters, digits or _")
    if not 1 <= vectors <= MAX_TEST_VECTORS:
        raise InputError(f"vectors is {vectors}, but it should be from 1 to {MAX_TEST_VECTORS:,}")
    image, ids, channels, slots, tests = _gather(source, vectors, read)
    stem = Path(source).stem if isinstance(source, str | Path) else image.kind
    name = name or c_name(f"{folder.resolve().name}_{stem}")
    learns = "trained" in image.extras
    shared = {"name": name, "NAME": name.upper(), "kind": image.kind, "state": image.state}
    shared |= {"ids": ids, "devices": len(ids), "channels": channels, "slots": slots}
    shared |= {"vectors": tests.rows, "contexts": tests.contexts}
    shared |= {"learns": learns, "listens": image.listens}
    shared["mask_type"] = "uint8_t" if channels <= 8 else "uint16_t"
    templates = {".h": "api.h", ".c": f"{image.kind}.c"}
    templates |= {f"_{part}": part for part in ("directory.c", "selftest.c", "main.c")}
    texts = {
        folder / f"{name}{ending}": render(template, shared | image.extras)
        for ending, template in templates.items()
    }
    listing = folder / f"{name}_devices.csv"
    refuse_overwrite([*texts, listing], [source])
    for path, text in texts.items():
        write_text(text, path)
    table = pd.DataFrame({"id": ids, "index": range(len(ids))})
    if learns:
        table["trained_state"] = [
            f"0x{bytes(row).hex()}" for row in image.extras["trained"].tolist()
        ]
    write_table(table, listing)
    size = measure(folder, name)
    if size is None:
        log.info(f"Install {COMPILER} to have the export's flash and RAM measured.")
    flash, ram = size or (None, None)
    return Export(name, image.kind, len(ids), channels, slots, flash, ram, [*texts, listing])


def _gather(
    source: Source | AlarmPlan | TrainedScheme, count: int, read: ReadOptions | None
) -> _Contents:
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".npz":
        source = load_scheme(source)
    if isinstance(source, TrainedScheme) and isinstance(source.state, Planned):
        settings, tries = source.settings, Tries.of_patterns(source.state.patterns)
        network = World(settings, source.layout).network
        numbers = [] if network.radio.hopping else [*network.channel_numbers(settings.channels)]
        table = plan_table(Timetable(tries, settings.slots, None), source.ids, numbers)
        return _plan_contents(table, count, settings.channels, settings.slots)
    if isinstance(source, TrainedScheme):
        image, settings = image_of(source.name, source.state), source.settings
        world = World(settings, source.layout)
        vectors = simulated_vectors(image.state, world, source.alarms_seen, count)
        return _Contents(image, source.ids, settings.channels, settings.slots, vectors)
    plan = read_plan(source.table if isinstance(source, AlarmPlan) else source, read)
    return _plan_contents(plan, count, channel_count(plan), 1)


def _plan_contents(plan: pd.DataFrame, count: int, channels: int, least_slots: int) -> _Contents:
    ids, real = plan["id"].unique().tolist(), real_channels(plan)
    tries = Tries.of_table(plan, ids)
    slots, image = max(least_slots, tries.length), plan_image(tries, len(ids), channels)
    image.extras["identifier"] = identifier(plan)
    image.extras["channel_numbers"] = real and [real.get(at + 1, 0) for at in range(channels)]
    vectors = plan_vectors(tries.patterns(len(ids), length=slots), slots, count)
    return _Contents(image, ids, channels, slots, vectors)


def c_name(words: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", words).strip("_").lower()[-48:]
    return name if name[:1].isalpha() else f"motewise_{name}".rstrip("_")


def render(template: str, values: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("motewise.firmware"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(array=c_array, text=c_text)
    return environment.get_template(template).render(values)
