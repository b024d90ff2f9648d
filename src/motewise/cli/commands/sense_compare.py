"""`motewise sense compare` and `motewise sense train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from motewise._runtime.progress import log
from motewise.cli.groups import sense
from motewise.cli.options import (
    Assignments,
    Json,
    Readings,
    Seed,
    Sensors,
    SettingsFile,
    Threads,
    gather_settings,
)
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions

Fields = Annotated[
    int | None, Option(metavar="R", help="Unseen fields, or later rounds, to score.")
]
OwnField = Annotated[
    str | None,
    Option(metavar="FILE.py:NAME", help="Your own function(positions, rng) that draws a field."),
]
Quick = Annotated[bool, Option("--quick", help="Train and score on fewer fields.")]


@sense.command("compare")
@reads_tables
def compare(
    read: ReadOptions,
    sensors: Sensors = None,
    readings: Readings = None,
    field: OwnField = None,
    fields: Fields = None,
    methods: Annotated[
        str | None, Option(metavar="A,B", help="Only these methods; all eight by default.")
    ] = None,
    sampler: Annotated[
        list[str] | None, Option(metavar="FILE.py:CLASS", help="Add your own; may be repeated.")
    ] = None,
    policy: Annotated[
        Path | None,
        Option(metavar="FILE", help="A policy from `sense train`, instead of training."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write plots and their tables here.")
    ] = None,
    quick: Quick = False,
    seed: Seed = None,
    threads: Threads = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Compare Learn to Sense's samplers on synthetic fields or on your history."""
    from motewise.files.writing import refuse_overwrite
    from motewise.sensing.learn_to_sense.compare import compare_samplers
    from motewise.sensing.learn_to_sense.methods import METHODS

    values = gather_settings(settings, assignments, fields=fields, seed=seed)
    if out:
        from motewise.report.samplers import comparison_files, write_comparison

        refuse_overwrite(comparison_files(out), [sensors, readings, policy, settings])
    result = compare_samplers(
        sensors,
        readings,
        methods=METHODS if methods is None else methods,
        samplers=sampler or (),
        field=field,
        policy=policy,
        quick=quick,
        read=read,
        threads=threads,
        **values,
    )
    if out:
        write_comparison(result, out)
        log.info("Wrote plots and tables to %s.", out)
    (show_json if as_json else show_table)(result.table)


@sense.command("train")
@reads_tables
def train(
    read: ReadOptions,
    sensors: Sensors = None,
    readings: Readings = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the policy.")] = Path(
        "motewise-policy.npz"
    ),
    field: OwnField = None,
    fields: Fields = None,
    quick: Quick = False,
    seed: Seed = None,
    threads: Threads = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Train Learn to Sense's meta-learner, score it on unseen fields and save it."""
    from motewise.files.writing import refuse_overwrite
    from motewise.sensing.learn_to_sense.train import train_sampler

    values = gather_settings(settings, assignments, fields=fields, seed=seed)
    refuse_overwrite([out], [settings])
    result = train_sampler(
        sensors, readings, out=out, field=field, quick=quick, read=read, threads=threads, **values
    )
    log.info("Saved the policy to %s.", out)
    (show_json if as_json else show_table)(result.table)
