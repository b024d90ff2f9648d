"""The radio's side of a LoRaWAN server's events: which gateway heard each frame, and how well."""

import re
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from motewise.files.gateways.documents import Json, find_each, hexadecimal
from motewise.files.gateways.gateway import Gateway

_OF_THE_FRAME = ("frame_counter", "spreading_factor", "bandwidth", "frequency", "data_rate")
_OF_THE_RECEPTION = {
    "rssi": "rssi|channel_rssi",
    "gateway_lat": "location.latitude",
    "gateway_lon": "location.longitude",
}
_BANDS = {"EU863": "EU868", "US902": "US915"}
"""The Things Stack names a band by where it starts."""
_EU868_HZ, _US915_HZ = (863e6, 870e6), (902e6, 915e6)
_US915_FACTORS = {0: 10, 1: 9, 2: 8, 3: 7, 4: 8}
_OTHER_FACTORS = {rate: 12 - rate for rate in range(6)}
_NARROW_HZ = 125_000


def receptions(gateway: Gateway, documents: list[Json]) -> pd.DataFrame:
    """A row for each reception, under the position of its uplink among `documents`."""

    def numbers(among: list[Any], path: str) -> Any:
        return pd.to_numeric(pd.Series(find_each(among, path)), errors="coerce").astype(float)

    def text(among: list[Any], path: str) -> "pd.Series[str]":
        return pd.Series(find_each(among, path), dtype=str).fillna("")

    paths = gateway.paths
    frames = pd.DataFrame({key: numbers(documents, paths.get(key, "")) for key in _OF_THE_FRAME})
    payload = text(documents, paths["payload"])
    is_hex = payload.str.fullmatch("([0-9a-f]{2})*|([0-9A-F]{2})*").all()
    frames["payload_bytes"] = payload.str.rstrip("=").str.len() * (4 if is_hex else 6) // 8
    frames["region"] = text(documents, paths["region"])
    # An uplink that lists no gateway still counts, and a join or a status has no list at all.
    lists = [
        one if one and type(one) is list else [{}] * (counter == counter)
        for one, counter in zip(
            find_each(documents, paths["receptions"]), frames["frame_counter"], strict=True
        )
    ]
    # Protocol Buffers leave out a zero, so only a frame with neither is no uplink.
    lists = [
        one * (c == c or bool(p))
        for one, c, p in zip(lists, frames["frame_counter"], payload.tolist(), strict=True)
    ]
    heard, rows = (
        list(chain.from_iterable(lists)),
        frames.loc[frames.index.repeat([*map(len, lists)])],
    )
    columns = {
        key: numbers(heard, path).array
        for key, path in ({"snr": paths["snr"]} | _OF_THE_RECEPTION).items()
    }
    return rows.assign(gateway=text(heard, paths["gateway"]).array, **columns)


def as_uplinks(heard: pd.DataFrame) -> pd.DataFrame:
    """`Record.uplinks`, from `receptions` with their `time` and `id`."""
    rows = heard.dropna(subset="time").drop_duplicates(["time", "id", "frame_counter", "gateway"])
    rows = rows.sort_values("time", kind="stable", ignore_index=True)
    hertz, rate = rows["frequency"], rows.pop("data_rate")
    bands = {
        one: "".join(re.findall("[A-Z]{2}|[0-9]{3}", one.upper())[:2])
        for one in rows["region"].unique()
    }
    region = rows["region"].map({one: _BANDS.get(band, band) for one, band in bands.items()})
    by_frequency = np.select(
        [hertz.between(*_EU868_HZ), hertz.between(*_US915_HZ)], ["EU868", "US915"], ""
    )
    region = region.mask(region == "", by_frequency)
    factor = rate.map(_US915_FACTORS).where(region == "US915", rate.map(_OTHER_FACTORS))
    width = rows["bandwidth"].mask(rows["bandwidth"] < _NARROW_HZ, 1000 * rows["bandwidth"])
    gateways = rows["gateway"].map({one: hexadecimal(one) for one in rows["gateway"].unique()})
    return rows.assign(
        region=region,
        gateway=gateways,
        frame_counter=rows["frame_counter"].fillna(0),
        snr=rows["snr"].mask(rows["snr"].isna() & rows["rssi"].notna(), 0),
        spreading_factor=rows["spreading_factor"].fillna(factor),
        bandwidth=width.mask(
            width.isna() & factor.notna(),
            np.where((region == "US915") & (rate == 4), 4, 1) * _NARROW_HZ,
        ),
    )
