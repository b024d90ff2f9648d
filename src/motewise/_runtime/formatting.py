"""Numbers as people read them."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd


def number(value: float, digits: int = 3) -> str:
    """`digits` significant digits, with no exponent unless the value is tiny."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if value == 0 or abs(value) < 1e-6:
        return f"{value:.{digits}g}"
    size = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(0, digits - 1 - size)}f}"


def percent(share: float, digits: int = 2) -> str:
    """A share as a percentage that never rounds a near miss to 0% or 100%."""
    if 0.9 < share < 1:
        gap = float(f"{100 - 100 * share:.{digits}g}")
        return f"{100 * share:.{max(0, digits - 1 - math.floor(math.log10(gap)))}f}%"
    return f"{number(100 * share, digits)}%"


def cell_text(value: object) -> str:
    """One cell of a table."""
    if isinstance(value, float | np.floating):
        return number(float(value), 4)
    return "-" if value is None or value is pd.NA else str(value)


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 slot" and "2 slots"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    """A span of time in the largest unit of which it holds two."""
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    return f"{round(seconds / size, 2 if seconds < 2 else 1):,g} {name}"


def with_unit(value: float, unit: str, digits: int = 3) -> str:
    """A number without needless zeros, and its unit if it has one."""
    text = number(value, digits)
    text = re.sub(r"\.0+$|(\.\d*[1-9])0+$", r"\1", text)
    return f"{text} {unit}".rstrip()


def joined(names: Sequence[str], most: int = 10) -> str:
    """Names as a sentence lists them: "a, b and c", or "a, b and 7 more"."""
    *first, last = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(first)} and {last}" if first else last
