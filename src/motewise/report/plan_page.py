"""The files of an access plan: its table, page and map."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise.alarm.plan.lorawan import LorawanPlan
from motewise.alarm.plan.search.floor import FloorMap
from motewise.alarm.plan.slotted import AlarmPlan
from motewise.files.writing import PathLike, atomic_path, write_table, write_text
from motewise.network.degrees import has_degrees
from motewise.report.lorawan_page import LORAWAN_ENDINGS, write_lorawan_plan
from motewise.report.pages import png_uri, render_page
from motewise.report.plan_text import (
    gateways_table,
    plan_findings,
    robustness_table,
    wait,
    with_places,
)

TAGS_ENDING = "-tags.csv"


def plan_files(target: PathLike, endings: Iterable[str]) -> list[Path]:
    """The plan's table, its page, and the files beside them that have these `endings`."""
    table = Path(target)
    if table.is_dir() or table.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"cannot write the plan to {table}: name a file that ends in .csv")
    return [table, *(table.with_name(table.stem + ending) for ending in (".html", *endings))]


def save_plan(plan: AlarmPlan | LorawanPlan, target: PathLike) -> list[Path]:
    """Write the plan's table, and beside it a page and a map or a table of tags.

    A LoRaWAN plan gets a plot, a table of devices, and the settings for either network server.

    >>> import motewise, pandas as pd, tempfile
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": [0, 4], "y": [0, 3]})
    >>> plan = motewise.plan_alarms(sensors, reach=3, effort=0.05)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in motewise.save_plan(plan, f"{folder}/plan.csv")]
    ['plan.csv', 'plan.html', 'plan.png']
    """
    if isinstance(plan, LorawanPlan):
        return write_lorawan_plan(plan, plan_files(target, LORAWAN_ENDINGS))
    table, page, extra = plan_files(target, [TAGS_ENDING if plan.log else ".png"])
    write_table(plan.table, table)
    if plan.log:
        write_table(plan.log.tags, extra)
    text = render_page(
        "plan.html",
        plan=plan,
        findings=plan_findings(plan),
        maps=[_map(plan, floor, extra) for floor in plan.floors],
        wait=wait,
        gateways=gateways_table(plan.coverage),
        robustness=robustness_table(plan),
        places=plan.site and _places(plan),
        table_name=table.name,
        extra_name=extra.name,
    )
    write_text(text, page)
    return [table, page, extra]


def _map(plan: AlarmPlan, floor: FloorMap, worst_to: Path) -> dict[str, Any]:
    """A floor's picture, and where its devices' rows are on it, in percent of its sides."""
    from motewise.report.plan_plots import plot_plan_map

    figure, picture, devices = plot_plan_map(plan, floor), io.BytesIO(), plan.network.devices
    figure.set_layout_engine("none")  # the labels have laid it out
    figure.savefig(picture, format="png", pil_kwargs={"compress_level": 3})
    if floor is plan.floor:
        with atomic_path(worst_to) as scratch:
            scratch.write_bytes(picture.getvalue())
    rows = np.flatnonzero(devices.levels == floor.level)
    spots = figure.axes[0].transData.transform(devices.points[rows, :2]) / figure.bbox.size
    return {
        "picture": png_uri(picture.getvalue()),
        "name": plan.network.floors.get(floor.level),
        "spots": dict(zip(rows.tolist(), (100 * spots).round(2).tolist(), strict=True)),
    }


def _places(plan: AlarmPlan) -> pd.DataFrame:
    """Where each device of a layout is, on the map and in the building."""
    from motewise.report.labels import short_labels

    network, table = plan.network, pd.DataFrame(index=range(len(plan.ids)))
    labels = [label.replace("\\$", "$") for label in short_labels(plan.ids)]
    if labels != list(plan.ids):
        table["on the map"] = labels
    if len(network.floors) > 1:
        table["floor"] = [network.floors[level] for level in network.devices.levels]
    table[["x", "y"]] = network.devices.points[:, :2]
    if has_degrees(network.sensors):
        table[["lon", "lat"]] = network.sensors[["lon", "lat"]].to_numpy()
    return with_places(table)
