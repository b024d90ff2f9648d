"""A plan or a trained scheme as C."""

import re
from pathlib import Path

from motewise._runtime.errors import MAX_TEST_VECTORS, InputError
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.alarm.stored import TrainedScheme, load_scheme
from motewise.files.options import ReadOptions
from motewise.files.plan import is_lorawan, read_plan
from motewise.files.source import Source
from motewise.files.writing import PathLike
from motewise.firmware.images import frames_image, plan_image, scheme_image
from motewise.firmware.sources import Export, c_name, write_export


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
    name = name or c_name(f"{folder.resolve().name}_{path.stem if path else image['kind']}")
    return write_export(image, folder, name, source=source)
