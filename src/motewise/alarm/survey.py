"""What a LoRaWAN network server's log says of the links, the airtime and the gateways."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Ints
from motewise._runtime.errors import InputError
from motewise.alarm.lorawan.air import HOUR_MS
from motewise.files.network import RSSI_DBM
from motewise.files.options import ReadOptions
from motewise.files.readings import read_record
from motewise.files.source import Readings, Source
from motewise.network.radios.lorawan import FASTEST, LEAST_SNR_DB, REGIONS, airtime_ms
from motewise.readings.record import Record
from motewise.readings.uplinks import frame_counts, frames

FAIR_USE_S = 30.0
"""The uplink airtime that The Things Network allows a device in a day."""
_NOISE_DBM = -117.0  # at which SF7's least SNR is the usual sensitivity
_SATURATED_SNR_DB = 5.0  # above this, a gateway's SNR no longer follows the signal
_SUB_BANDS_MEET_HZ = 868e6
_MOSTLY, _LEAST_BURSTS, _LEAST_BURST, _BURST_GAP_MS = 0.5, 3, 4, 1000
_LOG_NAME = re.compile(r".*\.((nd)?jsonl?|db|sqlite3?)(\.\w+)?", re.IGNORECASE)


@dataclass(frozen=True)
class LinkSurvey:
    """The radio side of a LoRaWAN fleet, from `survey_links`.

    >>> list(LinkSurvey.__annotations__)
    ['devices', 'gateways', 'links', 'radio', 'region', 'identities']
    """

    devices: pd.DataFrame
    """A row a device, the weakest link first.

    `delivery` is the share of its counted frames that the log holds. If it is `thinned`, the log
    itself has missed events, and the radio does better. `margin_db` is that of its best link at
    its usual `spreading_factor`. `airtime_s_a_day` and `duty_cycle`, which is that of its busiest
    hour and sub-band, include the frames that were lost. The first needs a day of frames.
    `over_limit` names a limit that it exceeds.
    """
    gateways: pd.DataFrame
    """A row a gateway, the one most needed first: the `devices` and `frames` that it heard, the
    `only_frames` that no other did, and its `dependents`, for which those are most frames."""
    links: pd.DataFrame
    """As from `read_links`. The `pdr` is the share of the device's logged frames heard there."""
    radio: dict[str, Any]
    """The radio's settings that the log implies."""
    region: str
    """As the log names it. Only the limits of EU868 and US915 are known."""
    identities: "pd.Series[str]"
    """Each device's EUI by its id, where the log tells it."""

    def tables(self, gateways: Source | None) -> tuple[Source, Source]:
        """The gateways, unless they are given, and the links, as a network is made from them."""
        heard = pd.DataFrame({"id": self.gateways["gateway"]})
        return heard if gateways is None else gateways, self.links

    def rates(self, ids: Sequence[str]) -> Ints:
        """The spreading factor that each of these devices uses, or 0 if the log does not tell."""
        usual = self.devices.set_index("id")["spreading_factor"]
        return usual.reindex([*ids]).fillna(0).to_numpy(np.int64)


def survey_if_log(links: Any, read: ReadOptions | None) -> LinkSurvey | None:
    """The survey of `links` that are a record, a folder, JSON or a live store, and no table."""
    is_log = isinstance(links, str | Path) and (
        _LOG_NAME.fullmatch(str(links)) or Path(links).is_dir()
    )
    return survey_links(links, read=read) if is_log or isinstance(links, Record) else None


def survey_links(readings: Readings, *, read: ReadOptions | None = None) -> LinkSurvey:
    """Each device's delivery, margin and airtime, and what each gateway is needed for.

    A link is the median power of the signal alone, at the power with which the device sent. It is
    counted from the gateway's own noise, so a noisy gateway has weaker links.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"time": pd.date_range("2025", periods=4, freq="h"), "id": "door"})
    >>> log = log.assign(frame_counter=[1, 2, 4, 5], spreading_factor=7, payload_bytes=10)
    >>> log = log.assign(region="EU868", gateway="roof", rssi=-114, snr=0)
    >>> log = log.assign(bandwidth=125e3, frequency=868.1e6)
    >>> record = Record(pd.DataFrame(index=["door"]), {}, uplinks=log)
    >>> survey = survey_links(record)
    >>> survey.devices[["id", "delivery", "margin_db"]].round(1).values.tolist()
    [['door', 0.8, 7.5]]
    """
    record = read_record(readings, None, read)
    if record.uplinks is None or record.uplinks["rssi"].isna().all():
        raise InputError(
            f"{record.source} has no uplinks with the gateways that heard them; give the events "
            "of ChirpStack or The Things Stack as JSON"
        )
    links, sent = _links(record.uplinks), frames(record.uplinks)
    gateways = links.groupby("target").agg(
        devices=("source", "size"),
        frames=("frames", "sum"),
        only_frames=("only_frames", "sum"),
        dependent_devices=("dependent", "count"),
        dependents=("dependent", lambda ids: ids.dropna().tolist()),
    )
    gateways = gateways.sort_values(["dependent_devices", "only_frames"], ascending=False)

    region = record.uplinks["region"].mode()[0] or "EU868"
    payloads, kilohertz = sent["payload_bytes"].fillna(0), sent["bandwidth"].fillna(125e3) / 1000
    sent["airtime"] = airtime_ms(sent["spreading_factor"], payloads, kilohertz)
    sent["ms"] = (sent["time"] - sent["time"].min()).dt.total_seconds() * 1000
    devices = _airtimes(sent, region).join(frame_counts(record.uplinks)[["restarts", "thinned"]])
    # A gateway that hears a device only now and then hears just its luckiest frames.
    by_id = links.groupby("source")
    usual = links[links["pdr"] >= _MOSTLY * by_id["pdr"].transform("max")]
    factors = devices["spreading_factor"].astype(float)
    least = _NOISE_DBM + factors.map(dict(enumerate(LEAST_SNR_DB, FASTEST)))
    devices.insert(3, "margin_db", usual.groupby("source")["rssi"].max() - least)
    devices.insert(4, "gateways", by_id.size())

    radio = {
        "model": "lorawan",
        "region": region if region in REGIONS else "EU868",
        "payload_bytes": max(1, int(payloads.median())),
        "uplinks_per_hour": min(float(devices["uplinks_per_hour"].fillna(0).mean()), 3600),
    }
    if spread := _burst_spread(sent):
        radio["detection_ms"] = spread
    return LinkSurvey(
        devices.sort_values("margin_db").reset_index(),
        gateways.reset_index(names="gateway"),
        links[["source", "target", "rssi", "pdr"]],
        radio,
        region,
        record.devices.reindex(columns=["identity"])["identity"].dropna(),
    )


def _links(uplinks: pd.DataFrame) -> pd.DataFrame:
    """The table of links, with each one's `frames`, `only_frames` and any `dependent` device."""
    heard = uplinks.dropna(subset="rssi").drop_duplicates(["id", "time", "gateway"])
    rssi, snr, frame = heard["rssi"], heard["snr"], ["id", "time"]
    # A gateway's RSSI is of signal and noise together, and its SNR tells them apart.
    noise = rssi - 10 * np.log10(1 + 10 ** (snr / 10))
    floor = noise.where(snr < _SATURATED_SNR_DB).groupby(heard["gateway"]).transform("median")
    heard["rssi"] = (noise + snr).fillna(rssi) + (_NOISE_DBM - floor).fillna(0)
    heard["rssi"] = heard["rssi"].clip(*RSSI_DBM)
    heard["only"] = ~heard.duplicated(frame, keep=False)
    links = heard.groupby(["id", "gateway"]).agg(
        rssi=("rssi", "median"), frames=("only", "size"), only_frames=("only", "sum")
    )
    links = links.reset_index(names=["source", "target"])
    logged = links["source"].map(heard.groupby("id")["time"].nunique())
    dependent = links["source"].where(links["only_frames"] > _MOSTLY * logged)
    return links.assign(pdr=links["frames"] / logged, dependent=dependent)


def _airtimes(sent: pd.DataFrame, region: str) -> pd.DataFrame:
    """By id, from the rows of `frames`. A lost frame is taken to be like the next one heard."""
    by_id, hour = sent.groupby("id"), ["id", sent["ms"] // HOUR_MS]
    table = by_id.agg(frames=("sent", "size"), delivery=("sent", "mean"))
    usual = by_id[["spreading_factor", "payload_bytes"]].quantile(0.5, interpolation="higher")
    hours = by_id["ms"].agg(np.ptp) / HOUR_MS
    hourly = ((by_id["sent"].sum() - by_id["sent"].first()) / hours).where(hours > 0)
    # The frames lost in a long silence were not all sent in the hour in which it ended.
    recent = (sent["sent"] / by_id["ms"].diff().clip(HOUR_MS) * HOUR_MS).fillna(1).clip(1)
    # Each sub-band has a duty cycle of its own, and EU868's two meet at this frequency.
    band = (sent["frequency"] < _SUB_BANDS_MEET_HZ) & (region == "EU868")
    busy = sent.assign(busy=sent["airtime"] * recent).groupby([*hour, band])["busy"].sum()
    table = table.join(usual.astype("Int64")).assign(
        delivery=1 / table["delivery"].where(by_id["frame_counter"].count() > 0),
        uplinks_per_hour=hourly,
        airtime_s_a_day=24 * hourly.where(hours >= 24) * by_id["airtime"].mean() / 1000,
        duty_cycle=busy.groupby("id").max() / HOUR_MS,
    )
    exceeded = {}
    if rules := REGIONS.get(region):
        exceeded["duty cycle"] = table["duty_cycle"] > rules.duty_cycle
        exceeded["dwell time"] = by_id["airtime"].max() > rules.dwell_ms
    exceeded["fair use"] = table["airtime_s_a_day"] > FAIR_USE_S
    return table.assign(over_limit=np.select([*exceeded.values()], [*exceeded], ""))


def _burst_spread(sent: pd.DataFrame) -> float | None:
    """The spread of those runs of close uplinks that are too long to be chance."""
    starts = (sent["ms"] - sent["airtime"].fillna(0)).sort_values()
    runs = (starts.diff() > _BURST_GAP_MS).cumsum()
    devices = sent["id"].groupby(runs).transform("nunique")
    chance = 1 - np.exp(-_BURST_GAP_MS * len(starts) / (np.ptp(starts) + 1))
    unlikely = (devices >= _LEAST_BURST) & (len(starts) * chance ** (devices - 1) < 0.1)
    return detection_spread(starts[unlikely].to_numpy(), runs[unlikely].to_numpy(), sent["time"])


def detection_spread(times_ms: Array, bursts: Array, clock: "pd.Series[Any]") -> float | None:
    """The milliseconds within which devices notice an event, from their times in several bursts.

    Of n uniform times, the first and the last lie (n - 1) / (n + 1) of the spread apart on average.
    It is None with too few bursts, or if the log's `clock` shows only whole seconds and the spread
    is under one.
    """
    found = pd.Series(times_ms).groupby(bursts).agg(["min", "max", "size"]).query("size > 1")
    if len(found) < _LEAST_BURSTS:
        return None
    spread = (found["max"] - found["min"]).sum() / (1 - 2 / (found["size"] + 1)).sum()
    is_coarse = spread < 2000 and not clock.dt.microsecond.any()
    return None if is_coarse else float(np.clip(round(spread), 1, 600_000))
