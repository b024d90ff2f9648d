"""The floor-plan map of an access plan.

It is drawn with Pillow, as loading Matplotlib takes longer than planning a small network.
"""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError
from motewise.alarm.plan.result import AlarmPlan
from motewise.alarm.plan.search.floor import FloorMap

_WIDTH, _TALLEST = 1600, 900
_LEFT, _RIGHT, _ABOVE, _BELOW, _LEGEND = 125, 150, 55, 75, 55  # pixels around each panel
_INK, _SOURCE = "#1c2530", "#009e73"
_ORANGES = ((255, 252, 248), (252, 160, 80), (175, 60, 5))
_BLUES = ((250, 252, 255), (115, 178, 216), (15, 85, 160))


@dataclass(frozen=True)
class _Panel:
    """A rectangle of the picture that shows the floor to scale."""

    corner: Floats  # pixels, top left
    size: Floats  # pixels
    floor: FloorMap

    def pixels(self, points: Floats) -> Floats:
        low, high = self.floor.corners
        shares = (points - low) / (high - low) * [1, -1] + [0, 1]
        places: Floats = self.corner + self.size * shares
        return places


def draw_plan_map(plan: AlarmPlan) -> Image.Image:
    """Where alarms are missed, and where they go undetected, with the devices on top."""
    floor = plan.floor
    if floor is None:
        raise InputError("a plan from an alarm log has no floor plan to draw")
    sides = floor.corners[1] - floor.corners[0]
    stacked = sides[1] < 0.45 * sides[0]
    column = _WIDTH // (1 if stacked else 2)
    size = np.round(sides * min((column - _LEFT - _RIGHT) / sides[0], _TALLEST / sides[1]))
    row = int(_ABOVE + size[1] + _BELOW)
    picture = Image.new("RGB", (_WIDTH, row * (2 if stacked else 1) + _LEGEND), "white")
    pen = ImageDraw.Draw(picture)
    pen.font = ImageFont.load_default(21)

    sending = plan.patterns.sum(axis=1) > 0
    layers = [
        ("Detected but missed", floor.missed, _ORANGES),
        ("Undetected", floor.undetected, _BLUES),
    ]
    for index, (title, shares, colours) in enumerate(layers):
        shift = np.array([0, row] if stacked else [column, 0]) * index
        panel = _Panel(shift + np.array([_LEFT, _ABOVE]), size, floor)
        x, y = panel.corner
        pen.text((x, y - 14), f"{title}, of the alarms that start here", _INK, anchor="ls")
        top = max(float(shares.max()), 1e-5)
        _paint(picture, shares / top, colours, panel.corner, size)
        bar = np.array([x + size[0] + 16, y])
        _paint(picture, np.linspace(0, 1, 256)[:, None], colours, bar, np.array([20, size[1]]))
        for share in _ticks(0, top, size[1] / 70):
            level = y + size[1] * (1 - share / top)
            pen.text((bar[0] + 28, level), f"{100 * share:.3g}%", _INK, anchor="lm")
        _draw_axes(pen, panel)
        _draw_site(pen, panel, sending)
    _draw_legend(pen, picture.height - _LEGEND / 2, bool(sending.all()))
    return picture


def _paint(
    picture: Image.Image,
    levels: Floats,
    colours: tuple[tuple[int, int, int], ...],
    corner: Floats,
    size: Floats,
) -> None:
    """Fill a rectangle with levels from 0 to 1, whose first row is the lowest."""
    bands = [np.interp(levels[::-1], [0, 0.5, 1], band) for band in np.transpose(colours)]
    patch = Image.fromarray(np.dstack(bands).round().astype(np.uint8))
    patch = patch.resize((int(size[0]), int(size[1])), Image.Resampling.BILINEAR)
    picture.paste(patch, (int(corner[0]), int(corner[1])))


def _ticks(low: float, high: float, most: float) -> Floats:
    """Round values within a range, in at most about `most` steps."""
    least = (high - low) / max(most, 2)
    unit = 10.0 ** math.floor(math.log10(least))
    step = unit * next(factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1, dtype=float) * step


def _draw_axes(pen: ImageDraw.ImageDraw, panel: _Panel) -> None:
    (left, top), (right, bottom) = panel.corner, panel.corner + panel.size
    low, high = panel.floor.corners
    pen.rectangle((left, top, right, bottom), outline=_INK)
    for value in _ticks(low[0], high[0], panel.size[0] / 110):
        x = panel.pixels(np.array([value, low[1]]))[0]
        pen.line((x, bottom, x, bottom + 7), _INK)
        pen.text((x, bottom + 11), f"{value:.10g}", _INK, anchor="mt")
    for value in _ticks(low[1], high[1], panel.size[1] / 70):
        y = panel.pixels(np.array([low[0], value]))[1]
        pen.line((left - 7, y, left, y), _INK)
        pen.text((left - 11, y), f"{value:.10g}", _INK, anchor="rm")
    pen.text(((left + right) / 2, bottom + 40), "x and y in metres", _INK, anchor="mt")


def _draw_site(pen: ImageDraw.ImageDraw, panel: _Panel, sending: Bools) -> None:
    site = panel.floor.site
    centres, half_sizes = site.epicentres.centres, site.epicentres.half_sizes * [1, -1]
    boxes = np.hstack([panel.pixels(centres - half_sizes), panel.pixels(centres + half_sizes)])
    for box in boxes:
        if site.epicentres.round:
            grown = max(0.0, 9 - (box[2] - box[0]) / 2) * np.array([-1, -1, 1, 1])
            pen.ellipse((box + grown).tolist(), outline=_SOURCE, width=3)
        else:
            pen.rectangle(box.tolist(), outline=_SOURCE, width=2)
    radius = float(np.clip(45 / len(sending) ** 0.5, 0.5, 6))
    for place, sends in zip(panel.pixels(site.positions).tolist(), sending, strict=True):
        _draw_device(pen, place, radius, sends)


def _draw_device(pen: ImageDraw.ImageDraw, place: list[float], radius: float, sends: bool) -> None:
    fill = _INK if sends else "white"
    if radius < 1:
        pen.point(place, fill)
    else:
        pen.circle(place, radius, fill, _INK, int(min(2, radius / 1.5)))


def _draw_legend(pen: ImageDraw.ImageDraw, y: float, all_send: bool) -> None:
    x = _LEFT
    for sends, label in [(True, "device"), (False, "silenced device")][: 1 if all_send else 2]:
        _draw_device(pen, [x + 6, y], 6, sends)
        pen.text((x + 22, y), label, _INK, anchor="lm")
        x += int(pen.textlength(label)) + 70
    pen.line((x, y, x + 30, y), _SOURCE, 3)
    pen.text((x + 40, y), "alarms start within", _INK, anchor="lm")
