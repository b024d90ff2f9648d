"""Fonts for users' own words in pictures."""

from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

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
