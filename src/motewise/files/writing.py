"""Writing files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.csv_text import csv_blocks

PathLike = str | os.PathLike[str]


def refuse_overwrite(outputs: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """Refuse, before any work, an output that is an input or that could not be written.

    Inputs that are not paths are ignored.
    """
    sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    for target in (Path(output) for output in outputs if output is not None):
        if target.exists() and any(path.exists() and path.samefile(target) for path in sources):
            raise InputError(f"{target} is an input and would be overwritten; choose another --out")
        folder = next(parent for parent in target.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(
                f"cannot write {target}: {folder} is not a folder that you may write in"
            )


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """A scratch path beside `target`, which replaces it only if the block succeeds."""
    target = Path(target)
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder; name a file")
    final = target.resolve()  # write through a link, not over it
    if final.exists() and not final.is_file():
        raise InputError(f"cannot write {target}: it is not an ordinary file")
    scratch = final.with_name(f".{secrets.token_hex(4)}.{target.name[-100:]}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(final)
        finally:
            scratch.unlink(missing_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"cannot write {target}: a file has the name of its folder") from None
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {target}: {reason}") from None


def write_text(text: str, target: PathLike) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(target) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_table(frame: pd.DataFrame, target: PathLike) -> None:
    """Write a frame's columns, not its index, as CSV, or as Parquet if the name ends so."""
    with atomic_path(target) as scratch:
        if scratch.suffix.lower() == ".parquet":
            mixed = [name for name, dtype in frame.dtypes.items() if dtype == "object"]
            frame.astype(dict.fromkeys(mixed, "str")).to_parquet(scratch, index=False)
        elif scratch.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"cannot write {target}: give a name that ends in .csv or .parquet")
        else:
            with scratch.open("wb") as file:
                file.writelines(csv_blocks(frame, "\t" if scratch.suffix == ".tsv" else ","))
