"""The radio's side of a LoRaWAN server's events: which gateway heard each frame, and how well."""

import re
from collections.abc import Callable
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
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
_HEXADECIMAL = re.compile("[0-9a-f]*|[0-9A-F]*")
"""Payloads are in base 64, unless a logger has rewritten them."""
_BANDS = {"EU863": "EU868", "US902": "US915"}
"""The Things Stack names a band by where it starts."""
_EU868_HZ, _US915_HZ = (863e6, 870e6), (902e6, 915e6)
_US915_FACTORS = {0: 10, 1: 9, 2: 8, 3: 7, 4: 8}
_OTHER_FACTORS = {rate: 12 - rate for rate in range(6)}
_NARROW_HZ, _WIDE_HZ, _US915_WIDE_RATE = 125_000, 500_000, 4


def receptions(gateway: Gateway, documents: list[Json]) -> tuple[Array, dict[str, Array]]:
    """For each reception, its uplink's position among `documents`, and the columns of all."""
    paths = gateway.paths
    frames = {key: _numbers(documents, paths.get(key, "")) for key in _OF_THE_FRAME}
    payloads = texts(documents, paths["payload"])
    bits = 4 if _HEXADECIMAL.fullmatch("".join(payloads)) else 6
    frames["payload_bytes"] = np.array([len(one.rstrip("=")) for one in payloads]) * bits // 8
    frames["region"] = np.array(texts(documents, paths["region"]), object)
    # Protocol Buffers leave out a counter of zero. A join or a status has no payload either.
    is_uplink = ~np.isnan(frames["frame_counter"]) | (frames["payload_bytes"] > 0)
    lists = [
        one if one and type(one) is list else [{}]
        for one in compress(find_each(documents, paths["receptions"]), is_uplink)
    ]
    event, heard = is_uplink.nonzero()[0].repeat([*map(len, lists)]), [*chain.from_iterable(lists)]
    columns = {key: column[event] for key, column in frames.items()}
    columns["gateway"] = np.array(texts(heard, paths["gateway"]), object)
    places = {"snr": paths["snr"]} | _OF_THE_RECEPTION
    return event, columns | {key: _numbers(heard, path) for key, path in places.items()}


def _numbers(documents: list[Any], path: str) -> Floats:
    found = find_each(documents, path)
    try:
        return np.fromiter(found, float, len(found))
    except UNREADABLE:
        return np.array([number_and_unit(one)[0] for one in found])


def texts(documents: list[Any], path: str) -> list[str]:
    """The text that each document holds at a path; empty if it has none."""
    return [str(one) if type(one) in (str, int) else "" for one in find_each(documents, path)]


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
