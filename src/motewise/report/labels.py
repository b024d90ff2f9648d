"""Users' ids in pictures: short, distinct, in letters that can be drawn, and not overlapping."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonprefix

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path

from motewise._runtime.arrays import Bools, Floats
from motewise.report.figures import INK, choose_fonts, drawable, label_fonts, literal

_POINTS, _GAP, _MOST_LABELS = 8.0, 5.0, 150
_LONGEST, _HEAD = 14, 4  # letters of a label, and those kept before a cut
_LINE_HEIGHT = 1.2  # in font sizes
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0))


def short_labels(ids: Iterable[object]) -> list[str]:
    """A distinct label for each id, escaped for Matplotlib. Where none can be, `#` and its row.

    >>> short_labels(["plant/hall/north/probe", "plant/hall/south/probe", "t1"])
    ['…north…', '…south…', 't1']
    """
    names = [str(name) for name in ids]
    short = {name: name if len(name) <= _LONGEST else "" for name in names}
    # First all the long names lose what they share, and then those that are still alike.
    for _ in range(2):
        alike = defaultdict(list)
        for name, label in short.items():
            alike[label].append(name)
        for label, group in alike.items():
            if len(group) > 1 or not label:
                short.update(zip(group, _shortened(group), strict=True))
    labels = [short[name] for name in names]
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
    choose_fonts(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    axes.apply_aspect()
    first = np.zeros(len(places), bool) if first is None else first
    to_points = 72 / figure.dpi
    spots, (low, high) = (
        axes.transData.transform(places) * to_points,
        axes.bbox.get_points() * to_points,
    )
    rows = (
        np.flatnonzero(first) if len(places) > _MOST_LABELS else np.argsort(~first, kind="stable")
    )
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
        inside = ((middles - half >= low) & (middles + half <= high)).all(axis=1)
        clashes = (np.abs(middles[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2)
        # A bold label may cover a marker or leave the axes, but never another label.
        merit = 2 * (inside & ~clashes.any(axis=1)) + ~clashes[:, len(rows) :].any(axis=1)
        if merit[side := merit.argmax()] + first[row] > 1:
            taken = np.vstack([taken, [*middles[side], *half]])
            written.append(labels[row])
            axes.annotate(
                labels[row], tuple(places[row]), tuple(offsets[side]), textcoords="offset points",
                ha="center", va="center", color=INK, fontproperties=font, in_layout=False,
                path_effects=[withStroke(linewidth=2.6, foreground="white")],
            )  # fmt: skip
    return written


def _shortened(names: list[str]) -> Iterable[str]:
    """Each name without the words at its start and end that they all share, and cut to length."""
    start = _shared_words(names)
    end = _shared_words([name[start:][::-1] for name in names])
    for name in names:
        part = "…" * (start > 0) + name[start : len(name) - end] + "…" * (end > 0)
        yield part if len(part) <= _LONGEST else f"{part[:_HEAD]}…{part[_HEAD + 1 - _LONGEST :]}"


def _shared_words(names: list[str]) -> int:
    """The length of several names' common start, less a short word that it would cut in two."""
    return len(re.sub(r"[^\W_]{1,4}$", "", commonprefix(names))) * (len(names) > 1)  # noqa: RUF071
