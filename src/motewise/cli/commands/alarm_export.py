"""`motewise alarm export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from motewise.cli import options
from motewise.cli.groups import alarm
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions


@alarm.command("export")
@reads_tables
def export(
    read: ReadOptions,
    source: Annotated[
        Path, Argument(metavar="PLAN.csv|SCHEME.npz", help="From alarm plan, or compare --save.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where the C goes.")] = Path("firmware"),
    name: Annotated[
        str | None, Option(metavar="PREFIX", help="Of files and C names; DIR_SOURCE by default.")
    ] = None,
    vectors: Annotated[int, Option(metavar="COUNT", help="Decisions in the self-test.")] = 1000,
    as_json: options.Json = False,
) -> None:
    """Write a plan or a trained scheme as C for the devices."""
    import pandas as pd

    from motewise._runtime.progress import log
    from motewise.firmware.export import export_firmware

    facts = asdict(export_firmware(source, out, name=name, vectors=vectors, read=read))
    if as_json:
        show_json(facts)
    else:
        header, runtime, *_ = facts.pop("files")
        show_table(pd.DataFrame([facts]))
        log.info(f"A device needs {header} and {runtime}. All the .c files make the self-test.")
