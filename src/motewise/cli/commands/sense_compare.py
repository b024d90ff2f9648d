"""`motewise sense compare`, `motewise sense train` and `motewise sense check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, command, sense
from motewise.cli.terminal import show_json, show_table

_FIELDS = (
    options.SENSORS,
    options.READINGS,
    Option("field", str, "FILE.py:NAME", "Your own function(positions, rng) that draws a field."),
    Option("fields", int, "R", "Unseen fields, or later rounds, to score."),
    options.flag("quick", "Train and score on fewer fields."),
    options.SEED,
    options.THREADS,
    *options.USUAL,
)


@command(
    sense,
    Option("methods", str, "A,B", "Only these methods; all eight by default."),
    Option("sampler", list[str], "FILE.py:CLASS", "Add your own; may be repeated.", "samplers"),
    options.file("policy", "A policy from `sense train`, instead of training."),
    options.output("Also write plots and their tables here."),
    *_FIELDS,
)
def compare(given: Given, out: Path | None, json: bool) -> None:
    """Compare Learn to Sense's samplers on synthetic fields or on your history."""
    from motewise.sensing.learn_to_sense.compare import compare_samplers

    if out:
        from motewise.report.paper import result_files
        from motewise.report.samplers import SAMPLER_FILES, write_samplers

        given.protect(result_files(out, *SAMPLER_FILES))
    result = compare_samplers(**given)
    if out:
        write_samplers(result, out)
        log.info("Wrote plots and tables to %s.", out)
    (show_json if json else show_table)(result.table)


@command(
    sense, options.output("Where to save the policy.", "motewise-policy.npz", "FILE"), *_FIELDS
)
def train(given: Given, out: Path, json: bool) -> None:
    """Train Learn to Sense's meta-learner, score it on unseen fields and save it."""
    from motewise.sensing.learn_to_sense.compare import train_sampler

    given.protect([out])
    result = train_sampler(out=out, **given)
    log.info("Saved the policy to %s.", out)
    (show_json if json else show_table)(result.table)


@command(sense, options.JSON)
def check(
    given: Given,
    sampler: Annotated[str, Argument(metavar="FILE.py:CLASS", help="Your sampler.")],
    json: bool,
) -> None:
    """Check that a sampler keeps the contract. The status is 1 if it does not."""
    from motewise.sensing.learn_to_sense.conformance import check_sampler

    try:
        check_sampler(sampler)
    except AssertionError as fault:
        outcome, detail = "failed", str(fault)
    else:
        outcome, detail = "passed", "it keeps the contract"
    if json:
        show_json({"outcome": outcome, "detail": detail})
    else:
        print(f"{outcome}: {detail}")
    raise Exit(int(outcome == "failed"))
