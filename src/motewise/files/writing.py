"""Writing files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from motewise._runtime.errors import InputError
from motewise.files.parsing.text import as_text, guard, matches

PathLike = str | os.PathLike[str]

# A semicolon or tab would start a new cell in a spreadsheet that is set to split there.
_SPLITS_CELLS = r'[",;|\t\r\n]'


def refuse_overwrite(outputs: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """Refuse, before any work, an output that is an input or that could not be written.

    So is one inside a folder that is an input. Inputs that are not paths are ignored.
    """
    sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    for target in (Path(output) for output in outputs if output is not None):
        if target.exists() and any(path.exists() and path.samefile(target) for path in sources):
            raise InputError(
                f"{target} is an input and would be overwritten; choose another output"
            )
        if any(path.resolve() in target.resolve().parents for path in sources):
            raise InputError(f"{target} would be read with the readings' folder; write elsewhere")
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
    """Write a frame's columns, not its index, as CSV, or as Parquet if the name ends so.

    >>> import motewise, pandas as pd, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "table.csv")
    ...     motewise.write_table(pd.DataFrame({"id": ["=1+1"], "value": [2.5]}), path)
    ...     print(path.read_text(), end="")
    id,value
    '=1+1,2.5
    """
    with atomic_path(target) as scratch:
        if scratch.suffix.lower() == ".parquet":
            mixed = [name for name, dtype in frame.dtypes.items() if dtype == "object"]
            frame.astype(dict.fromkeys(mixed, "str")).to_parquet(scratch, index=False)
        elif scratch.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"cannot write {target}: give a name that ends in .csv or .parquet")
        else:
            _write_csv(frame, scratch, "\t" if scratch.suffix == ".tsv" else ",")


def _write_csv(frame: pd.DataFrame, path: Path, separator: str) -> None:
    names = guard(as_text(frame.columns.to_flat_index()))
    columns = [_cells(column) for _, column in frame.items()]
    texts = [names, *(cells for cells in columns if cells.type == names.type)]
    # Arrow quotes all text or none, and most tables read better without.
    style = "needed" if any(matches(cells, _SPLITS_CELLS).any() for cells in texts) else "none"
    options = pyarrow.csv.WriteOptions(
        delimiter=separator, quoting_style=style, quoting_header=style
    )
    pyarrow.csv.write_csv(pa.table(columns, names.to_pylist()), path, options)


def _cells(column: pd.Series) -> pa.Array:
    """Numbers as they are, times in ISO 8601, and the rest as text that no spreadsheet runs."""
    if column.dtype.kind in "fiu":
        return pa.array(column, from_pandas=True)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    if column.dtype.kind == "M":
        # One precision for a whole column, since many parsers expect one format.
        precision: Any = "microseconds" if column.dt.microsecond.any() else "seconds"
        distinct = distinct.map(lambda time: time.isoformat(timespec=precision), "ignore")
    return guard(as_text(distinct)).take(codes)
