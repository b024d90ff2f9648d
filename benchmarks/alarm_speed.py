"""The event loop's speed, scaling and memory: `python benchmarks/alarm_speed.py`."""

import time
import tracemalloc

import numpy as np
import pandas as pd

from motewise import compare_alarms, simulate_plant, simulate_readings
from motewise.alarm.settings import AlarmSettings
from motewise.alarm.simulate.world import World


def seconds(work, repeats=3):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(repeats))


def simulate(scheme, alarms, runs=1, threads=1, **settings):
    return seconds(
        lambda: compare_alarms(
            schemes=scheme, alarms=alarms, runs=runs, threads=threads, **settings
        )
    )


def an_alarm(scheme, alarms, **settings):
    """Seconds for each further alarm, which leaves out the setting up."""
    return (
        simulate(scheme, 2 * alarms, **settings) - simulate(scheme, alarms, **settings)
    ) / alarms


def mean_woken(devices):
    alarms = World(AlarmSettings(devices=devices)).alarms(0, 10_000)
    return len(alarms.woken) / alarms.size


def numpy_aloha(alarms=20_000, channels=4, chance=0.55):
    """The same simulation as a researcher would vectorise it."""
    site, rng = World(AlarmSettings()).site, np.random.default_rng(0)
    radius = site.epicentres.half_sizes[0, 0] * np.sqrt(rng.random(alarms))
    spots = radius * np.exp(2j * np.pi * rng.random(alarms))
    distances = np.abs(spots[:, None] - site.positions @ [1, 1j])
    woken = rng.random(distances.shape) < np.exp(-distances / site.reach)
    alarm = np.nonzero(woken)[0]
    channel = np.minimum(rng.random(len(alarm)) * channels / chance, channels).astype(int)
    senders = np.bincount(alarm * (channels + 1) + channel, minlength=alarms * (channels + 1))
    return (senders.reshape(alarms, -1)[woken.any(axis=1), :channels] == 1).any(axis=1).mean()


def peak_megabytes(alarms):
    tracemalloc.start()
    compare_alarms(schemes="mab", alarms=alarms, runs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def plant_day(scheme):
    """A day of polls every minute for 100 devices, with 100 alarms, after a day of history."""
    x, y = np.random.default_rng(1).random((2, 100)) * 22
    sensors = pd.DataFrame({"id": range(100), "x": x, "y": y})
    readings = simulate_readings(sensors, rounds=2880, step="1min")
    settings = {"history_share": 0.5, "mac.alarms": 100, "reach": 3, "radio": "collision"}
    return seconds(lambda: simulate_plant(sensors, readings, schemes=scheme, **settings), 2)


def main():
    print("| measure | figure |\n|---|---|")
    rates = {scheme: 1 / an_alarm(scheme, 1_000_000) for scheme in ("aloha", "mab")}
    for scheme, rate in rates.items():
        print(f"| `{scheme}`, alarms a second on one core at N=60 | {rate / 1e6:.1f} million |")
    gain = rates["aloha"] * seconds(numpy_aloha) / 20_000
    print(f"| `aloha` against vectorised NumPy | {gain:.1f} times |")
    for scheme in ("aloha", "mab", "adaptive"):
        small, large = (an_alarm(scheme, 500_000, devices=n) / mean_woken(n) for n in (100, 10_000))
        print(f"| `{scheme}`, time a woken device at N=10,000 over N=100 | {large / small:.1f} |")
    for scheme, alarms in (("mab", 1_000_000), ("nnbb", 40_000)):
        one, two = (simulate(scheme, alarms, runs=8, threads=threads) for threads in (1, 2))
        print(f"| `{scheme}`, two threads against one | {one / two:.2f} times |")
    short, long = peak_megabytes(200_000), peak_megabytes(20_000_000)
    print(f"| Peak allocation for 200,000 and 20 million alarms | {short:.1f} and {long:.1f} MB |")
    for scheme in ("planned", "arbitrated", "nnbb"):
        print(f"| A plant's day, `{scheme}` and TDMA, with training | {plant_day(scheme):.1f} s |")


if __name__ == "__main__":
    main()
