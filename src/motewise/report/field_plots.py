"""Pictures of a field over a network's ground, and the files of `sense map`."""

import re
from collections import Counter
from math import inf, log10
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from motewise._runtime.formatting import number
from motewise.network.walls import walls_on
from motewise.readings.kinds import TURN
from motewise.readings.quantities import UNNAMED, Kind
from motewise.readings.times import moment
from motewise.report.figures import INK, PINK, RED, literal, write_files
from motewise.report.ground import Ground
from motewise.report.labels import label_points, short_labels
from motewise.sensing.maps.field import FieldMap

MAP_FILES = ("map.png", "grid.csv", "estimates.csv", "sites.csv")
FIELD_COLOURS = "viridis"

_MOST_NOTES, _NOTE_LETTERS, _NOTE_INCHES = 6, 66, 0.17
_OFF_SITE = "#b8bec4"  # white would read as certain
_CRISP = {"interpolation": "nearest"}
_AMISS = ["alert", "unlike", "left_out"]


def dot_size(sensors: int) -> float:
    """A marker's area that leaves the field visible."""
    return float(np.clip(2000 / sensors, 2, 34))


def value_range(values: Any) -> Normalize:
    """A colour scale over all the values, which does not magnify a flat field's rounding."""
    low, high = np.nanmin(values), np.nanmax(values)
    flat = high - low <= 1e-12 * abs(high)
    return Normalize(low - 0.5, high + 0.5) if flat else Normalize(low, high)


def map_sentence(result: FieldMap) -> str:
    """The range of one quantity on one floor."""
    (lowest, highest), (name, unit, *_) = result.span, result.quantity
    digits = 5 + int(log10(max(1, abs(highest) / ((highest - lowest) * 10 or inf))))
    span = f"from {lowest:.{digits}g} to {highest:.{digits}g} {unit}".rstrip()
    return (
        f"The {_placed('field' if name == UNNAMED else name, result)} runs {span} at the sensors."
    )


def sensor_notes(result: FieldMap, names: "pd.Series[str]", most: int, unit: str) -> list[str]:
    """A line for each of a map's sensors that needs a look, alerts first, up to `most` of them."""
    sensors, lines = result.sensors, []
    amiss = sensors[sensors[_AMISS].any(axis=1)].sort_values(
        "alert", ascending=False, kind="stable"
    )
    for row, sensor in amiss[:most].iterrows():
        words = {
            f"{number(sensor['mean'], 4)} {unit}".rstrip(): not sensor["error_code"],
            "outside its limits": sensor["alert"],
            "unlike its neighbours": sensor["unlike"],
            "drifting": sensor["drift"],
            "sent an error code": sensor["error_code"],
            "stuck": sensor["stuck"],
            "not mapped": sensor["left_out"],
        }
        lines.append(f"{names.get(row)}: {', '.join(filter(words.get, words))}")
    if len(amiss) > most:
        lines.append(f"and {len(amiss) - most:,} more; see {MAP_FILES[2]}")
    return lines


def plot_map(result: FieldMap) -> Figure:
    """The field with its sensors, above its uncertainty with the suggested sites.

    Of several quantities or floors it draws the first; `FieldMap.parts` gives each.
    """
    result = next(result.parts())
    grid, sensors, ground = result.grid, result.sensors.dropna(subset="x"), Ground(result.grid)
    # Numbers stand in for ids that cannot be drawn. They count the rows of the whole table.
    ids = result.sensors["id"].reindex(range(result.sensors.index.max() + 1), fill_value="")
    labels, unit = pd.Series(short_labels(ids)), literal(result.quantity.unit)
    lines = sensor_notes(result, labels, _MOST_NOTES, unit)
    if labels[result.sensors.index].str.startswith("#").any():
        lines.append(f"#N is the Nth sensor in {MAP_FILES[2]}")
    caption = [part for line in lines for part in wrap(line, _NOTE_LETTERS, subsequent_indent="  ")]
    figure, (field, doubt) = ground.panels(0.7 + _NOTE_INCHES * len(caption))
    walls, _ = walls_on(result.walls, result.floor)
    crisp = _CRISP if len(walls) else {}
    colours = {"cmap": FIELD_COLOURS, "norm": value_range(result.span)}
    if result.quantity.kind == Kind.ANGLE:  # a scale whose ends meet
        colours, crisp = {"cmap": "twilight", "norm": Normalize(0, TURN)}, _CRISP
    figure.colorbar(ground.paint(field, grid, grid["mean"], **colours, **crisp), label=unit)
    ground.veil(field, sensors, walls)
    margin = (grid["high"] - grid["low"]) / 2
    # The far corners would wash out the differences between the sensors.
    top = min(margin.max(), 2 * margin.median()) or margin.max() or 1
    shading = ground.paint(doubt, grid, margin, cmap="Oranges", norm=Normalize(0, top), **crisp)
    ground.veil(doubt, sensors, colour=_OFF_SITE)
    figure.colorbar(shading, extend="max" if margin.max() > top else "neither", label=unit)
    quantity = (
        result.quantity._replace(name="Field")
        if result.quantity.name == UNNAMED
        else result.quantity
    )
    figure.suptitle(literal(_placed(quantity.label, result)), wrap=True)
    size, heard = dot_size(len(sensors)), sensors["reading"].notna() & ~sensors["error_code"]
    dots: dict[str, Any] = {"c": sensors["reading"][heard], "edgecolors": "white", **colours}
    ground.mark(field, sensors[heard], "_", s=size, linewidths=size / 50, **dots)
    ground.mark(doubt, sensors[heard], "sensor", color=INK, s=size / 2, linewidths=0)
    for axes, name, label, ink in (
        (field, "Estimate", "_", "white"),
        (doubt, "Uncertainty (±, 95%); grey is outside the network", "no reading", INK),
    ):
        axes.set_title(name, fontsize="medium")
        ground.draw_walls(axes, walls)
        ground.mark(axes, sensors[~heard], label, marker="x", color=ink, s=size, linewidths=1)
    for label, rows, marker, ink in (
        ("not mapped", sensors["left_out"], "o", RED),
        ("unlike its neighbours", sensors["unlike"] & ~sensors["left_out"], "D", PINK),
        ("outside its limits", sensors["alert"], "s", RED),
    ):
        ground.mark(
            field, sensors[rows], label, s=max(3 * size, 60), linewidths=1.5, marker=marker,
            color="none", edgecolors=ink,
        )  # fmt: skip
    ground.mark(doubt, result.sites, "best new sites", s=150, color="white", edgecolors=INK)
    for rank, x, y in result.sites[["rank", "x", "y"]].to_numpy():
        doubt.annotate(f"{rank:.0f}", (x, y), ha="center", va="center_baseline", fontsize=8)
    figure.legend(
        loc="outside lower center", ncols=3, frameon=False, fontsize=9, columnspacing=1,
        handletextpad=0.2, title="\n".join(caption), title_fontsize=9,
    )  # fmt: skip
    amiss = sensors[_AMISS].any(axis=1).to_numpy()
    label_points(field, sensors[["x", "y"]].to_numpy(), labels[sensors.index].tolist(), amiss)
    return figure


def write_map(result: FieldMap, folder: Path) -> list[str]:
    """Write `MAP_FILES`, with a picture for each quantity and floor. Returns the files' names."""
    parts, uses, names = list(result.parts()), Counter[str](), []
    for part in parts:
        words = ["map", *[part.quantity.name] * (len(result.quantities) > 1)]
        words += ["floor", part.floor] if part.floor else []
        stem = "-".join(re.sub(r"[^\w-]+", "_", word)[:30] for word in words)
        uses[stem.casefold()] += 1
        names.append(f"{stem}.{uses[stem.casefold()]}".removesuffix(".1") + ".png")
        write_files(folder, names[-1:], plot_map(part))
    write_files(folder, MAP_FILES[1:], result.grid, result.sensors, result.sites)
    return [*names, *MAP_FILES[1:]]


def _placed(name: str, result: FieldMap) -> str:
    """A quantity's name, followed by the map's floor and time."""
    where = "" if result.floor is None else f" on floor {result.floor}"
    return name + where + ("" if result.time is None else f" at {moment(result.time)}")
