"""`motewise study` and `motewise plant`, which join alarms and sensing."""

from pathlib import Path

import motewise
from motewise.cli.command import Given, Option, app, command
from motewise.cli.options import (
    ALARM_SITE,
    BUDGET,
    CHANNELS,
    DEADLINE,
    DEVICE,
    GATEWAYS,
    HAZARDS,
    JSON,
    LIMITS,
    LINKS,
    PERIOD,
    RADIO,
    REACH,
    READING,
    READINGS,
    SEED,
    SENSORS,
    SET,
    SLOTS,
    THREADS,
    USUAL,
    WALLS,
    output,
)
from motewise.cli.terminal import Output


@command(
    app,
    Option("scenario SCENARIO.toml", Path, "A file of paths and settings."),
    SENSORS,
    READINGS,
    *PERIOD,
    *(option.within("alarm") for option in (CHANNELS, REACH, RADIO)),
    DEADLINE,
    HAZARDS,
    GATEWAYS,
    LINKS,
    WALLS,
    LIMITS,
    BUDGET,
    DEVICE,
    SEED,
    output("Where the report, plan and tables go.", "motewise-study"),
    THREADS,
    SET,
    JSON,
    *READING,
    allowed=["schemes"],
)
def study(given: Given, scenario: Path | None, out: Path, threads: int | None) -> Output:
    """Turn your files into one report of what to do.

    With no input, it studies a simulated LoRaWAN site.
    """
    from motewise.study.advice import advise, guesses
    from motewise.study.running import study_scenario
    from motewise.study.scenario import TABLES, load_scenario
    from motewise.study.writing import check_folder, write_study

    tables = {name: given.pop(name, None) for name in TABLES}
    loaded = load_scenario(scenario, tables, given.pop("read"), given)
    check_folder(loaded, out)
    result = study_scenario(loaded, threads)
    report = write_study(result, out, keep=scenario)
    found = advise(result)
    yield {
        "report": report,
        "findings": [f"{one.title} {one.text}" for one in found],
        "recommendation": [one.action for one in found],
        "guessed": guesses(result),
        "left_out": result.left_out,
        "designs": result.designs if result.designs is not None else [],
    }
    numbered = (f"{rank}. {one}" for rank, one in enumerate(found, 1))
    yield "\n\n".join([*result.premises, *numbered, *result.left_out, f"Report: {report}"])


_SCHEMES = (
    "As in alarm compare, and also zigbee, thread, csma, tsch and tdma. On LoRaWAN: lorawan, "
    "lorawan-tuned, random-delay, random-delay-csma and planned."
)
_POLICIES = (
    "Polls by fusion-center (default), learn-to-sense or round-robin; or unasked reports: "
    "on-change, predictor, timed or all."
)


@command(
    app,
    SENSORS,
    READINGS,
    Option("--schemes A,B", str, _SCHEMES),
    Option("--policy NAME", str, _POLICIES),
    Option("--plan FILE", Path, "The plan to follow, instead of a new one."),
    CHANNELS,
    SLOTS,
    DEADLINE,
    *ALARM_SITE,
    BUDGET,
    output("Write the tables and plots here."),
    THREADS,
    *USUAL,
)
def plant(given: Given, out: Path | None) -> Output:
    """Simulate alarms and polls on the same air: delivery, latency and battery life."""
    from motewise.report.plant_text import plant_tables, verdict

    if out:
        from motewise.report.plant_plots import PLANT_FILES, write_plant

        given.protect(PLANT_FILES, out)
    result = motewise.simulate_plant(**given)
    if out:
        write_plant(result, out)
    yield result.summary
    for table in plant_tables(result):
        yield from (table, "")
    yield verdict(result)
