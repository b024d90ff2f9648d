"""The look that all plots share, fonts for users' own words, and the way into files."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from motewise._runtime.errors import InputError
from motewise.files.writing import PathLike, atomic_path, write_table

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PINK, SKY, GREY, INK = "#cc79a7", "#56b4e9", "#8a929b", "#1c2530"
PALETTE = (BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY, INK)
_SPARE_COLOURS = ("#7a4fa3", "#8c564b", "#9a9a00", "#00707a")
PHONE_SIZE = (5.6, 3.5)
"""Inches. Text in a figure of this width can still be read on a phone."""

_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Noto Sans Thai"),
    *("Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)


class LetteredFigure(Figure):
    """A figure that draws no empty boxes, whoever saves it."""

    def draw(self, renderer: Any) -> None:
        choose_fonts(self)
        super().draw(renderer)


def choose_fonts(figure: Figure) -> None:
    """Give each letter a font that has it. Where none has, it becomes a question mark."""
    for text in figure.findobj(Text):
        if not (words := text.get_text()).isascii():
            shown = (each if each.isascii() or drawable(each) else "?" for each in words)
            text.set(text="".join(shown), fontfamily=label_fonts())


@cache
def label_fonts() -> list[str]:
    """The installed fonts that labels may be drawn in, as Matplotlib's `fontfamily`."""
    installed = set(font_manager.get_font_names())
    return [name for name in _FONTS if name in installed]


def drawable(text: str) -> bool:
    """Whether `label_fonts` have every letter."""
    return text.isprintable() and (text.isascii() or set(map(ord, text)) <= _letters())


@cache
def _letters() -> set[int]:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in label_fonts())
    return {code for font in fonts for code in font.get_charmap()}


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = PHONE_SIZE
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes in reading order. It leaves Matplotlib's global state alone."""
    figure = LetteredFigure(figsize=size, dpi=150, layout="constrained")
    panels: list[Axes] = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=PALETTE)
        axes.set_axisbelow(True)
    return figure, panels


def plot_band(
    axes: Axes, table: pd.DataFrame, along: str, value: str, colour: str, **line: Any
) -> Line2D:
    """A line of `value` against `along`, in a band from the column `low` to `high`."""
    x, mean, low, high = table[[along, value, "low", "high"]].to_numpy(float).T
    axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
    axes.grid(visible=True, axis="y", alpha=0.3)
    return axes.plot(x, mean, color=colour, lw=1.4, **line)[0]


def colours_of(names: Iterable[str], fixed: Mapping[str, str]) -> dict[str, str]:
    """A colour for each name. Those in `fixed` have the same one in every plot."""
    others = (name for name in dict.fromkeys(names) if name not in fixed)
    return {**fixed, **dict(zip(others, cycle(_SPARE_COLOURS)))}


def literal(text: object) -> str:
    """A user's text, escaped so that Matplotlib does not typeset it as mathematics."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, target: PathLike) -> None:
    """Write a figure atomically, in the format that the name's ending gives."""
    ending = Path(target).suffix.lower()
    if ending not in (".png", ".pdf", ".svg", ".jpg", ".jpeg"):
        raise InputError(f"{target}: a picture's name must end in .png, .pdf, .svg or .jpg")
    # TrueType, because publishers reject the default Type 3 fonts.
    with atomic_path(target) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(scratch, format=ending[1:])


def write_files(
    folder: Path, names: Iterable[str], *contents: Figure | pd.DataFrame | None
) -> None:
    """Write each figure or table under its name. None is left out."""
    for name, content in zip(names, contents, strict=True):
        if isinstance(content, Figure):
            save_figure(content, folder / name)
        elif content is not None:
            write_table(content, folder / name)
