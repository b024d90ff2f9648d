"""Numbers and text as C source."""

import re
import textwrap

import numpy as np

from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError


def c_text(text: str) -> str:
    """A string literal. All but the plainest bytes are octal, so no text can break out."""
    if "\0" in text:
        raise InputError(f"id {text!r} holds a zero byte, which a C string cannot")
    plain = re.compile(r"[A-Za-z0-9_ .:-]")
    letters = (chr(byte) if plain.match(chr(byte)) else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(letters)}"'


def c_array(values: Array) -> str:
    """The initialiser of an array of one or two dimensions, exact to the last bit."""
    if values.ndim == 1:
        return "{\n" + textwrap.indent(textwrap.fill(_row(values), 96), "    ") + "\n}"
    return "{\n" + "".join(f"    {{{_row(row)}}},\n" for row in values) + "}"


def _row(values: Array) -> str:
    if values.dtype == np.float32:
        return ", ".join(f"{value:.8e}f" for value in values.tolist())
    return ", ".join(map(repr, values.tolist()))
