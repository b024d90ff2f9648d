"""A reporting table as the requests that make Zigbee2MQTT set it on stock devices."""

import math
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table
from motewise.files.gateways.zigbee2mqtt import ATTRIBUTES, LONGEST_INTERVAL
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import read_numbers
from motewise.files.source import Source
from motewise.readings.quantities import UNNAMED
from motewise.readings.units import convert, measure_of
from motewise.sensing.reporting.catalogue import known_as

_LARGEST_CHANGE = 32_767
_RULES = ("deadband", "heartbeat", "least_interval")
_NUMBERS = (*_RULES, "alert_low", "alert_high", "resolution", "loss", "messages_per_day")
_TEXTS = ("quantity", "unit", "reports", "device", "model", "radio")


def read_reporting(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """The table that `sense schedule` writes, or one like it.

    Gives `id`, `quantity`, `unit`, `deadband`, and `heartbeat` and `least_interval` in seconds.
    It also keeps the limits, `resolution`, `loss`, `messages_per_day`, `device`, `model` and
    `radio`. What the table leaves out is NaN, or empty text.

    >>> table = pd.DataFrame({"id": ["hall"], "deadband": [0.2], "heartbeat": [3600]})
    >>> read_reporting(table)["quantity"].tolist()
    ['value']
    """
    table = open_table(source, "reporting table", ("id",), read)
    names = {name.strip().casefold(): name for name in table.names}
    if "id" not in names or not {"deadband", "heartbeat"} & set(names):
        raise InputError(f"{table.name} needs the column id, and deadband or heartbeat")
    frame = pd.DataFrame({"id": table.text(names["id"]).to_pylist()})
    for name in _TEXTS:
        cells = table.text(names[name]).to_pylist() if name in names else [""] * len(frame)
        frame[name] = [cell or UNNAMED * (name == "quantity") for cell in cells]
    for name in _NUMBERS:
        frame[name] = read_numbers(table, [names[name]])[:, 0] if name in names else math.nan
        if name in _RULES and (wrong := frame[name] <= 0).any():
            raise table.error(int(wrong.argmax()), f"{name} must be above 0")
    if (wrong := (frame["loss"] < 0) | (frame["loss"] >= 1)).any():
        raise table.error(int(wrong.argmax()), "loss must be a share from 0 up to 1")
    return frame


def zigbee_requests(reporting: Source, endpoint: int = 1) -> list[dict[str, Any]]:
    """One request to Zigbee2MQTT for each row of a reporting table that Zigbee can take.

    Rows for polled sensors, for predictors and for LoRaWAN give none. Nor do those for quantities
    not in `ATTRIBUTES`, which a warning names.

    >>> table = {"id": ["hall"], "quantity": "temperature", "deadband": 0.2, "heartbeat": 3600}
    >>> zigbee_requests(pd.DataFrame(table))[0]["reportable_change"]
    20
    """
    requests, dropped = [], set()
    for row in read_reporting(reporting).to_dict("records"):
        known = ATTRIBUTES.get(known_as(row["quantity"]))
        band, beat = row["deadband"], row["heartbeat"]
        is_other = row["reports"] == "predictor" or row["radio"] == "lorawan"
        if is_other or (pd.isna(band) and pd.isna(beat)):
            continue
        if known is None:
            dropped.add(row["quantity"])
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
    if dropped - {UNNAMED}:
        log.warning(
            f"No request to Zigbee2MQTT sets {listed(sorted(dropped), 20)}, so those rules must be "
            f"set by hand. Requests exist for {listed(ATTRIBUTES, 20)}."
        )
    return requests


def advised_requests(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The requests for a new table. One that needs offsets has none, since Zigbee lacks them."""
    return [] if table["offset"].notna().any() else zigbee_requests(table)
