"""What a paper takes from a comparison: vector figures, a LaTeX table and paired differences."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from motewise._runtime.formatting import cell_text
from motewise.files.writing import write_table, write_text
from motewise.report.figures import save_figure

FORMATS = ("png", "pdf", "svg")
_TABLES = ("differences.csv", "table.tex")
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line's end, LaTeX would take these as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        character: f"\\text{name}{{}}"
        for character, name in zip(
            "\\~^<>|`",
            ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "asciigrave"),
            strict=True,
        )
    }
)


def paper_files(*stems: str) -> list[str]:
    """The names that `write_for_paper` writes with figures of these stems."""
    return [*_TABLES, *(f"{stem}.{ending}" for stem in stems for ending in FORMATS)]


def write_for_paper(
    folder: Path,
    summary: pd.DataFrame,
    differences: pd.DataFrame,
    measure: str,
    /,
    **figures: Figure | None,
) -> None:
    """Write `paper_files`. An earlier figure does not outlive one that is None."""
    write_table(differences, folder / _TABLES[0])
    write_text(latex_table(summary, differences, measure=measure), folder / _TABLES[1])
    for stem, figure in figures.items():
        for path in (folder / f"{stem}.{ending}" for ending in FORMATS):
            save_figure(figure, path) if figure else path.unlink(missing_ok=True)


def latex_table(
    summary: pd.DataFrame, differences: pd.DataFrame | None = None, *, measure: str = "success"
) -> str:
    r"""A `tabular` of the columns before `measure`, and of `measure` with its `low` and `high`.

    `differences`, from `paired_differences`, adds a column. Text is escaped.

    >>> summary = pd.DataFrame({"scheme": ["a_b"], "success": 0.5, "low": 0.4, "high": 0.6})
    >>> latex_table(summary).splitlines()[5]
    'a\\_b & $0.50$ $[0.40, 0.60]$ \\\\'
    """
    labels = list(summary.columns[: list(summary).index(measure)])
    columns = {name: summary[name].map(_escaped).tolist() for name in labels}
    columns[measure] = _estimates(summary[[measure, "low", "high"]], "")
    if differences is not None and len(differences):
        keys = list(differences.columns[: list(differences).index("baseline")])
        beside = summary[keys].merge(differences, how="left")[["difference", "low", "high"]]
        columns[f"difference from {baseline_name(differences)}"] = _estimates(beside, "+")
    rows = [_row([*map(_escaped, columns)]), r"\midrule"]
    rows += map(_row, zip(*columns.values(), strict=True))
    return "\n".join(
        [
            r"% Means with 95% intervals. It needs \usepackage{booktabs}.",
            rf"\begin{{tabular}}{{{'l' * len(labels)}{'r' * (len(columns) - len(labels))}}}",
            r"\toprule",
            *rows,
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )


def baseline_name(differences: pd.DataFrame) -> str:
    """A name stands alone, and a number follows its column's name, as in `devices 20`."""
    compared, value = differences.iloc[:, 0], differences["baseline"].iloc[0]
    return f"{compared.name} {value}" if compared.dtype.kind in "iuf" else str(value)


def label_text(value: object) -> str:
    """A setting's value as it was given, with no digits added or lost."""
    return f"{value:.12g}" if isinstance(value, float) and value == value else cell_text(value)


def _escaped(value: object) -> str:
    text = re.sub(r"[\x00-\x20\x7f]+", " ", label_text(value))
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))  # two hyphens would become a dash


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _estimates(table: pd.DataFrame, sign: str) -> list[str]:
    """Means and intervals, all to the place of the median interval's second digit."""
    widths = (table["high"] - table["low"]).loc[lambda width: width > 0]
    size = widths.median() if len(widths) else table.iloc[:, 0].abs().max() / 10
    places = max(0, 1 - math.floor(math.log10(size))) if size > 0 else 0

    def text(mean: float, low: float, high: float) -> str:
        if math.isnan(mean):
            return "--"
        interval = (
            "" if math.isnan(low) else f" $[{low:{sign}.{places}f}, {high:{sign}.{places}f}]$"
        )
        return f"${mean:{sign}.{places}f}${interval}"

    return [text(*row) for row in table.to_numpy(float)]
