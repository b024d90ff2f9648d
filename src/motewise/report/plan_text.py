"""An access plan's findings in plain sentences, which are worded in templates, and its tables."""

from typing import Any

import pandas as pd

from motewise._runtime.errors import MAX_SLOTS, listed
from motewise._runtime.formatting import percent
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.network.coverage import Coverage
from motewise.network.settings import SLOT_MS
from motewise.report import pages

_MOST_LISTED = 20
_AXES = {"x": "x (m)", "y": "y (m)", "lon": "longitude (°)", "lat": "latitude (°)"}


def paragraphs(template: str, **values: Any) -> list[str]:
    """A template of plain text, as a line for each part that a blank line ends."""
    return pages.paragraphs(pages.render_page(template, listed=listed, **values))


def plan_findings(plan: AlarmPlan, warnings: bool = False) -> list[str]:
    """What an engineer must know, the total lost first.

    The `warnings` are those that a program which reads only the figures must not pass over.
    """
    return paragraphs(
        "plan_findings.txt",
        plan=plan,
        warnings=warnings,
        most_slots=MAX_SLOTS,
        share=_share,
        wait=wait,
    )


def coverage_finding(coverage: Coverage, short_range: bool = True) -> str:
    """The devices out of range, and where a gateway would help most; empty if all are in range."""
    return "".join(paragraphs("coverage_finding.txt", coverage=coverage, short_range=short_range))


def gateways_table(coverage: Coverage) -> pd.DataFrame:
    """`Coverage.next_gateways` with units."""
    table = with_places(coverage.next_gateways[:_MOST_LISTED])
    return table.rename(columns={"gained": "devices gained"})


def with_places(table: pd.DataFrame) -> pd.DataFrame:
    """A table with its degrees, or else its metres, as text under names that give their units."""
    table = table.drop(columns=["x", "y"] * ("lon" in table))
    for axis in table.columns.intersection(list(_AXES)):
        table[axis] = table[axis].map(f"{{:.{1 if axis in 'xy' else 5}f}}".format, "ignore")
    return table.rename(columns=_AXES)


def robustness_table(plan: AlarmPlan) -> pd.DataFrame:
    """`AlarmPlan.robustness` in percentages."""
    shares = plan.robustness.set_index("case")[["lost", "undetected", "miss", "aloha_miss"]]
    names = ["lost in all", "undetected", "missed if detected", "ALOHA misses"]
    return shares.map(_share).set_axis(names, axis=1).reset_index()


def _share(share: float) -> str:
    return "under 0.00001%" if 0 < share < 1e-7 else percent(share)


def wait(slots: float) -> str:
    """Slots as time."""
    return "-" if pd.isna(slots) else f"{slots * SLOT_MS:,.0f} ms"
