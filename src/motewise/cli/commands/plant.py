"""`motewise plant`."""

from pathlib import Path

from motewise.cli import options
from motewise.cli.command import Given, Option, app, command
from motewise.cli.terminal import show_json, show_table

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
    options.SENSORS,
    options.READINGS,
    Option("schemes", str, "A,B", _SCHEMES),
    Option("policy", str, "NAME", _POLICIES),
    options.file("plan", "The plan to follow, instead of a new one."),
    options.CHANNELS,
    options.SLOTS,
    options.DEADLINE,
    *options.ALARM_SITE,
    options.BUDGET,
    options.output("Write the tables and plots here."),
    options.THREADS,
    *options.USUAL,
)
def plant(given: Given, out: Path | None, json: bool) -> None:
    """Simulate alarms and polls on the same air: delivery, latency and battery life."""
    from motewise.plant.compare import simulate_plant

    if out:
        from motewise.report.plant_plots import PLANT_FILES, write_plant

        given.protect(out / name for name in PLANT_FILES)
    result = simulate_plant(**given)
    if out:
        write_plant(result, out)
    if json:
        show_json(result.summary)
    else:
        from motewise.report.plant_text import plant_tables, verdict

        for part in plant_tables(result):
            show_table(part)
            print()
        print(verdict(result))
