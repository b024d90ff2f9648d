"""`motewise sense map`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.groups import sense
from motewise.cli.reading import reads_tables
from motewise.cli.terminal import show_json, show_table
from motewise.files.options import ReadOptions

_MOST_NOTES = 20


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
    walls: options.Walls = None,
    limits: options.Limits = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the picture and tables.")
    ] = Path("motewise-map"),
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Map the field and its uncertainty, with the best places for more sensors."""
    from motewise.files.writing import refuse_overwrite
    from motewise.report.field_plots import MAP_FILES, map_sentence, sensor_notes, write_map
    from motewise.sensing.maps.field import map_field

    given = options.gather_settings(settings, assignments, time=time, grid=grid, sites=sites)
    inputs = snapshot, sensors, readings, candidates, walls, limits, settings
    refuse_overwrite([out / name for name in MAP_FILES], inputs)
    result = map_field(
        sensors,
        readings,
        snapshot=snapshot,
        candidates=candidates,
        walls=walls,
        limits=limits,
        read=read,
        **given,
    )
    log.info("Wrote %s to %s.", ", ".join(write_map(result, out)), out)
    maps = [
        {"quantity": part.quantity.name, "unit": part.quantity.unit, "floor": part.floor}
        | dict(zip(("lowest", "highest"), part.span, strict=True))
        for part in result.parts()
    ]
    if as_json:
        facts: dict[str, Any] = {
            "time": result.time,
            "grid": result.settings.grid,
            "sites": result.sites,
        }
        if len(result.quantities) == 1:
            facts |= dict(zip(("lowest", "highest"), result.span, strict=True))
        show_json(facts | {"maps": maps})
        return
    for part in result.parts():
        print(map_sentence(part))
        notes = sensor_notes(part)
        for row in notes.index[:_MOST_NOTES]:
            print(f"  {part.sensors['id'][row]}: {notes[row]}")
        if len(notes) > _MOST_NOTES:
            print(f"  and {len(notes) - _MOST_NOTES:,} more; see {MAP_FILES[2]}")
    if len(result.sites):
        print("\nThe best places for more sensors, and the share of variance that each removes:")
        degrees = result.sites.filter(["lon", "lat"]).map("{:.6f}".format)
        columns = ["quantity", "rank", "floor", "x", "y", "gain"]
        show_table(result.sites.filter(columns).join(degrees))
