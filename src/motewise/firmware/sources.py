"""C source: names and literals, filled templates, and their size on a Cortex-M."""

import re
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.writing import refuse_overwrite, write_table, write_text

_COMPILER, _SIZE_TOOL = "arm-none-eabi-gcc", "arm-none-eabi-size"
_FLAGS = "-mcpu=cortex-m3 -mthumb -Os -std=c99 -ffreestanding -c -x c -"


def c_name(words: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", words).strip("_").lower()[-48:]
    return name if name[:1].isalpha() else f"motewise_{name}".rstrip("_")


def c_text(text: str) -> str:
    """A string literal. All but the plainest bytes are octal, so no text can break out."""
    if "\0" in text:
        raise InputError(f"id {text!r} holds a zero byte, which a C string cannot")
    plain = re.sub(rb"[^\w .:-]", lambda byte: b"\\%03o" % ord(byte[0]), text.encode())
    return f'"{plain.decode()}"'


def c_array(values: Array) -> str:
    """The initialiser of an array of one or two dimensions, exact to the last bit."""
    form = "{:.8e}f".format if values.dtype == np.float32 else repr
    rows = [", ".join(map(form, row)) for row in np.atleast_2d(values).tolist()]
    lines = textwrap.wrap(rows[0], 96) if values.ndim == 1 else (f"{{{row}}}," for row in rows)
    return "{\n    " + "\n    ".join(lines) + "\n}"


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


_TEMPLATES = Environment(
    loader=PackageLoader("motewise.firmware"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(array=c_array, text=c_text)


def write_export(
    image: dict[str, Any], folder: Path, name: str, *endings: str, source: object = None
) -> Export:
    """The usual files and those with further `endings`, of which none may replace the `source`.

    A file's template is named after the image's `kind`, or else is the one for `any` kind.
    """
    kind, ids = image["kind"], image["ids"]
    table = pd.DataFrame({"id": ids, "index": range(len(ids))})
    if learns := "trained" in image:
        table["trained_state"] = [f"0x{bytes(row).hex()}" for row in image["trained"].tolist()]
    texts = {
        folder / (name + ending): _TEMPLATES.select_template(
            [kind + ending, "any" + ending]
        ).render(image, name=name, NAME=name.upper(), devices=len(ids), learns=learns)
        for ending in (".h", ".c", *endings, "_directory.c", "_selftest.c", "_main.c")
    }
    files = [*texts, folder / f"{name}_devices.csv"]
    refuse_overwrite(files, [source])
    for file, text in texts.items():
        write_text(text, file)
    write_table(table, files[-1])
    flash, ram = _measure(folder, name, kind != "lorawan")
    return Export(name, kind, len(ids), image["channels"], image["slots"], flash, ram, files)


def _measure(folder: Path, name: str, has_state: bool) -> tuple[int | None, ...]:
    """Bytes of flash for the runtime and its tables, and of RAM for one device's state.

    They are those of a Cortex-M3, and None without its compiler.
    """
    if not (shutil.which(_COMPILER) and shutil.which(_SIZE_TOOL)):
        log.info(f"Install {_COMPILER} to have the export's flash and RAM measured.")
        return None, None
    program = f'#include "{name}.c"\n' + has_state * f"{name}_device the_device;\n"
    with tempfile.TemporaryDirectory() as scratch:
        command = [_COMPILER, "-I", str(folder.resolve()), *_FLAGS.split(), "-o", "device.o"]
        subprocess.run(command, input=program, text=True, check=True, cwd=scratch)
        listing = subprocess.check_output([_SIZE_TOOL, "device.o"], cwd=scratch)
    text, data, zeroed = map(int, listing.splitlines()[1].split()[:3])
    return text + data, data + zeroed
