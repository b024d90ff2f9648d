"""The files of an access plan: its table, page and map."""

import base64
from pathlib import Path

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.alarm.plan.result import AlarmPlan
from motewise.files.writing import PathLike, atomic_path, write_table, write_text
from motewise.report.formatting import percent
from motewise.report.pages import render_page
from motewise.report.plan_picture import draw_plan_map
from motewise.report.plan_text import plan_findings, robustness_table

_MOST_ROWS = 500


def plan_files(target: PathLike, from_log: bool) -> tuple[Path, Path, Path]:
    """The plan's table, its page, and its map or table of tags."""
    table = Path(target)
    if table.is_dir() or table.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"cannot write the plan to {table}: name a file that ends in .csv")
    extra = f"{table.stem}-tags.csv" if from_log else f"{table.stem}.png"
    return table, table.with_suffix(".html"), table.with_name(extra)


def save_plan(plan: AlarmPlan, target: PathLike) -> list[Path]:
    """Write the plan's table, and beside it a page and a map or a table of tags."""
    table, page, extra = plan_files(target, from_log=plan.log is not None)
    write_table(plan.table, table)
    picture = tags = None
    if plan.log:
        write_table(plan.log.tags, extra)
        tags = _tags_table(plan.log.tags)
    else:
        with atomic_path(extra) as scratch:
            draw_plan_map(plan).save(scratch, compress_level=3)
        picture = base64.b64encode(extra.read_bytes()).decode()
    settings = plan.settings.model_dump(exclude_defaults=True) | {"seed": plan.settings.seed}
    if plan.floor:
        settings["reach"] = plan.floor.site.reach
    text = render_page(
        "plan.html",
        findings=plan_findings(plan),
        picture=picture,
        robustness=robustness_table(plan),
        tags=tags,
        devices=_devices_table(plan),
        device_count=len(plan.ids),
        table_name=table.name,
        extra_name=extra.name,
        settings=settings,
    )
    write_text(text, page)
    return [table, page, extra]


def _tags_table(tags: pd.DataFrame) -> pd.DataFrame:
    worst = tags.sort_values(["delivered", "incidents"], ascending=[True, False]).head(_MOST_ROWS)
    for name in worst.filter(like="delivered"):
        worst[name] = worst[name].map(percent, na_action="ignore")
    return worst.rename(columns=lambda name: name.replace("_", " "))


def _devices_table(plan: AlarmPlan) -> pd.DataFrame:
    def channels(mask: int) -> str:
        return ", ".join(str(bit + 1) for bit in range(plan.channels) if mask >> bit & 1) or "-"

    slots = [f"slot {slot + 1}" for slot in range(plan.slots)]
    table = pd.DataFrame(plan.patterns[:_MOST_ROWS], columns=slots).map(channels)
    table.insert(0, "id", list(plan.ids[:_MOST_ROWS]))
    return table
