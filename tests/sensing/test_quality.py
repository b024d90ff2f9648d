"""The rules and the words that the audit, the center and the service share."""

import numpy as np
import pandas as pd
import pytest

import motewise
from motewise.readings.findings import Finding
from motewise.readings.quantities import Quantity
from motewise.readings.times import seconds
from motewise.sensing.quality.fault import moves_of, quantile
from motewise.sensing.quality.inspection import inspect
from motewise.sensing.quality.review import Review
from motewise.sensing.quality.silence import patience

HEALTHY = motewise.built_in_plant().readings.iloc[:, :20]
TIMES = seconds(HEALTHY.index)


def test_the_statistics_agree_with_pandas_across_gaps():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(30, 6))).mask(random.random((30, 6)) < 0.4)
    frame[5] = np.nan
    values = frame.to_numpy().T
    for share in 0, 0.3, 0.5, 1:
        np.testing.assert_allclose(quantile(values, share), frame.quantile(share))
    moves = [frame[name].dropna().diff().reindex(frame.index) for name in frame]
    np.testing.assert_allclose(moves_of(values), moves)


@pytest.mark.parametrize("drifting", [[], ["T03"], ["T03", "T11"]])
def test_a_review_names_the_drifts_that_the_audit_does(drifting):
    readings = HEALTHY.copy()
    for sign, name in zip((1, -1), drifting, strict=False):
        readings[name] += sign * np.linspace(0, 4, len(readings))
    serious = motewise.audit_sensors(None, readings, ranking=False).serious
    assert sorted(serious.query("kind == 'drift'")["id"]) == drifting
    assert list(readings.columns[Review.of(np.column_stack([TIMES, readings])).drifted]) == drifting


def test_noise_is_found_in_a_sensor_that_is_seldom_read():
    random, values = np.random.default_rng(1), HEALTHY.to_numpy().T.copy()
    values[4, 400:] += random.normal(0, 10, values.shape[1] - 400)
    values[:, 400:][random.random(values[:, 400:].shape) < 0.75] = np.nan
    faults = inspect(values, TIMES, np.full(20, -1), Quantity()).faults
    noisy = [fault for fault in faults if fault.kind == "noise"]
    assert [fault.sensor for fault in noisy] == [4]
    assert abs(noisy[0].start - 400) <= 16


def test_a_heartbeat_outranks_the_usual_gap():
    heartbeats = np.array([3600, np.inf, np.nan])
    assert patience(heartbeats, 90).tolist() == pytest.approx([3960, 90, 90])


def test_a_finding_is_worded_live_and_afterwards():
    live = Finding("alert", "{f}", "temperature", "°C", 1.5, limit=2)
    assert live.what == "{f} is below its temperature limit of 2 °C, at 1.5 °C"
    start, end = pd.to_datetime(["2025-03-01 10:00", "2025-03-01 11:30"])
    assert live._replace(start=start, end=end, zone="cold").what == (
        "{f}'s temperature (cold) has been below 2 °C since 2025-03-01 10:00, and reached 1.5 °C."
    )
    silent = Finding("silence", "a", start=start, end=end, ongoing=False, episodes=2)
    assert silent.what == (
        "a was silent from 2025-03-01 10:00 to 2025-03-01 11:30. This happened twice."
    )
