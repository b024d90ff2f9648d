"""The same bursts through ns-3 and through our CSMA/CA. The benchmark uses this too."""

import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise.alarm.inputs import load_network
from motewise.alarm.settings import AlarmSettings
from motewise.plant.access.base import Hardware
from motewise.plant.access.csma import bare
from motewise.plant.bursts import NO_TURNS, Bursts
from motewise.plant.settings import CsmaSettings, PlantSettings

LIBRARIES = ("lr-wpan", "spectrum", "propagation", "mobility", "network", "core")
PAYLOAD_BYTES, MAC_BYTES = 20, 11
# ns-3's receiver keeps the frame that it locked on to, and loses about half of those at -1.5 dB.
RADIO = {
    "sensitivity_dbm": -106.58,
    "capture_db": -1.5,
    "capture_us": 0,
    "fading_db": 0,
    "frame_bytes": PAYLOAD_BYTES + MAC_BYTES,
    "detection_ms": 0.01,
}
RADIUS, UNHEARD_DB = 20.0, 300.0


class Result(NamedTuple):
    arrivals: np.ndarray  # (bursts, devices), ms; infinite if lost
    seconds: float  # of processor time, for each burst

    @property
    def delivered(self):
        return float(np.isfinite(self.arrivals).mean())

    def first_ms(self, percentiles):
        return np.percentile(self.arrivals.min(axis=1), percentiles, method="inverted_cdf")


def build(folder):
    program, source = Path(folder) / "bursts", Path(__file__).with_name("bursts.cc")
    links = [f"-lns3-{name}" for name in LIBRARIES]
    subprocess.run(["g++", "-std=c++17", "-O2", source, "-o", program, *links], check=True)
    return program


class Scene:
    """Devices in a disc around the gateway. If `hidden`, those over a radius apart are deaf."""

    def __init__(self, devices, hidden, **csma):
        rng = np.random.default_rng([devices, 1])
        turns = (np.arange(devices) + 0.3 * rng.random(devices)) / devices
        spots = np.append(
            0, RADIUS * rng.uniform(0.3, 1, devices) ** 0.5 * np.exp(2j * np.pi * turns)
        )
        metres = np.abs(spots[:, None] - spots)
        self.losses = 46.7 + 30 * np.log10(np.maximum(metres, 1))
        self.losses[hidden & (metres > RADIUS)] = UNHEARD_DB
        ids = np.array(["gateway", *map(str, range(devices))])
        source, target = np.nonzero((self.losses < UNHEARD_DB) & (metres > 0))
        links = {"source": ids[source], "target": ids[target], "rssi": -self.losses[source, target]}
        places = pd.DataFrame({"id": ids, "x": spots.real, "y": spots.imag})
        network = load_network(
            AlarmSettings.parse({"radio": RADIO, "reach": 1}),
            places[1:],
            gateways=places[:1],
            links=pd.DataFrame(links),
        )
        self.devices, self.csma = devices, CsmaSettings(**csma)
        self.world = network

    def bursts(self, count):
        return Bursts.of(
            self.world, 0, np.full(count, self.devices), np.tile(range(self.devices), count)
        )

    def ours(self, count):
        access = bare(Hardware(self.world, PlantSettings(csma=self.csma)))
        bursts = self.bursts(count)
        access.play(self.bursts(1), NO_TURNS)  # loads the compiled code
        started = time.process_time()
        arrivals = access.play(bursts, NO_TURNS).arrivals
        return Result(arrivals.reshape(count, -1), (time.process_time() - started) / count)

    def theirs(self, program, count):
        csma = self.csma
        sizes = self.devices, count, PAYLOAD_BYTES, csma.min_be, csma.max_be, csma.backoffs
        numbers = [*sizes, csma.retries, *self.losses.ravel(), *1000 * self.bursts(count).noticed]
        text = " ".join(map(str, numbers))
        run = subprocess.run(program, input=text, text=True, capture_output=True, check=True)
        *arrivals, seconds = map(float, run.stdout.split())
        arrivals = np.reshape(arrivals, (count, -1)) / 1000
        return Result(np.where(arrivals < 0, np.inf, arrivals), seconds / count)
