"""A plan or a trained scheme as C."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from motewise._runtime.errors import MAX_TEST_VECTORS, InputError
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.alarm.stored import TrainedScheme, load_scheme
from motewise.files.options import ReadOptions
from motewise.files.plan import is_lorawan, read_plan
from motewise.files.source import Source
from motewise.files.writing import PathLike, refuse_overwrite, write_table, write_text
from motewise.firmware.images import frames_image, plan_image, scheme_image
from motewise.firmware.sources import c_name, measure, render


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
    """0 for a LoRaWAN plan, which has none."""
    flash_bytes: int | None
    """Runtime and tables on a Cortex-M3; None if the cross-compiler is not installed."""
    ram_bytes: int | None
    """One device's state, measured in the same way."""
    files: Sequence[Path]


def export_firmware(
    source: Source | AlarmPlan | LorawanPlan | TrainedScheme,
    folder: PathLike,
    *,
    name: str | None = None,
    vectors: int = 1000,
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
    path, exported = Path(source) if isinstance(source, str | Path) else None, source
    if path and path.suffix.lower() == ".npz":
        exported = load_scheme(path)
    if isinstance(exported, TrainedScheme):
        image = scheme_image(exported, vectors)
    else:
        rows = exported.table if isinstance(exported, AlarmPlan | LorawanPlan) else exported
        plan = read_plan(rows, read)
        image = (frames_image if is_lorawan(plan) else plan_image)(plan, vectors)
    kind, ids, trained = image["kind"], image["ids"], image.get("trained")
    name = name or c_name(f"{folder.resolve().name}_{path.stem if path else kind}")
    image |= {
        "name": name,
        "NAME": name.upper(),
        "devices": len(ids),
        "learns": trained is not None,
    }
    templates = {".h": "api.h", ".c": f"{kind}.c"}
    templates |= {f"_{part}": part for part in ("directory.c", "selftest.c", "main.c")}
    if kind == "lorawan":
        templates |= {".h": "lorawan.h", "_selftest.c": "lorawan_selftest.c"}
    texts = {folder / (name + ending): render(templates[ending], image) for ending in templates}
    files = [*texts, folder / f"{name}_devices.csv"]
    refuse_overwrite(files, [source])
    for file, text in texts.items():
        write_text(text, file)
    table = pd.DataFrame({"id": ids, "index": range(len(ids))})
    if trained is not None:
        table["trained_state"] = [f"0x{bytes(row).hex()}" for row in trained.tolist()]
    write_table(table, files[-1])
    flash, ram = measure(folder, name, kind != "lorawan") or (None, None)
    return Export(name, kind, len(ids), image["channels"], image["slots"], flash, ram, files)
