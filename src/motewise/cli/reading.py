"""The options of every command that reads a user's table."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from motewise._runtime.errors import InputError
from motewise.files.options import Coordinates, DateOrder, Decimal, ReadOptions


def _option(metavar: str | None, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Reading files")


def _read_options(
    column: Annotated[
        list[str] | None, _option("ROLE=NAME", "Name a column, as in id=Tag.")
    ] = None,
    sheet: Annotated[list[str] | None, _option("NAME", "The sheet of a workbook.")] = None,
    encoding: Annotated[str | None, _option("NAME", "For text that is not UTF-8: cp1252.")] = None,
    decimal: Annotated[Decimal | None, _option(None, "The decimal mark.")] = None,
    missing: Annotated[list[str] | None, _option("WORD", "A cell that means no reading.")] = None,
    coordinates: Annotated[Coordinates | None, _option(None, "What x and y are.")] = None,
    date_order: Annotated[DateOrder | None, _option(None, "How to read 01/02/2024.")] = None,
    timezone: Annotated[str | None, _option("ZONE", "Of local times: Europe/Berlin.")] = None,
    step: Annotated[str | None, _option("LENGTH", "Average readings into rounds: 15min.")] = None,
    quantity: Annotated[str | None, _option("NAME", "One of several quantities: co2.")] = None,
) -> ReadOptions:
    columns: dict[str, list[str]] = {}
    for pair in column or []:
        role, _, name = pair.partition("=")
        if not name:
            raise InputError(f"--column takes ROLE=NAME, as in id=Tag, not {pair!r}")
        columns.setdefault(role.strip().lower(), []).append(name)
    return ReadOptions(
        columns=columns,
        sheet=sheet or (),
        encoding=encoding,
        decimal=decimal,
        missing=missing or (),
        coordinates=coordinates,
        date_order=date_order,
        timezone=timezone,
        step=step,
        quantity=quantity,
    )


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, `read: ReadOptions`, with the options that fill it."""
    added = inspect.signature(_read_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(_read_options(**{name: given.pop(name) for name in added}), **given)

    parameters = [*own, *added.values()]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
