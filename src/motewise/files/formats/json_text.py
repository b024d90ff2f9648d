"""The documents in a file of JSON: one on each line, an array, or a broker's or a bridge's log."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.parsing.text import PADDING

_BLOCK_BYTES, _BLOCK_ENTRIES, _MOST_BLOCKS = 1 << 18, 300, 8192
"""A block's documents fit in the processor's cache, which halves the time to search them."""
_ASIDE = r"(?:\s|//.*|```.*)*+"
"""Comments, and the fences of text that was copied from a page."""
_START = re.compile(_ASIDE + r'(\[\s*)*\{\s*["}]|\s*\[\s*\]\s*$')
_ARRAY = re.compile(_ASIDE + r"(\[\s*)+\{")
_WHOLE_LINE = re.compile(r"^\{.*\}\s*$", re.MULTILINE)
# Zigbee2MQTT's own log, and `mosquitto_sub -v` with or without a time before the topic.
_LOGGED = re.compile(
    r"^(?:.{0,30}?(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*(?:Z|[+-][\d:]{4,5})?)\S* +)?"
    r"(?:.*MQTT publish: topic ')?(?P<topic>[^\s,;\"{/]*/[^{\n]*?)(?:', payload '| )"
    r"(?P<payload>\[?\{\".*\}\]?)'?\s*$",
    re.MULTILINE,
)
_BETWEEN = re.compile(r"(?:[\s,\[\]]|//.*|```.*)*")
_LONGEST_WORD = len("-Infinity")


def is_json(head: bytes) -> bool:
    """Whether a file that starts with these bytes holds JSON."""
    text = _decoded(head)
    return bool(
        _START.match(text) or _WHOLE_LINE.search(text) or ('{"' in text and _LOGGED.search(text))
    )


def documents_in(path: Path, head: bytes) -> Iterator[list[Any]]:
    """Every document, in blocks. Broken lines are left out with a warning, as is a cut-off end."""
    text = _decoded(head)
    is_lines = (_WHOLE_LINE.search(text) or not _START.match(text)) and not _ARRAY.match(text)
    try:
        with pa.input_stream(path) as stream:
            utf8 = pa.transcoding_input_stream(stream, json.detect_encoding(head), "utf-8")
            yield from (_lines if is_lines else _values)(path, io.BufferedReader(utf8))
    except (OSError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read to its end: {str(error)[:200]}") from None


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _lines(path: Path, file: Any) -> Iterator[list[Any]]:
    from pydantic_core import from_json

    broken, before = [], 0
    while block := file.read(_BLOCK_BYTES) + file.readline():
        lines = block.splitlines()
        try:
            documents = from_json(b"[%b]" % b",".join(lines))
        except ValueError:
            documents = [*map(_line, lines)]
            broken += [before + at for at, one in enumerate(documents, 1) if one is None]
        before += len(lines)
        yield documents
    if broken:
        log.warning(
            f"{path}: left out {len(broken):,} lines that hold no whole JSON, "
            f"first line {broken[0]:,}."
        )


def _line(line: bytes) -> Any:
    """What one line holds, or None if it is broken."""
    text = line.decode(errors="replace").strip(PADDING + ",")
    try:
        return json.loads(text or "[]")
    except ValueError:
        return (logged := _LOGGED.match(text)) and logged.groupdict()


def _values(path: Path, file: Any) -> Iterator[list[Any]]:
    """The entries of an array, or documents that follow each other, however they are laid out."""
    data = b"".join(islice(iter(lambda: file.read(_BLOCK_BYTES), b""), _MOST_BLOCKS))
    if file.read(1):
        raise InputError(f"{path} is over 2 GiB in one piece; write an entry on each line")
    decoder, text, documents, end = json.JSONDecoder(), data.decode(errors="replace"), [], 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if len(text[error.pos :].strip()) > _LONGEST_WORD and "Unterminated" not in error.msg:
                raise InputError(f"{path}, line {error.lineno}: bad JSON: {error.msg}") from None
            log.warning(f"{path} is cut off, so its last entry is left out.")
            break
        documents.append(document)
        if len(documents) == _BLOCK_ENTRIES:
            yield documents
            documents = []
    yield documents
