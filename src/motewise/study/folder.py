"""Clearing an earlier study's tables from its folder, so that none passes for a current one."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from motewise._runtime.errors import listed
from motewise._runtime.progress import log
from motewise.files.writing import write_text

_WRITTEN = ".motewise-study.json"


def clear_earlier(folder: Path, names: Collection[str], inputs: Collection[object]) -> list[str]:
    """Remove those of `names` that are as an earlier study wrote them, and return the others."""
    written: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        written |= json.loads((folder / _WRITTEN).read_bytes())
    read = [Path(source).resolve() for source in inputs if isinstance(source, str | Path)]
    kept = []
    for path in (folder / name for name in names):
        if not path.is_file() or path.resolve() in read:
            continue
        if path.name in written and written[path.name] == _digest(path):
            path.unlink()
        else:
            kept.append(path.name)
    if kept:
        log.warning(f"{folder} also holds {listed(kept)}, which this study did not write.")
    return kept


def record_written(folder: Path, names: Collection[str]) -> None:
    """Note what these files hold now. A later study removes none that has changed since."""
    write_text(json.dumps({name: _digest(folder / name) for name in names}), folder / _WRITTEN)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
