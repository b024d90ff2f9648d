"""`motewise sense map`."""

from math import inf, log10
from pathlib import Path
from typing import Annotated

from typer import Option

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import sense
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions


@sense.command("map")
@reads_tables
def map_(
    read: ReadOptions,
    snapshot: Annotated[
        Path | None, Option(metavar="FILE", help="One value a sensor: id,x,y,value.")
    ] = None,
    sensors: options.Sensors = None,
    readings: options.Readings = None,
    time: Annotated[
        str | None,
        Option(metavar="T", help="The moment, as in '2025-03-09 14:30'; the latest by default."),
    ] = None,
    grid: Annotated[
        str | None, Option(metavar="SIZE", help="Points a side, as in 100 (default) or 300x150.")
    ] = None,
    sites: Annotated[
        int | None, Option(metavar="K", help="Places for more sensors; 3 by default.")
    ] = None,
    candidates: Annotated[
        Path | None, Option(metavar="FILE", help="Where a new sensor could go: x,y or lon,lat.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the picture and tables.")
    ] = Path("motewise-map"),
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Map the field and its uncertainty, with the best places for more sensors."""
    from motewise.files.writing import refuse_overwrite
    from motewise.report.field_plots import MAP_FILES, write_map
    from motewise.sensing.maps.field import map_field

    given = options.gather_settings(settings, assignments, time=time, grid=grid, sites=sites)
    inputs = snapshot, sensors, readings, candidates, settings
    refuse_overwrite([out / name for name in MAP_FILES], inputs)
    result = map_field(
        sensors, readings, snapshot=snapshot, candidates=candidates, read=read, **given
    )
    write_map(result, out)
    log.info("Wrote %s to %s.", ", ".join(MAP_FILES), out)
    lowest, highest = result.span
    if as_json:
        facts = {"time": result.time, "grid": result.settings.grid, "sites": result.sites}
        show_json(facts | {"lowest": lowest, "highest": highest})
        return
    when = "" if result.time is None else f" at {result.time}"
    digits = 5 + int(log10(max(1, abs(highest) / ((highest - lowest) * 10 or inf))))
    print(f"The field{when} runs from {lowest:.{digits}g} to {highest:.{digits}g} at the sensors.")
    if len(result.sites):
        print("\nThe best places for more sensors, and the share of variance that each removes:")
        degrees = result.sites.filter(["lon", "lat"]).map("{:.6f}".format)
        show_table(result.sites[["rank", "x", "y", "gain"]].join(degrees))
