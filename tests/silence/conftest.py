import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter


@pytest.fixture(scope="session")
def rooms():
    """Ten rooms that follow one smooth weather and a daily cycle, for 500 half hours."""
    random, times = np.random.default_rng(4), pd.date_range("2024-03-01", periods=500, freq="30min")
    moves = lfilter([0.04], [1, -1.78, 0.79], random.normal(size=(500, 11)), axis=0)
    day = np.sin(np.arange(500) * np.pi / 24)[:, None] * np.linspace(0.3, 1.2, 10)
    values = 20 + moves[:, :1] + 0.7 * moves[:, 1:] + day + random.normal(0, 0.01, (500, 10))
    return pd.DataFrame(values, times, [f"r{i}" for i in range(10)]).rename_axis("time")


@pytest.fixture(scope="session")
def on_change():
    """Plain devices, written apart from the package: the reports, and the value held each round."""

    def report(readings, last, deadband, heartbeat=np.inf):
        last, age, sent, kept = last.copy(), last * 0, [], []
        for _, row in readings.iterrows():
            age += 1
            due = row.notna() & (~((row - last).abs() < deadband) | (age >= heartbeat))
            last[due], age[due] = row[due], 0
            sent.append(row.where(due))
            kept.append(last.copy())
        return pd.DataFrame(sent), pd.DataFrame(kept, readings.index)

    return report
