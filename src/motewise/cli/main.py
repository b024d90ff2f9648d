"""The entry point: gathers the commands, and turns bad input into a message and status 2."""

import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from motewise._runtime.errors import InputError
from motewise.cli.command import app
from motewise.cli.terminal import listen

_INTERRUPTED = 130
_EXTRAS = {
    "distributed": "cluster",
    "sqlalchemy": "database",
    **dict.fromkeys(("apprise", "paho", "prometheus_client", "starlette", "uvicorn"), "live"),
}

for name in ("study", "live", "experiments", "alarm", "sense"):  # in the order of --help
    importlib.import_module(f"motewise.cli.commands.{name}")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"motewise {metadata.version('motewise')}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    try:
        with listen():
            app(arguments, prog_name="motewise")
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        problem = f"this needs {error.name}; in the checkout, run: pip install '.[{extra}]'"
    else:
        return
    print(f"Error: {problem}", file=sys.stderr)
    sys.exit(2)


def run() -> None:
    """`main` as a process of its own, which starts and ends as quickly as it can."""
    # Importing makes a million lasting objects, which the collector would visit again and again.
    gc.set_threshold(200_000, 20, 100)
    try:
        main()
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # a thread may be compiling, and Python would wait for it
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(_INTERRUPTED)
        raise
    finally:
        gc.freeze()
