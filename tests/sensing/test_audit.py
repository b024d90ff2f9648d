"""The audit, on faults that are put into healthy readings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import motewise
from motewise.sensing.audit.audit import audit_sensors

SENSORS, HEALTHY = motewise.built_in_plant()
HEALTHY = HEALTHY.iloc[:, :30]
ROUNDS = np.arange(len(HEALTHY))
NOISE = np.random.default_rng(0).normal(size=len(ROUNDS))


def between(start, stop=None):
    return (start <= ROUNDS) & ((stop or len(ROUNDS)) > ROUNDS)


def found(audit):
    return list(audit.findings[["id", "kind"]].itertuples(index=False, name=None))


def test_a_healthy_network_has_no_finding():
    audit = audit_sensors(None, HEALTHY)
    assert found(audit) == [] and audit.outages.empty
    assert audit.sentence == "None of the 30 sensors needs attention."
    assert (audit.cleaned["value"].to_numpy() == HEALTHY.to_numpy()).all()


@pytest.mark.parametrize(
    ("kind", "spoil", "start", "slack", "size", "blanked"),
    [
        ("error_code", lambda x: x.mask(between(200, 203), 85), 200, 0, 85, 3),
        ("error_code", lambda x: x.mask(between(200), -999), 200, 0, -999, 472),
        ("spike", lambda x: x + 6 * between(300, 301), 300, 0, 6, 1),
        ("stuck", lambda x: x.mask(between(300, 324), 20.5), 300, 0, 20.5, 24),
        ("stuck", lambda x: x.mask(between(100), 0.0), 100, 0, 0, 572),
        ("step", lambda x: x - 3 * between(411), 411, 0, -3, 0),
        ("event", lambda x: x + 5 * between(305, 401), 305, 0, 5, 0),
        ("event", lambda x: x + 12 * between(305, 311), 305, 0, 12, 0),
        ("drift", lambda x: x + 2 * np.clip(ROUNDS - 336, 0, None) / 336, 336, 45, 2, 336),
        ("noise", lambda x: x + NOISE * between(400, 560), 400, 8, 1, 160),
        ("noise", lambda x: x + 3 * NOISE, 0, 0, 3, 672),
        ("offset", lambda x: x + 15, 0, 0, 15, 0),
        ("silence", lambda x: x.mask(between(500)), 500, 0, np.nan, 172),
        ("silence", lambda x: x * np.nan, 0, 0, np.nan, 672),
    ],
)
def test_each_fault_is_named_alone_with_its_start_and_size(
    kind, spoil, start, slack, size, blanked
):
    audit = audit_sensors(None, HEALTHY.assign(T16=spoil(HEALTHY["T16"])))
    assert found(audit) == [("T16", kind)]
    finding = audit.findings.iloc[0]
    assert abs(HEALTHY.index.get_loc(finding["start"]) - start) <= slack
    assert finding["size"] == pytest.approx(size, rel=0.2, nan_ok=True)
    assert "T16" in finding["what"] and finding["action"].endswith(".")
    lost = audit.cleaned["value"].isna().sum()
    assert abs(lost["T16"] - blanked) <= 2 * slack and lost.drop("T16").sum() == 0


def test_drifts_of_one_deviation_are_found_in_a_large_network_with_gaps():
    random = np.random.default_rng(3)
    x, y = random.uniform(0, 100, (2, 120))
    truth = motewise.simulate_readings(pd.DataFrame({"id": range(120), "x": x, "y": y}))
    truth = truth.rename(columns=str).mask(random.random(truth.shape) < 0.1)
    drifting = set(truth.columns[::10])
    for name in drifting:
        truth[name] += truth[name].std() * np.clip(ROUNDS - 336, 0, None) / 336
    findings = audit_sensors(None, truth, ranking=False).findings
    assert len(drifting & set(findings.loc[findings["kind"] == "drift", "id"])) >= 11
    assert len(set(findings["id"]) - drifting) <= 3


def test_what_is_real_is_believed():
    readings = HEALTHY.assign(T01=4.0, T02=4 + 0.1 * (ROUNDS // 90 % 2))
    readings.iloc[250] += 6  # the whole hall at once
    readings.iloc[400:430] = np.nan
    sensors = pd.DataFrame({"id": list(readings), "zone": ["cold"] * 2 + ["hall"] * 28})
    audit = audit_sensors(sensors, readings)
    assert found(audit) == [("", "outage")]
    outage = [list(HEALTHY.index[[400, 429]])]
    assert audit.outages.to_numpy().tolist() == outage
    assert audit_sensors(sensors, readings.dropna()).outages.to_numpy().tolist() == outage


def test_rounds_may_be_shorter_than_a_second():
    times = pd.date_range("2025", periods=len(HEALTHY), freq="10ms", unit="us")
    readings = HEALTHY.set_axis(times).drop(times[400:430])
    (outage,) = audit_sensors(None, readings, ranking=False).outages.to_dict("records")
    assert abs(outage["start"] - times[400]) <= pd.Timedelta("1us")


def test_long_rests_at_a_floor_do_not_excuse_a_run_above_it():
    readings = (HEALTHY - HEALTHY.quantile(0.24)).clip(0)
    start = int(readings["T16"].to_numpy().argmax())
    readings.iloc[start : start + 30, 15] = readings.iloc[start, 15]
    assert found(audit_sensors(None, readings)) == [("T16", "stuck")]


def test_a_gateway_that_repeats_its_cache_is_noticed():
    readings = HEALTHY.copy()
    readings.iloc[600:] = readings.iloc[600].to_numpy()
    assert found(audit_sensors(None, readings)) == [("", "outage")]


def test_a_silent_device_is_one_finding_and_a_missing_probe_is_none():
    quiet = HEALTHY.assign(T03=HEALTHY["T03"].mask(between(300)))
    humidity = (80 - 2 * quiet).assign(T04=np.nan, T05=lambda f: f["T05"].mask(between(600)))
    findings = audit_sensors(None, {"temperature": quiet, "humidity": humidity}).findings
    assert findings[["id", "quantity"]].to_numpy().tolist() == [["T03", "all"], ["T05", "humidity"]]


def test_in_an_export_logged_on_change_only_a_long_pause_is_a_silence():
    rows = []
    for name, series in HEALTHY.iloc[:, :10].items():
        last = np.inf
        for time, value in series.iloc[: 300 if name == "T04" else None].items():
            if abs(value - last) >= 0.3:
                rows.append((time, name, last := value))
    log = pd.DataFrame(rows, columns=["time", "id", "value"])
    assert found(audit_sensors(None, log)) == [("T04", "silence")]


def test_the_built_in_buildings_three_faults_are_all_that_needs_attention():
    sensors, readings, _ = motewise.built_in_building()
    audit = audit_sensors(sensors, readings, ranking=False)
    assert found(audit)[:3] == [("S115", "stuck"), ("S010", "drift"), ("S107", "error_code")]
    assert audit.findings["minor"].tolist().count(False) == 3
    assert audit.removable.empty


def test_a_level_that_comes_back_within_the_day_is_minor():
    lamp, moved = (HEALTHY["T05"] + 12 * between(305, stop) for stop in (335, 505))
    for series, minor in (lamp, True), (moved, False):
        findings = audit_sensors(None, HEALTHY.assign(T05=series)).findings
        assert findings[["kind", "minor"]].to_numpy().tolist() == [["event", minor]]


def test_a_sensor_that_crossed_a_limit_is_not_offered_for_removal():
    first = audit_sensors(None, HEALTHY).removable["id"].iloc[0]
    for limit, offered in (HEALTHY[first].median(), False), (50, True):
        highs = np.where(HEALTHY.columns == first, limit, np.nan)
        sensors = pd.DataFrame({"id": list(HEALTHY), "alert_high": highs})
        assert (first in set(audit_sensors(sensors, HEALTHY).removable["id"])) == offered


def test_the_ranking_spares_kept_sensors_and_states_the_later_error():
    twins = HEALTHY.iloc[:, :8].assign(twin=HEALTHY["T03"] + 0.01 * NOISE)
    sensors = pd.DataFrame({"id": list(twins), "keep": [name == "T03" for name in twins]})
    ranking = audit_sensors(sensors, twins).removable
    assert ranking["id"].iloc[0] == "twin" and "T03" not in set(ranking["id"])
    gone, cut = list(ranking["id"]), int(0.6 * len(twins))
    left = twins.drop(columns=gone).assign(one=1.0).to_numpy()
    weights = np.linalg.lstsq(left[:cut], twins[gone][:cut])[0]
    errors = left[cut:] @ weights - twins[gone][cut:].to_numpy()
    assert ranking["rmse_all"].iloc[-1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (20, 1), (50, 2), (50, 6), (100, 3)])
@pytest.mark.parametrize("factor", [0, 1, np.nan])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_small_constant_and_empty_histories_are_audited(shape, factor):
    audit = audit_sensors(None, HEALTHY.iloc[: shape[0], : shape[1]] * factor)
    assert [kind for _, kind in found(audit)] == ["silence"] * shape[1] * bool(np.isnan(factor))


def test_the_command_writes_one_page_that_keeps_ids_as_text(cli, unprinted):
    name = "<b>$x$"
    readings = HEALTHY.iloc[:, :8].assign(**{name: HEALTHY["T09"].mask(between(9, 12), -999)})
    readings.tz_localize("UTC").to_csv("in.csv")
    result = json.loads(cli("sense", "audit", "--readings", "in.csv", "--out", "o", "--json").out)
    assert [(row["id"], row["kind"]) for row in result["findings"]] == [(name, "error_code")]
    assert pd.read_csv("o/findings.csv")["size"].tolist() == [-999]
    page = Path("o/audit.html").absolute()
    assert name not in page.read_text() and "&lt;b&gt;$x$" in page.read_text()
    assert page.read_text().count('src="data:image/png') == 2
    assert unprinted(page) == []
    assert cli("sense", "audit").status == 2


def test_a_lone_sensors_step_is_a_minor_finding():
    values = np.random.default_rng(0).normal(4, 0.1, 100) + 9 * (np.arange(100) >= 60)
    readings = pd.DataFrame({"fridge": values}, pd.date_range("2025", periods=100, freq="h"))
    findings = audit_sensors(None, readings).findings
    assert findings[["kind", "minor"]].to_numpy().tolist() == [["step", True]]


def test_a_sensor_that_was_not_read_takes_no_step_when_the_others_do():
    values = np.random.default_rng(0).normal(20, 0.1, (100, 6))
    values[30:60] += 9
    values[:, 0], values[25:65, 1] = np.nan, np.nan
    readings = pd.DataFrame(values, pd.date_range("2025", periods=100, freq="h"), [*"abcdef"])
    assert {*audit_sensors(None, readings).findings["kind"]} == {"silence"}
