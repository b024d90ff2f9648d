"""What a live store knows besides its readings: the limits in force, and who acknowledged."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.files.live_store import device_names, fact, reading_from, utc_times
from motewise.readings.fields import read_field
from motewise.readings.times import seconds
from motewise.sensing.limits.excursions import UNKNOWN_AFTER, overlapping
from motewise.sensing.limits.table import DELAY, SIDES, with_limits

_ALERTS = """
    SELECT id, quantity, began, coalesce(ended, 1e18) AS ended, worst, "limit", acknowledged_by
    FROM events WHERE kind = 'alert' AND coalesce(ended, 1e18) >= ? AND began <= ?
"""
_NOT_JUST_TOUCHING = "(start < end_other or ongoing_other) and (start_other < end or ongoing)"


class Stored(NamedTuple):
    """Times are in seconds, and an alert that has not ended does so in the far future."""

    limits: pd.DataFrame
    alerts: pd.DataFrame

    def laid_on(self, sensors: pd.DataFrame) -> pd.DataFrame:
        """The sensors with the service's limits and zones, and its patience with silence."""
        if (rows := self.limits[self.limits["id"].isin(sensors["id"])]).empty:
            return sensors
        silence = rows.pivot(index="id", columns="quantity", values="silence").astype(float)
        known = rows.groupby("id")[["zone"]].first().replace("", None)
        known = known.join(silence.add_prefix(f"{UNKNOWN_AFTER}_"))
        sensors = sensors.join(known.drop(columns=sensors.columns, errors="ignore"), "id")
        return with_limits(sensors, rows[["id", "quantity", *SIDES, DELAY]])

    def acknowledged(self, excursions: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
        """The excursions with `acknowledged_by`, then the alerts that other limits raised."""
        last = end.timestamp()
        alerts = self.alerts.assign(
            start=utc_times(self.alerts["began"]).tz_convert(end.tz),
            end=utc_times(self.alerts["ended"].clip(upper=last)).tz_convert(end.tz),
            ongoing=self.alerts["ended"] > last,
            unit="",
        )
        pairs = overlapping(excursions, alerts).query(_NOT_JUST_TOUCHING)
        names = pairs.dropna(subset="acknowledged_by").groupby("index")["acknowledged_by"].unique()
        table = excursions.assign(acknowledged_by=names.map(", ".join))
        others = alerts.drop(pairs["index_other"])[table.columns]
        return pd.concat([table, others], ignore_index=True) if len(others) else table


def read_stored(source: Any, span: pd.DatetimeIndex, ids: Collection[str]) -> Stored | None:
    """The alerts within a `span` and the limits, if `source` is a live store.

    Devices go by their names, except those whose EUIs are among the study's `ids`.
    """
    with suppress(InputError, TypeError, OSError), reading_from(source) as db:
        columns = ["id", "quantity", "zone", "silence", *SIDES, DELAY]
        limits = pd.DataFrame(fact(db, "limits") or [], columns=columns)
        alerts = pd.read_sql(_ALERTS, db, params=seconds(span).tolist())
        names = device_names(db)
        return Stored(*(_as_in_record(table, names, ids) for table in (limits, alerts)))
    return None


def _as_in_record(rows: pd.DataFrame, names: dict[str, str], ids: Collection[str]) -> pd.DataFrame:
    """A store keeps a further probe as a quantity, but a record has it as a sensor."""
    for at, stored, field in rows[["id", "quantity"]].itertuples():
        name, (quantity, probe, _) = names.get(stored, stored), read_field(field)
        if f"{name} {probe}" in ids:
            rows.loc[at, ["id", "quantity"]] = f"{name} {probe}", quantity
        elif stored not in ids:
            rows.loc[at, "id"] = name
    return rows
