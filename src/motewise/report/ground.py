"""The axes that every map is drawn on: to scale, in metres, or in degrees if those were given."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from motewise._runtime.arrays import Floats
from motewise.network.degrees import LocalMap, has_degrees
from motewise.report.figures import INK, new_figure
from motewise.sensing.fusion.spatial.surface import nearest_in_sight
from motewise.sensing.maps.placement import lattice, remoteness

_MOST_PIXELS, _VEIL_PIXELS = 800, (120, 120)
_PHONE_INCHES, _DOTS_AN_INCH = 5.2, 170
_SIDE_BY_SIDE_FROM = 1.8  # height over width
_FADING = (0.08, 0.18)  # distances outside the network, as shares of its size
_MOST_TURN = 0.2  # radians between a site's own grid and north, for degrees to fit its axes


class Ground:
    """The rectangle that some points cover. If they have `lon` and `lat`, the axes show those."""

    def __init__(self, points: pd.DataFrame) -> None:
        self.low, self.high = points[["x", "y"]].agg(["min", "max"]).to_numpy(float)
        width, height = self.high - self.low
        self.aspect = height / width
        self._map = None
        if has_degrees(points):
            found = LocalMap.of(points.iloc[:: 1 + len(points) // 997])
            self._map = found if abs(np.angle(found.turn)) < _MOST_TURN else None

    def panels(self, spare: float = 0.0) -> tuple[Figure, list[Axes]]:
        """Two panels, as narrow as a phone, with `spare` inches of height for a legend."""
        if self.aspect < _SIDE_BY_SIDE_FROM:
            size = (_PHONE_INCHES, 1.4 + spare + 7.4 * min(self.aspect, 1.1))
            figure, panels = new_figure(2, 1, size)
        else:
            figure, panels = new_figure(1, 2, (_PHONE_INCHES + 0.6, 5.6 + spare))
        figure.set_dpi(_DOTS_AN_INCH)
        figure.set_layout_engine("compressed", w_pad=0.12)
        for axes in panels:
            self.frame(axes)
            axes.label_outer()
        return figure, panels

    def frame(self, axes: Axes) -> None:
        """Set the limits, ticks and names of the axes. What is drawn on them is in metres."""
        axes.set_aspect("equal")
        counts = 2 if self.aspect > _SIDE_BY_SIDE_FROM else 4, 3 if self.aspect < 0.5 else 5
        for index, axis in enumerate((axes.xaxis, axes.yaxis)):
            axes.set(**{f"{'xy'[index]}lim": (self.low[index], self.high[index])})
            locator = MaxNLocator(counts[index], steps=[1, 2, 5, 10])
            if self._map is None:
                axis.set_major_locator(locator)
                axis.set_major_formatter(lambda tick, _: f"{tick:,.10g}")
                axis.set_label_text(f"{'xy'[index]} (m)")
                continue
            metres = np.full((50, 2), (self.low + self.high) / 2)
            metres[:, index] = np.linspace(*axis.get_view_interval(), len(metres))
            degrees = np.unwrap(self._map.to_degrees(metres)[:, index], period=360)
            ticks = np.asarray(locator.tick_values(degrees[0], degrees[-1]))
            ticks = ticks[(ticks >= degrees[0]) & (ticks <= degrees[-1])]
            labels = [f"{round((tick + 180) % 360 - 180, 7):.10g}°" for tick in ticks]
            axis.set_ticks(np.interp(ticks, degrees, metres[:, index]), labels)
            axis.set_label_text(("Longitude", "Latitude")[index])

    def paint(self, axes: Axes, grid: pd.DataFrame, values: Any, **style: Any) -> AxesImage:
        """Show one value for each row of `grid`."""
        image = np.reshape(values, (-1, (grid["y"] == grid["y"].iloc[0]).sum()))
        return self._show(axes, image, **style)

    def _show(self, axes: Axes, image: Any, **style: Any) -> AxesImage:
        """Show an image whose corner pixels are centred on the ground's corners."""
        rows, columns = image.shape
        half = (self.high - self.low) / (columns - 1, rows - 1) / 2
        (left, bottom), (right, top) = self.low - half, self.high + half
        image = image[:: 1 + rows // _MOST_PIXELS, :: 1 + columns // _MOST_PIXELS]
        style.setdefault("interpolation", "bilinear")
        return axes.imshow(image, origin="lower", extent=(left, right, bottom, top), **style)

    def veil(
        self, axes: Axes, sensors: pd.DataFrame, walls: Floats | None = None, colour: str = "white"
    ) -> None:
        """Fade the ground where the field is a guess: far from the sensors, or walled off."""
        positions = sensors[["x", "y"]].dropna().to_numpy(float)
        points = lattice(self.low, self.high, _VEIL_PIXELS)
        far = remoteness(positions, points)
        if walls is not None and len(walls):
            far = np.where(nearest_in_sight(positions, walls, points) < 0, 1, far / 3)
        alpha = np.interp(far, _FADING, (0, 0.9)).reshape(_VEIL_PIXELS)
        self._show(axes, 0 * alpha, cmap=ListedColormap([colour]), alpha=alpha)

    def draw_walls(self, axes: Axes, walls: Floats) -> None:
        """Draw walls (w, 4)."""
        lines = LineCollection([*walls.reshape(-1, 2, 2)], colors=INK, linewidths=2, zorder=0.9)
        lines.set_path_effects([withStroke(linewidth=3.5, foreground="white")])
        axes.add_collection(lines, autolim=False)

    def mark(self, axes: Axes, points: pd.DataFrame, label: str, **style: Any) -> Any:
        """Scatter the points. If there are none, the legend does not mention them."""
        return axes.scatter(points["x"], points["y"], label=label if len(points) else None, **style)
