"""A text file as a stream of UTF-8."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from motewise._runtime.advice import option
from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_ROWS
from motewise._runtime.progress import log

# A table has too few words to tell code pages apart: given a free choice, detectors take most
# short Western files for Cyrillic or Chinese.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True)
class TextFile:
    """Text that can be read many times without being held in memory."""

    name: str
    source: Path | pa.Buffer
    codec: str
    lines: int
    tail: bytes

    @classmethod
    def scan(cls, name: str, source: Path | pa.Buffer, encoding: str | None) -> Self:
        """Check the number of rows, and find the encoding. Unicode files ignore `encoding`."""
        lines, sample, tail = 0, b"", b""
        with io.BufferedReader(pa.input_stream(source)) as file:
            while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                if not sample and (not block.isascii() or b"\0" in block[:8]):
                    sample = block
                end, tail = ord("\n" if b"\n" in block else "\r"), block
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end))
                if lines > MAX_ROWS + 1:
                    raise InputError(f"{name} has more rows than the limit of {MAX_ROWS:,}")
        codec = _find_codec(sample, name, encoding) if sample else "utf-8"
        tail = tail.replace(b"\0", b"")  # as in UTF-16
        return cls(name, source, codec, lines + (not tail.endswith((b"\n", b"\r"))), tail)

    def ends_with(self, lines: Sequence[str]) -> bool:
        """Whether these are known to be the last lines."""
        return self.tail.splitlines()[-len(lines) :] == [line.encode() for line in lines]

    def open(self) -> pa.NativeFile:
        """The text from its start."""
        return pa.transcoding_input_stream(pa.input_stream(self.source), self.codec, "utf-8")


def _find_codec(sample: bytes, name: str, encoding: str | None) -> str:
    import chardet

    choices = [*_UNICODE, encoding or "cp1252"]
    try:
        codec = chardet.detect(sample, max_bytes=len(sample), include_encodings=choices)["encoding"]
    except ValueError:
        raise InputError(f"unknown encoding {encoding!r}; give a name such as cp1251") from None
    if codec is None:
        raise InputError(f"{name} is not text, a workbook or Parquet")
    if not (encoding or codec.lower().startswith("utf")):
        advice = option("encoding", "NAME")
        log.warning(f"{name} is read as {codec}; for another code page, add {advice}.")
    return codec
