"""Readings that a query selects from a database."""

import re
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote

import pandas as pd
import sqlalchemy
from pydantic_core import from_json

from motewise._runtime.advice import option
from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_ROWS, require_at_most
from motewise.files.events.reading import read_events
from motewise.files.formats.opening import frame_table
from motewise.files.history import read_history
from motewise.files.options import ReadOptions
from motewise.files.parsing.columns import Logger
from motewise.files.source import SECRETS, shown
from motewise.readings.record import Record

_SENSOR = "sensor"
"""The id of readings that have none."""


def read_database(url: str, known: Collection[str], read: ReadOptions) -> Record:
    """The rows of `read.query`, read as a file's are. Columns of JSON are read as events."""
    name = shown(url)
    if not read.query:
        example = option("query", "'SELECT time, id, value FROM readings'")
        raise InputError(f"{name} is taken for a database; select its readings with {example}")
    rows = _select(url, read.query)
    require_at_most(len(rows), MAX_ROWS, f"rows from {name}")
    if rows.empty:
        raise InputError(f"{name}: the query gives no rows")
    first = rows.bfill().iloc[0]
    if nested := [key for key, cell in first.items() if str(cell).startswith(("{", "[{"))]:
        for key in nested:
            rows[key] = rows[key].map(
                lambda cell: from_json(cell) if isinstance(cell, str) else cell
            )
        for key in rows.select_dtypes(["datetime", "datetimetz"]):
            rows[key] = rows[key].astype(str)
        rows = rows.map(lambda cell: cell.hex() if isinstance(cell, bytes) else cell)
        events = rows.iloc[:, 0].tolist() if rows.shape[1] == 1 else rows.to_dict("records")
        return read_events([(_SENSOR, events)], name, known, read)
    table = frame_table(rows.set_axis(rows.index + 1), name, read, from_file=True)
    return read_history(table, known, read, Logger(_SENSOR))


def _select(url: str, query: str) -> pd.DataFrame:
    """Nothing is committed, and no error repeats the password."""
    name = shown(url)
    secrets = [found[2] or found[3] for found in SECRETS.finditer(url) if found[2] or found[3]]
    # An `@` or a `/` that is not escaped would make part of the password the host's name.
    url = SECRETS.sub(lambda at: f"{at[1]}:{quote(unquote(at[2]), '')}" if at[1] else at[0], url)
    try:
        address = sqlalchemy.make_url(re.sub("^postgres(ql)?:", "postgresql+psycopg:", url))
        if address.get_backend_name() == "sqlite":
            file = Path(address.database or "").absolute().as_uri()
            address = address.set(database=file, query={"mode": "ro", "uri": "true"})
        engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
        with closing(engine.connect()) as connection:
            result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
            rows = result.fetchmany(MAX_ROWS + 1)
            return pd.DataFrame.from_records(rows, columns=[*result.keys()], coerce_float=True)
    except (sqlalchemy.exc.SQLAlchemyError, ValueError, ImportError) as error:
        problem = str(getattr(error, "orig", error)).strip().partition("\n")[0]
    for secret in secrets:
        problem = problem.replace(secret, "***").replace(unquote(secret), "***")
    raise InputError(f"{name}: {problem[:300]}")
