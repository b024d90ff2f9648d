"""Pictures of a field over a network's ground, and the files of `sense map`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from motewise.report.figures import INK, RED, new_figure, write_files
from motewise.sensing.maps.field import FieldMap
from motewise.sensing.maps.placement import grid_points, remoteness

MAP_FILES = ("map.png", "grid.csv", "estimates.csv", "sites.csv")
FIELD_COLOURS = "viridis"

_MOST_PIXELS, _VEIL = 800, 80
_KILOMETRES_FROM = 5000


class Ground:
    """The rectangle that some points cover, drawn to scale in metres or kilometres."""

    def __init__(self, points: pd.DataFrame) -> None:
        corners = points[["x", "y"]].agg(["min", "max"]).to_numpy(float)
        width, height = corners[1] - corners[0]
        large = max(width, height) > _KILOMETRES_FROM
        self.unit, self.scale = ("km", 1000.0) if large else ("m", 1.0)
        self.left, self.right, self.bottom, self.top = corners.T.ravel() / self.scale
        self.aspect = height / width

    def panels(self) -> tuple[Figure, list[Axes]]:
        """Two panels: side by side, or one above the other for a wide strip."""
        if self.aspect < 0.45:
            figure, panels = new_figure(2, 1, (9.0, 1.9 + 14.5 * self.aspect))
        else:
            width = 10.5 if self.aspect < 1.3 else max(7.0, 3.5 + 9.0 / self.aspect)
            figure, panels = new_figure(1, 2, (width, 1.4 + 3.9 * min(self.aspect, 1.3)))
        figure.set_layout_engine("compressed")
        for axes in panels:
            self.frame(axes)
            axes.label_outer()
        return figure, panels

    def frame(self, axes: Axes) -> None:
        axes.set(xlim=(self.left, self.right), ylim=(self.bottom, self.top), aspect="equal")
        axes.set(xlabel=f"x ({self.unit})", ylabel=f"y ({self.unit})")
        axes.ticklabel_format(useOffset=False, style="plain")
        axes.locator_params(axis="x", nbins=2 if self.aspect > 2 else 5)

    def paint(self, axes: Axes, grid: pd.DataFrame, values: Any, **style: Any) -> AxesImage:
        """Show one value for each row of `grid`."""
        columns = int((grid["y"] == grid["y"].iloc[0]).sum())
        image = np.asarray(values).reshape(-1, columns)
        across = (self.right - self.left) / (columns - 1) / 2
        up = (self.top - self.bottom) / (len(image) - 1) / 2
        extent = (self.left - across, self.right + across, self.bottom - up, self.top + up)
        image = image[:: 1 + len(image) // _MOST_PIXELS, :: 1 + columns // _MOST_PIXELS]
        return axes.imshow(image, origin="lower", extent=extent, interpolation="bilinear", **style)

    def veil(self, axes: Axes, sensors: pd.DataFrame) -> None:
        """Fade the ground well outside the network, where the field is a guess."""
        positions = sensors[["x", "y"]].to_numpy(float)
        far = remoteness(positions, grid_points(positions, _VEIL, _VEIL)).reshape(_VEIL, _VEIL)
        white = np.ones((_VEIL, _VEIL, 4))
        white[..., 3] = np.interp(far, (0.08, 0.18), (0, 0.9))
        extent = (self.left, self.right, self.bottom, self.top)
        axes.imshow(white, origin="lower", extent=extent, interpolation="bilinear")

    def mark(self, axes: Axes, points: pd.DataFrame, label: str, **style: Any) -> Any:
        """Scatter the points. If there are none, the legend does not mention them."""
        xs, ys = points["x"] / self.scale, points["y"] / self.scale
        return axes.scatter(xs, ys, label=label if len(points) else None, **style)


def dot_size(sensors: int) -> float:
    """A marker's area that leaves the field visible."""
    return float(np.clip(2000 / sensors, 2, 34))


def value_range(values: Any) -> Normalize:
    """A colour scale over all the values, which does not magnify a flat field's rounding."""
    low, high = np.nanmin(values), np.nanmax(values)
    flat = high - low <= 1e-12 * abs(high)
    return Normalize(low - 0.5, high + 0.5) if flat else Normalize(low, high)


def moment(time: pd.Timestamp) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z").strip().removesuffix(":00")


def plot_map(result: FieldMap) -> Figure:
    """The field with its sensors, beside its uncertainty with the suggested sites."""
    grid, sensors, ground = result.grid, result.sensors, Ground(result.grid)
    figure, (field, doubt) = ground.panels()
    colours = {"cmap": FIELD_COLOURS, "norm": value_range(result.span)}
    figure.colorbar(ground.paint(field, grid, grid["mean"], **colours))
    ground.veil(field, sensors)
    field.set_title("Field" if result.time is None else f"Field at {moment(result.time)}")
    margin = (grid["high"] - grid["low"]) / 2
    # The far corners would wash out the differences between the sensors.
    top = min(margin.max(), 2 * margin.median()) or margin.max() or 1
    shading = ground.paint(doubt, grid, margin, cmap="Oranges", norm=Normalize(0, top))
    figure.colorbar(shading, extend="max" if margin.max() > top else "neither")
    doubt.set_title("Uncertainty (±, 95%)")

    size, heard = dot_size(len(sensors)), sensors["reading"].notna()
    rims: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": size / 50}
    ground.mark(field, sensors[heard], "_", c=sensors["reading"][heard], **rims, **colours)
    ground.mark(field, sensors[~heard], "_", marker="x", color="white", s=size, linewidths=1)
    ground.mark(doubt, sensors[heard], "sensor", color=INK, s=size / 2, linewidths=0)
    ground.mark(doubt, sensors[~heard], "no reading", marker="x", color=INK, s=size, linewidths=1)
    for axes, label in ((field, "_"), (doubt, "stuck or wild, left out")):
        ground.mark(axes, sensors[result.faulty], label, s=4 * size, color="none", edgecolors=RED)
    ground.mark(doubt, result.sites, "best new sites", s=150, color="white", edgecolors=INK)
    for rank, x, y in result.sites[["rank", "x", "y"]].to_numpy():
        spot = (x / ground.scale, y / ground.scale)
        doubt.annotate(f"{rank:.0f}", spot, ha="center", va="center_baseline", fontsize=8)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def write_map(result: FieldMap, folder: Path) -> None:
    """Write `MAP_FILES`."""
    write_files(folder, MAP_FILES, plot_map(result), result.grid, result.sensors, result.sites)
