"""The LoRaWAN burst player beside ns-3's outcomes, and beside vectorised NumPy for speed.

    python benchmarks/lorawan_receiver.py DATA

DATA holds `lorawan_ns3` and `lorawan_sites`. Times are CPU time on one thread, the best of three.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from motewise.alarm.lorawan.air import Air, Frames
from motewise.alarm.simulate.traffic import Alarms, Traffic
from motewise.alarm.sites import load_radios, load_site
from motewise.files.sensors import read_sensors
from motewise.network.settings import RadioSettings
from motewise.network.tables import network_from_tables
from motewise.streams import new_streams

SCENES = [("near", 20, 10, 1), ("near", 45, 10, 2), ("near", 45, 300, 2), ("far", 120, 10, 4)]
BURSTS, BURSTS_AT_ONCE = 10_000, 200


def draw_alarms(site, count, seed=0, purpose="scored"):
    """`count` detected alarms, or fewer if they wake over 262,144 devices in all."""
    return Traffic(site, new_streams(1, seed, "waking", purpose)).alarms(0, count)


def replay_ns3(folder):
    """Each frame is a device of its own, which sends when and where ns-3's did."""
    log = pd.read_csv(folder / "frames.csv.gz")
    bursts = log.groupby(["scene", "channels", "k", "run"], sort=False).ngroup().to_numpy()
    ids = pd.DataFrame({"id": log.index.astype(str)})
    links = pd.DataFrame({"source": ids["id"], "target": "gateway", "rssi": log["rx_dbm"]})
    radio = RadioSettings(model="lorawan", sensitivity_dbm=-130, fading_db=0, detection_ms=0)
    air = Air(network_from_tables(ids, radio, "lorawan", links=links))
    frames = Frames(log.index, log["sf"], log["freq_mhz"].factorize()[0], log["arrival_ns"] / 1e6)
    order = bursts.argsort(kind="stable")
    outcome = air.play(frames, Alarms(0, np.r_[0, np.bincount(bursts).cumsum()], order))
    same = np.isfinite(outcome.own_ms) == (log["outcome"] == "received").to_numpy()[order]
    airtimes = np.isclose(outcome.total_airtime_ms, log["airtime_ns"].to_numpy()[order] / 1e6)
    print(f"ns-3: {same.sum():,} outcomes and {airtimes.sum():,} airtimes of {len(log):,} agree")


def draw(air, devices, windows, copies, rng):
    """Each frame's rate, arrival, start, end, channel and power (bursts, frames), at one gateway.

    A device of -1 is padding, which has no power.
    """
    noticed = air.network.radio.detection_ms * rng.random(devices.shape)
    rate = air.spreading_factors[devices] - 7
    airtime = air.phy.airtimes_ms[rate]
    delay = windows[devices] * rng.random(devices.shape)
    delay = np.hstack([delay + copy * (airtime + air.phy.pause_ms) for copy in range(copies)])
    devices, noticed, rate, airtime = (
        np.tile(one, copies) for one in (devices, noticed, rate, airtime)
    )
    dbm = air.rssi[devices, 0] + air.phy.fading_db * rng.standard_normal(devices.shape)
    channel, start = rng.integers(air.channels, size=devices.shape), noticed + delay
    power = np.exp(dbm * (np.log(10) / 10)) * (devices >= 0)
    return rate, delay + airtime, start, start + airtime, channel, power


def lock(air, start, end, audible):
    """Who gets a demodulator. Rows are bursts, and columns their frames in order of start."""
    free_at, rows = np.zeros((len(start), air.network.radio.demodulators)), np.arange(len(start))
    locked = np.zeros_like(audible)
    for rank in range(start.shape[1]):
        first = free_at.argmin(axis=1)
        since = free_at[rows, first]
        locked[:, rank] = audible[:, rank] & (since <= start[:, rank])
        free_at[rows, first] = np.where(locked[:, rank], end[:, rank], since)
    return locked


def by_size(alarms):
    """Tables (bursts, devices) of bursts of one size. Nothing is wasted on padding."""
    sizes = np.diff(alarms.starts)
    for size in np.unique(sizes):
        yield alarms.woken[alarms.starts[:-1][sizes == size, None] + np.arange(size)]


def padded(alarms):
    """Tables of bursts as they come, each padded to its largest: the usual way to vectorise."""
    for first in range(0, alarms.size, BURSTS_AT_ONCE):
        starts = alarms.starts[first : first + BURSTS_AT_ONCE + 1]
        places = starts[:-1, None] + np.arange(np.diff(starts).max())
        yield np.where(places < starts[1:, None], alarms.woken.take(places, mode="clip"), -1)


def numpy_missed(air, alarms, windows, copies, tables):
    rng, in_time = np.random.default_rng(0), 0
    least_sir, least_mw = 10 ** (air.phy.least_sir_db / 10), 10 ** (air.phy.sensitivities_dbm / 10)
    for devices in tables(alarms):
        parts = draw(air, devices, windows, copies, rng)
        order = parts[2].argsort(axis=1) + parts[2].shape[1] * np.arange(len(devices))[:, None]
        rate, arrival, start, end, channel, power = (part.take(order) for part in parts)
        energies = all_pairs(rate, start, end, channel, power)
        survives = ((power * (end - start))[..., None] >= energies * least_sir[rate]).all(axis=2)
        heard = survives & lock(air, start, end, power >= least_mw[rate])
        heard.put(order, heard & (arrival <= air.deadline_ms))
        in_time += heard.reshape(len(devices), copies, -1).any(axis=1).sum()
    return 1 - in_time / len(alarms.woken)


def all_pairs(rate, start, end, channel, power):
    """The energy from each rate, by broadcasting every frame against every other."""
    overlap = np.minimum(end[:, None], end[..., None]) - np.maximum(
        start[:, None], start[..., None]
    )
    meets = (channel[:, None] == channel[..., None]) & ~np.eye(rate.shape[1], dtype=bool)
    return (overlap.clip(0) * meets) @ (power[..., None] * (rate[..., None] == np.arange(6)))


def best_time(job, *arguments):
    times = []
    for _ in range(3):
        began = time.process_time()
        result = job(*arguments)
        times.append(time.process_time() - began)
    return result, min(times)


def race(folder):
    rows = []
    for name, reach, spread, deadline in SCENES:
        sensors = read_sensors(folder / name / "sensors.csv")
        radio = RadioSettings(model="lorawan", detection_ms=spread)
        tables = folder / name / "gateways.csv", folder / name / "links.csv"
        air = Air(load_radios(sensors, radio, "lorawan", *tables, None, None), 8, 1000 * deadline)
        alarms = draw_alarms(load_site(sensors, reach, None, None), BURSTS)
        free = (air.deadline_ms - air.phy.airtimes_ms[air.spreading_factors - 7]).clip(0)
        schemes = {
            "as shipped": (0 * free, 1),
            "3 copies": (0 * free, 3),
            "random delay": (free, 1),
        }
        for scheme, (windows, copies) in schemes.items():
            device = np.arange(len(sensors)).repeat(copies)
            outcome, ours = best_time(air.play, Frames(device, jitter_ms=windows[device]), alarms)
            row = {"scene": f"{name}, {reach} m, {spread} ms", "scheme": scheme}
            row |= {"missed": outcome.missed, "ns a frame": 1e9 * ours / copies / len(alarms.woken)}
            for tables in (padded, by_size):
                missed, theirs = best_time(numpy_missed, air, alarms, windows, copies, tables)
                row |= {"NumPy missed": missed, f"times NumPy {tables.__name__}": theirs / ours}
            rows.append(row)
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(index=False))
    print("Geometric means:", np.exp(np.log(table.filter(like="times")).mean()).round(1).to_dict())


if __name__ == "__main__":
    replay_ns3(Path(sys.argv[1]) / "lorawan_ns3")
    race(Path(sys.argv[1]) / "lorawan_sites")
