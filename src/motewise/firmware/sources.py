"""C source: names and literals, filled templates, and their size on a Cortex-M."""

import re
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log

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


def render(template: str, values: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("motewise.firmware"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(array=c_array, text=c_text)
    return environment.get_template(template).render(values)


def measure(folder: Path, name: str, has_state: bool = True) -> tuple[int, int] | None:
    """Bytes of flash for the runtime and its tables, and of RAM for one device's state.

    They are those of a Cortex-M3, and None without its compiler.
    """
    if not (shutil.which(_COMPILER) and shutil.which(_SIZE_TOOL)):
        log.info(f"Install {_COMPILER} to have the export's flash and RAM measured.")
        return None
    program = f'#include "{name}.c"\n' + has_state * f"{name}_device the_device;\n"
    with tempfile.TemporaryDirectory() as scratch:
        command = [_COMPILER, "-I", str(folder.resolve()), *_FLAGS.split(), "-o", "device.o"]
        subprocess.run(command, input=program, text=True, check=True, cwd=scratch)
        listing = subprocess.check_output([_SIZE_TOOL, "device.o"], cwd=scratch)
    text, data, zeroed = map(int, listing.splitlines()[1].split()[:3])
    return text + data, data + zeroed
