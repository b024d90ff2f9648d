"""The NNBB paper's figures, from tables with the columns series, success, low and high."""

from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from motewise.report.figures import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, new_figure


class Style(NamedTuple):
    label: str
    colour: str
    marker: str = "o"
    line: str = "-"


SERIES_STYLES = {
    "nnbb": Style("NNBB", BLUE),
    "nnbb-zeroed": Style("NNBB, context zeroed", SKY, "x", "--"),
    "mab": Style("MAB", ORANGE, "s"),
    "mab-slow": Style("MAB, slow tau", ORANGE, "D", "--"),
    "aloha": Style("ALOHA", GREEN, "^"),
    "random": Style("Random selection", GREY, "v"),
    "nnbb-1x10": Style("NNBB 1 x 10", PINK, "P"),
    "nnbb-2x15": Style("NNBB 2 x 15", RED, "X"),
    "nnbb-thompson": Style("NNBB, Thompson sampling", BLUE),
    "nnbb-ucb": Style("NNBB, UCB", BLUE),
    "gentle-scaled": Style("2 x 1, low rate, context scaled", BLUE),
    "gentle-zeroed": Style("2 x 1, low rate, context zeroed", SKY),
    "gentle-1x10-scaled": Style("1 x 10, low rate, context scaled", BLUE),
    "gentle-1x10-zeroed": Style("1 x 10, low rate, context zeroed", SKY),
    "wide-scaled": Style("2 x 15, low rate, context scaled", BLUE),
    "wide-zeroed": Style("2 x 15, low rate, context zeroed", SKY),
    "static": Style("NNBB, static fading", RED),
    "static-wide-scaled": Style("2 x 15, low rate, scaled, static fading", RED),
}
_AXES = {
    "devices": "devices, $N$",
    "channels": "channels, $M$",
    "reach": r"reach, $\lambda$ (m)",
    "alarm": "alarms",
}


def plot_success(table: pd.DataFrame, along: str, panels: str) -> Figure:
    """Success against the column `along`, in a panel for each value of the column `panels`."""
    groups = table.groupby(panels, sort=False)
    figure, row = new_figure(1, len(groups), size=(max(7.0, 1.5 + 3.0 * len(groups)), 4.3))
    curves, by_shape = along == "alarm", "nnbb-1x10" in set(table["series"])
    for axes, (value, panel) in zip(row, groups, strict=True):
        for series, rows in panel.groupby("series", sort=False):
            label, colour, marker, line = SERIES_STYLES[str(series)]
            label += " 2 x 1" if by_shape and series == "nnbb" else ""
            form = line if curves else line + marker
            axes.plot(rows[along], rows["success"], form, color=colour, label=label, ms=4.5)
            axes.fill_between(
                rows[along], rows["low"], rows["high"], color=colour, alpha=0.15, lw=0
            )
        axes.set(title=f"{value} {panels}", xlabel=_AXES[along], ylim=(0, 1.01))
        axes.grid(axis="y", alpha=0.3)
        if not curves:
            axes.set_xticks(panel[along].unique())
    row[0].set_ylabel("success rate")
    handles, labels = row[0].get_legend_handles_labels()
    columns = 6 if len(groups) > 2 else 4 if len(labels) > 6 else 3
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def plot_variants(table: pd.DataFrame) -> Figure:
    """Each series' success in one network, a row each."""
    figure, (axes,) = new_figure(size=(6.0, 1.0 + 0.3 * len(table)))
    for place, row in enumerate(table.to_dict("records")):
        colour = SERIES_STYLES[row["series"]].colour
        axes.plot([row["low"], row["high"]], [place, place], color=colour, lw=2)
        axes.plot(row["success"], place, "o", color=colour)
    axes.set_yticks(range(len(table)), [SERIES_STYLES[name].label for name in table["series"]])
    axes.set(xlabel="success rate", ylim=(len(table) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    return figure
