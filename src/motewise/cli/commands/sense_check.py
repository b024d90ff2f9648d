"""`motewise sense check`."""

from typing import Annotated

from typer import Argument, Exit

from motewise.cli import options
from motewise.cli.groups import sense
from motewise.cli.terminal import show_json


@sense.command("check")
def check(
    sampler: Annotated[str, Argument(metavar="FILE.py:CLASS", help="Your sampler.")],
    as_json: options.Json = False,
) -> None:
    """Check that a sampler keeps the contract. The status is 1 if it does not."""
    from motewise.sensing.learn_to_sense.conformance import check_sampler

    try:
        check_sampler(sampler)
    except AssertionError as fault:
        outcome, detail = "failed", str(fault)
    else:
        outcome, detail = "passed", "it keeps the contract"
    if as_json:
        show_json({"outcome": outcome, "detail": detail})
    else:
        print(f"{outcome}: {detail}")
    raise Exit(int(outcome == "failed"))
