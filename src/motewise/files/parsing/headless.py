"""Layouts that have no header."""

import numpy as np

from motewise._runtime.advice import column_option
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import matches
from motewise.files.parsing.values import holds_numbers

_COORDINATE = r"^[+\-]?[\d.,]*(e[+\-]\d+)?$"


def roles_by_position(table: Table, found: dict[str, str], numeric: list[str]) -> dict[str, str]:
    """The roles of columns with no header: an id, then the `numeric` roles in order."""
    free = [name for name in table.names if name not in found.values()]
    if "id" not in found and len(table.names) > 2 and free:
        words = {name: ~matches(table.text(name), _COORDINATE) for name in free}
        wordy = [name for name in free if words[name].mean() > 0.5]
        if words[free[0]].any() or _numbers_sensors(table, free[0]):
            found["id"] = free[0]
        elif wordy:
            found["id"] = wordy[0]
        elif not found:
            raise InputError(
                f"{table.name} has no header, and its first column may be ids or coordinates; "
                f"add a header, or number the columns, as in {column_option(x='1', y='2')}"
            )
    if not found.keys() & {"x", "lon"}:
        free = [name for name in free if name != found.get("id") and holds_numbers(table, name)]
        found = dict(zip(numeric, free, strict=False)) | found
    order = ", ".join(sorted(found, key=lambda role: int(found[role])))
    log.info(f"{table.name} has no header, so its columns are read as {order}.")
    return found


def _numbers_sensors(table: Table, name: str) -> bool:
    """Whether a column's whole numbers count sensors, and do not place them."""
    cells = table.text(name)
    if not matches(cells, r"^\d+$").all():
        return False
    numbers = np.asarray(cells.cast("float64"))
    dense = np.ptp(numbers) < 2 * len(numbers) and len(np.unique(numbers)) > 0.8 * len(numbers)
    unlike_others = len(np.unique(numbers)) == len(numbers) > 3 and all(
        matches(table.text(other), "[.,]").any() for other in table.names[1:3]
    )
    return bool(
        dense
        or unlike_others
        or (np.diff(numbers) > 0).all()
        or matches(cells, r"^0\d|\d{8}").any()
    )
