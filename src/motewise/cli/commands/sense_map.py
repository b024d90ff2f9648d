"""`motewise sense map`."""

from pathlib import Path

from motewise._runtime.progress import log
from motewise.cli import options
from motewise.cli.command import Given, Option, command, sense
from motewise.cli.terminal import show_json, show_table

_MOST_NOTES = 20


@command(
    sense,
    options.file("snapshot", "One value a sensor: id,x,y,value."),
    options.SENSORS,
    options.READINGS,
    Option("time", str, "T", "The moment, as in '2025-03-09 14:30'; the latest by default."),
    Option("grid", str, "SIZE", "Points a side, as in 100 (default) or 300x150."),
    Option("sites", int, "K", "Places for more sensors; 3 by default."),
    options.file("candidates", "Where a new sensor could go: x,y or lon,lat."),
    options.WALLS,
    options.LIMITS,
    options.output("Where to write the picture and tables.", "motewise-map"),
    *options.USUAL,
)
def map_(given: Given, out: Path, json: bool) -> None:
    """Map the field and its uncertainty, with the best places for more sensors."""
    from motewise.report.field_plots import MAP_FILES, map_sentence, sensor_notes, write_map
    from motewise.sensing.maps.field import map_field

    given.protect(out / name for name in MAP_FILES)
    result = map_field(**given)
    log.info("Wrote %s to %s.", ", ".join(write_map(result, out)), out)
    if json:
        maps = [
            {"quantity": part.quantity.name, "unit": part.quantity.unit, "floor": part.floor}
            | _span(part.span)
            for part in result.parts()
        ]
        span = _span(result.span) if len(result.quantities) == 1 else {}
        grid = result.settings.grid
        show_json({"time": result.time, "grid": grid, "sites": result.sites, **span, "maps": maps})
        return
    for part in result.parts():
        notes = sensor_notes(part, part.sensors["id"], _MOST_NOTES, part.quantity.unit)
        print(map_sentence(part), *notes, sep="\n  ")
    if len(result.sites):
        print("\nThe best places for more sensors, and the share of variance that each removes:")
        degrees = result.sites.filter(["lon", "lat"]).map("{:.6f}".format)
        columns = ["quantity", "rank", "floor", "x", "y", "gain"]
        show_table(result.sites.filter(columns).join(degrees))


def _span(span: tuple[float, float]) -> dict[str, float]:
    return {"lowest": span[0], "highest": span[1]}
