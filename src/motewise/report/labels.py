"""Users' ids in pictures: short, distinct, in letters that can be drawn, and not overlapping."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from os.path import commonprefix

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path

from motewise._runtime.arrays import Bools, Floats
from motewise.report.figures import INK, literal

_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Noto Sans Thai"),
    *("Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)
_POINTS, _GAP, _MOST_LABELS = 8.0, 5.0, 150
_LINE_HEIGHT = 1.2  # in font sizes
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0))


@cache
def label_fonts() -> list[str]:
    """The installed fonts that labels may be drawn in, as Matplotlib's `fontfamily`."""
    installed = set(font_manager.get_font_names())
    return [name for name in _FONTS if name in installed]


def drawable(text: str) -> bool:
    """Whether `label_fonts` have every letter."""
    return text.isprintable() and (text.isascii() or set(map(ord, text)) <= _letters())


def short_labels(ids: Iterable[object], longest: int = 14) -> list[str]:
    """A distinct label for each id, escaped for Matplotlib. Where none can be, `#` and its row.

    >>> short_labels(["plant/hall/north/probe", "plant/hall/south/probe", "t1"])
    ['…north…', '…south…', 't1']
    """
    names = [str(name) for name in ids]
    long = [name for name in names if len(name) > longest]
    parts = dict(zip(long, _differences(long), strict=True)) if len(long) > 1 else {}
    labels = [_cut(parts.get(name, name), longest) for name in names]
    alike = defaultdict(list)
    for row, label in enumerate(labels):
        alike[label].append(row)
    for rows in (rows for rows in alike.values() if len(rows) > 1):
        for row, part in zip(rows, _differences([names[row] for row in rows]), strict=True):
            labels[row] = _cut(part, longest)
    uses = Counter(labels)
    return [
        literal(label) if uses[label] == 1 and drawable(label) and label[:1] != "#" else f"#{row}"
        for row, label in enumerate(labels, 1)
    ]


def label_points(
    axes: Axes, places: Floats, labels: Sequence[str], first: Bools | None = None
) -> list[str]:
    """Write labels beside places (n, 2), and return those that found room. Call it last.

    The labels of `first` are bold, and take their room before the others.
    """
    figure = axes.get_figure(root=True)
    assert figure is not None
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    axes.apply_aspect()
    first = np.zeros(len(places), bool) if first is None else first
    spots = axes.transData.transform(places) * 72 / figure.dpi
    corners = axes.bbox.get_points() * 72 / figure.dpi
    crowded = len(places) > _MOST_LABELS
    rows = np.flatnonzero(first) if crowded else np.argsort(~first, kind="stable")
    # Boxes as their middles and half sizes. The markers are in the way too.
    taken = np.column_stack([spots[rows], np.full((len(rows), 2), _GAP / 2)])
    written = []
    for row in rows[:_MOST_LABELS].tolist():
        font = FontProperties(
            family=label_fonts(), weight="bold" if first[row] else "normal", size=_POINTS
        )
        width = text_to_path.get_text_width_height_descent(labels[row], font, False)[0]
        half = np.array([width + 2, _LINE_HEIGHT * _POINTS]) / 2
        offsets = np.array(_SIDES) * (half + _GAP)
        middles = spots[row] + offsets
        inside = ((middles - half >= corners[0]) & (middles + half <= corners[1])).all(axis=1)
        clashes = (np.abs(middles[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2)
        free = inside & ~clashes.any(axis=1)
        if free.any() or (first[row] and not clashes[:, len(rows) :].any(axis=1).all()):
            side = int((2 * free + ~clashes[:, len(rows) :].any(axis=1)).argmax())
            taken = np.vstack([taken, [*middles[side], *half]])
            written.append(labels[row])
            axes.annotate(
                labels[row], tuple(places[row]), tuple(offsets[side]), textcoords="offset points",
                ha="center", va="center", color=INK, fontproperties=font, in_layout=False,
                path_effects=[withStroke(linewidth=2.6, foreground="white")],
            )  # fmt: skip
    return written


@cache
def _letters() -> set[int]:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in label_fonts())
    return {code for font in fonts for code in font.get_charmap()}


def _cut(name: str, longest: int) -> str:
    head = (longest - 1) // 3
    return name if len(name) <= longest else f"{name[:head]}…{name[head + 1 - longest :]}"


def _differences(names: list[str]) -> list[str]:
    """Each name without the words at its start and end that they all share."""
    start = _shared_words(names)
    end = _shared_words([name[start:][::-1] for name in names])
    return ["…" * (start > 0) + name[start : len(name) - end] + "…" * (end > 0) for name in names]


def _shared_words(names: list[str]) -> int:
    """The length of the names' common start, less a short word that it would cut in two."""
    return len(re.sub(r"[^\W_]{1,4}$", "", commonprefix(names)))  # noqa: RUF071
