"""The radio's side of a LoRaWAN server's events: which gateway heard each frame, and how well."""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise.files.gateways.documents import (
    UNREADABLE,
    Json,
    find_each,
    hexadecimal,
    number_and_unit,
)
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
_NARROW_HZ, _WIDE_HZ, _US915_WIDE_RATE = 125_000, 500_000, 4


def receptions(gateway: Gateway, documents: list[Json]) -> pd.DataFrame:
    """A row for each reception, under the position of its uplink among `documents`."""
    paths = gateway.paths
    frames = pd.DataFrame({key: _numbers(documents, paths.get(key, "")) for key in _OF_THE_FRAME})
    payload = _texts(documents, paths["payload"])
    bits = 4 if payload.str.fullmatch("([0-9a-f]{2})*|([0-9A-F]{2})*").all() else 6
    frames["payload_bytes"] = payload.str.rstrip("=").str.len() * bits // 8
    frames["region"] = _texts(documents, paths["region"])
    # Protocol Buffers leave out a counter of zero. A join or a status has no payload either.
    is_uplink = (frames["frame_counter"].notna() | (payload != "")).tolist()
    lists = [
        (one if one and type(one) is list else [{}]) if counts else []
        for one, counts in zip(find_each(documents, paths["receptions"]), is_uplink, strict=True)
    ]
    heard = list(chain.from_iterable(lists))
    places = _OF_THE_RECEPTION | {"snr": paths["snr"]}
    return frames.take(frames.index.repeat([*map(len, lists)])).assign(
        gateway=_texts(heard, paths["gateway"]).array,
        **{key: _numbers(heard, path) for key, path in places.items()},
    )


def _numbers(documents: list[Any], path: str) -> Floats:
    found = find_each(documents, path)
    try:
        return np.fromiter(found, float, len(found))
    except UNREADABLE:
        return np.array([number_and_unit(one)[0] for one in found])


def _texts(documents: list[Any], path: str) -> "pd.Series[str]":
    return pd.Series(
        [one if type(one) is str else "" for one in find_each(documents, path)], dtype=str
    )


def as_uplinks(heard: pd.DataFrame) -> pd.DataFrame:
    """`Record.uplinks`, from `receptions` in order of their `time`, each with its `id`."""
    rows = heard.drop_duplicates(["time", "id", "frame_counter", "gateway"], ignore_index=True)
    hertz, rate, width = rows["frequency"], rows.pop("data_rate"), rows["bandwidth"]
    region = _respelt(rows["region"], _region)
    for name, band in (("EU868", _EU868_HZ), ("US915", _US915_HZ)):
        region = region.mask((region == "") & hertz.between(*band), name)
    # ChirpStack 3 may give only the data rate, and gives the bandwidth in kHz.
    in_us = region == "US915"
    factor = rate.map(_US915_FACTORS).where(in_us, rate.map(_OTHER_FACTORS))
    usual = np.where(in_us & (rate == _US915_WIDE_RATE), _WIDE_HZ, _NARROW_HZ)
    return rows.assign(
        region=region,
        gateway=_respelt(rows["gateway"], hexadecimal),
        frame_counter=rows["frame_counter"].fillna(0),
        snr=rows["snr"].mask(rows["snr"].isna() & rows["rssi"].notna(), 0),
        spreading_factor=rows["spreading_factor"].fillna(factor),
        bandwidth=width.mask(width <= _WIDE_HZ / 1000, 1000 * width).mask(
            width.isna() & factor.notna(), usual
        ),
    )


def _respelt(column: "pd.Series[str]", spell: Callable[[str], str]) -> "pd.Series[str]":
    codes, words = pd.factorize(column)
    return pd.Series(words.map(spell).take(codes), dtype=str)


def _region(band: str) -> str:
    """`US915` from ChirpStack's `us915_1`, or from The Things Stack's `US_902_928`."""
    name = "".join(re.findall("[A-Z]{2}|[0-9]{3}", band.upper())[:2])
    return _BANDS.get(name, name)
