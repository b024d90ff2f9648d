"""The documents in a file of JSON: one on each line, an array, or a broker's or a bridge's log."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log

_BLOCK_BYTES = 1 << 20
_START = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')
_WHOLE_LINE = re.compile(r"^\{.*\}\s*$", re.MULTILINE)
# Zigbee2MQTT's own log, and `mosquitto_sub -v` with or without a time before the topic.
_LOGGED = re.compile(
    r"^(?:.{0,30}?(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*(?:Z|[+-][\d:]{4,5})?)\S* +)?"
    r"(?:.*MQTT publish: topic ')?(?P<topic>[^\s,;\"{]+/[^{\n]*?)(?:', payload '| )"
    r"(?P<payload>\[?\{\".*\}\]?)'?\s*$",
    re.MULTILINE,
)
_BETWEEN = re.compile(r"[\s,\[\]]*")
_LONGEST_WORD = len("-Infinity")


def is_json(head: bytes) -> bool:
    """Whether a file that starts with these bytes holds JSON."""
    text = _decoded(head)
    return bool(
        _START.match(text) or _WHOLE_LINE.search(text) or ('{"' in text and _LOGGED.search(text))
    )


def documents_in(path: Path, head: bytes) -> Iterator[Any]:
    """Every document. A broken line is left out with a warning, as is an end that was cut off."""
    text = _decoded(head)
    is_lines = _WHOLE_LINE.search(text) or not _START.match(text)
    try:
        with pa.input_stream(path) as stream:
            if is_lines and not re.match(r"\s*\[\s*\{", text):
                utf8 = pa.transcoding_input_stream(stream, json.detect_encoding(head), "utf-8")
                yield from _lines(path, io.BufferedReader(utf8, _BLOCK_BYTES))
            else:
                yield from _values(path, _decoded(stream.read()))
    except (OSError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read to its end: {str(error)[:200]}") from None


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _lines(path: Path, file: Any) -> Iterator[Any]:
    broken = []
    for number, line in enumerate(file, 1):
        try:
            yield from_json(line)
        except ValueError:
            text = line.decode(errors="replace").strip().lstrip("\ufeff\0")
            try:
                yield logged.groupdict() if (logged := _LOGGED.match(text)) else json.loads(text)
            except ValueError:
                broken += [number] * bool(text)
    if broken:
        log.warning(
            f"{path}: left out {len(broken):,} lines that are not whole JSON, "
            f"first line {broken[0]:,}."
        )


def _values(path: Path, text: str) -> Iterator[Any]:
    """The entries of an array, or documents that follow each other, however they are laid out."""
    decoder, end = json.JSONDecoder(), 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if len(text[error.pos :].strip()) > _LONGEST_WORD and "Unterminated" not in error.msg:
                raise InputError(f"{path}, line {error.lineno}: bad JSON: {error.msg}") from None
            log.warning(f"{path} is cut off, so its last entry is left out.")
            return
        yield document
