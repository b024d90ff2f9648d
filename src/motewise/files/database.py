"""The table that a query selects from a database."""

import re
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote

import pandas as pd
import sqlalchemy

from motewise._runtime.errors import MAX_ROWS, InputError, option
from motewise.files.formats.opening import frame_table
from motewise.files.options import ReadOptions
from motewise.files.parsing.table import Table
from motewise.files.source import SECRETS, shown


def query_table(url: str, read: ReadOptions) -> Table:
    """The rows of `read.query`, under a name that holds no password."""
    name = shown(url)
    if not read.query:
        example = option("query", "SQL")
        raise InputError(f"{name} is taken for a database; select its readings with {example}")
    rows = _select(url, read.query)
    if rows.empty:
        raise InputError(f"{name}: the query gives no rows")
    return frame_table(rows.set_axis(rows.index + 1), name, read)


def escaped(url: str) -> str:
    """A URL with its passwords escaped. A bare `@` in one would make its end the host's name.

    >>> escaped("postgres://ada:s3@cr/et@db/x"), escaped("postgresql://db:5432/x?password=a@b")
    ('postgresql+psycopg://ada:s3%40cr%2Fet@db/x', 'postgresql+psycopg://db:5432/x?password=a%40b')
    """

    def escape(found: re.Match[str]) -> str:
        before, secret, after = (found[1], found[2], "") if found[1] else found.group(3, 4, 5)
        return before + quote(unquote(secret), "") + after

    return re.sub("^postgres(ql)?:", "postgresql+psycopg:", SECRETS.sub(escape, url))


def _select(url: str, query: str) -> pd.DataFrame:
    """Nothing is committed, and no error repeats the password."""
    try:
        address = sqlalchemy.make_url(escaped(url))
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
    for secret in filter(None, (found[2] or found[4] for found in SECRETS.finditer(url))):
        problem = problem.replace(secret, "***").replace(unquote(secret), "***")
    raise InputError(f"{shown(url)}: {problem[:300]}")
