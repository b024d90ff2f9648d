"""A reporting table as the requests that make Zigbee2MQTT set it on stock devices."""

import math
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.formats.opening import open_table
from motewise.files.gateways.zigbee2mqtt import ATTRIBUTES, LONGEST_INTERVAL
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import read_numbers
from motewise.files.source import Source
from motewise.readings.quantities import UNNAMED
from motewise.readings.units import convert, measure_of

_LARGEST_CHANGE = 32_767
_NUMBERS = ("deadband", "heartbeat", "least_interval")


def read_reporting(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """The table that `sense schedule` writes, or one like it.

    Gives `id`, `quantity`, `unit`, `deadband`, and `heartbeat` and `least_interval` in seconds.
    What the table leaves out is NaN.

    >>> table = pd.DataFrame({"id": ["hall"], "deadband": [0.2], "heartbeat": [3600]})
    >>> read_reporting(table)["quantity"].tolist()
    ['value']
    """
    table = open_table(source, "reporting table", ("id",), read)
    names = {name.strip().casefold(): name for name in table.names}
    if "id" not in names or not {"deadband", "heartbeat"} & set(names):
        raise InputError(f"{table.name} needs the column id, and deadband or heartbeat")
    frame = pd.DataFrame({"id": table.text(names["id"]).to_pylist()})
    for name, usual in (("quantity", UNNAMED), ("unit", ""), ("reports", "")):
        cells = table.text(names[name]).to_pylist() if name in names else [""] * len(frame)
        frame[name] = [cell or usual for cell in cells]
    for name in _NUMBERS:
        frame[name] = read_numbers(table, [names[name]])[:, 0] if name in names else math.nan
        if (wrong := frame[name] <= 0).any():
            raise table.error(int(wrong.argmax()), f"{name} must be above 0")
    return frame


def zigbee_requests(reporting: Source, endpoint: int = 1) -> list[dict[str, Any]]:
    """One request to Zigbee2MQTT for each row of a reporting table that Zigbee can take.

    Rows for polled sensors, for predictors and for quantities not in `ATTRIBUTES` give none.

    >>> table = {"id": ["hall"], "quantity": "temperature", "deadband": 0.2, "heartbeat": 3600}
    >>> zigbee_requests(pd.DataFrame(table))[0]["reportable_change"]
    20
    """
    requests = []
    for row in read_reporting(reporting).to_dict("records"):
        known = ATTRIBUTES.get(row["quantity"].casefold())
        band, beat = row["deadband"], row["heartbeat"]
        if known is None or row["reports"] == "predictor" or (pd.isna(band) and pd.isna(beat)):
            continue
        longest = min(max(round(beat), 1), LONGEST_INTERVAL) if pd.notna(beat) else LONGEST_INTERVAL
        least = int(row["least_interval"]) if pd.notna(row["least_interval"]) else 0
        if measure_of(row["unit"]) == measure_of(known.unit):
            band = convert(band, row["unit"], known.unit, difference=True)
        change = band * known.scale
        if pd.isna(band):
            least, change = longest, 0
        elif known.whole:
            change = min(max(math.ceil(round(change, 6)), 1), _LARGEST_CHANGE)
        requests.append(
            {
                "id": row["id"],
                "endpoint": endpoint,
                "cluster": known.cluster,
                "attribute": known.attribute,
                "minimum_report_interval": min(least, longest),
                "maximum_report_interval": longest,
                "reportable_change": change if known.whole else float(f"{change:.6g}"),
            }
        )
    return requests
