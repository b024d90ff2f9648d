"""The audit on mixed fleets: outages, peers, and each kind of quantity."""

import numpy as np
import pandas as pd
import pytest

import motewise

TIMES = pd.date_range("2025-05-05", periods=672, freq="15min")
ROUNDS = np.arange(len(TIMES))
DAILY = np.sin(2 * np.pi * ROUNDS / 96)


def wander(random, size, keep=0.97):
    walk = pd.Series(random.normal(size=len(TIMES))).ewm(alpha=1 - keep, adjust=False).mean()
    return size * (walk / walk.std()).to_numpy()


def rooms(count=12, seed=0):
    random = np.random.default_rng(seed)
    common = 21 + DAILY + wander(random, 0.5)
    values = common[:, None] + random.normal(0, 0.4, count) + random.normal(0, 0.06, (672, count))
    return pd.DataFrame(values.round(2), TIMES, [f"r{number}" for number in range(count)])


def audit(readings, name=None):
    readings = {name: readings} if name else readings
    return motewise.audit_sensors(None, readings, ranking=False).findings


def named(findings):
    return sorted(findings[["id", "kind"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("hit", [30, 29, 11])
@pytest.mark.parametrize("fate", ["silent", "frozen", "codes"])
def test_what_befalls_many_at_once_is_one_outage(hit, fate):
    readings = rooms(30)
    value = {"silent": np.nan, "frozen": readings.iloc[200, :hit].to_numpy(), "codes": -999}[fate]
    readings.iloc[201:300, :hit] = value
    readings.iloc[500:, 3] = readings.iloc[500, 3]
    findings = audit(readings)
    assert findings[["id", "kind"]].to_numpy().tolist() == [["", "outage"], ["r3", "stuck"]]
    ends = TIMES.get_indexer(findings.loc[0, ["start", "end"]])
    assert np.abs(ends - [201, 299]).max() <= 2 and not findings["minor"].any()


def test_a_feed_that_often_freezes_has_an_outage_each_time():
    readings = rooms()
    for start in range(50, 600, 110):
        readings.iloc[start : start + 20] = readings.iloc[start].to_numpy()
    assert named(audit(readings)) == [("", "outage")] * 5


def test_a_sensor_that_never_came_back_from_an_outage_is_named():
    readings = rooms()
    readings.iloc[200:260], readings.iloc[200:, 4] = np.nan, np.nan
    assert named(audit(readings)) == [("", "outage"), ("r4", "silence")]


def test_sensors_that_die_in_turn_are_no_outage_and_newcomers_were_not_silent():
    readings = rooms()
    for sensor in range(7):
        readings.iloc[300 + 40 * sensor :, sensor] = np.nan
    readings.iloc[:250, 7:] = np.nan
    assert named(audit(readings)) == [(f"r{sensor}", "silence") for sensor in range(7)]


@pytest.mark.parametrize("seed", range(3))
def test_other_kinds_of_place_are_left_in_peace(seed):
    random, readings = np.random.default_rng(seed), rooms(seed=seed)
    site = 14 + DAILY + wander(random, 1.0) + np.linspace(0, 2, 672)
    others = {
        "outside": 5 + 5 * DAILY + wander(random, 2) + np.linspace(0, 8, 672),
        "fridge": 3 + 2 * (ROUNDS % 5 / 4) + random.normal(0, 0.05, 672),
        "freezer": -20 + 9 * (ROUNDS % 48 == 7) + random.normal(0, 0.2, 672),
        "whole degrees": (21 + 0.6 * DAILY).round(),
    } | {f"site {number}": site + random.normal(0, 0.06, 672) for number in range(3)}
    assert named(audit(readings.assign(**others).round(2))) == []


@pytest.mark.parametrize(
    "corners", [(250, 330, 350, 430), (300, 360, 560, 600), (400, 410, 480, 490)]
)
def test_a_change_that_comes_back_is_no_drift(corners):
    readings = rooms()
    readings["r2"] += np.interp(ROUNDS, corners, [0, 4, 4, 0])
    findings = audit(readings)
    assert named(findings) == [("r2", "event")] and "calibrat" not in findings.loc[0, "action"]


def test_drifts_of_half_a_deviation_are_found():
    readings = rooms(20)
    for name, start in ("r3", 0), ("r11", 450):
        readings[name] += np.interp(ROUNDS, [start, 671], [0, readings[name].std() / 2])
    assert named(audit(readings)) == [("r11", "drift"), ("r3", "drift")]


@pytest.mark.parametrize("value", [21.37, 21.0, 0.0])
def test_a_sensor_that_never_moved_is_stuck_in_the_audit_and_the_center(value):
    readings = rooms(6).assign(r1=value)[:200]
    findings = audit(readings)
    assert named(findings) == [("r1", "stuck")] and not findings.loc[0, "minor"]
    assert list(motewise.FusionCenter(None, readings).flags().query("stuck").index) == ["r1"]


def test_a_center_raises_no_lasting_fault_for_a_warm_room_or_a_steady_fridge():
    readings = rooms(8)[:330].assign(fridge=4 + 0.1 * (ROUNDS[:330] % 40 == 3))
    readings["r0"] += np.interp(ROUNDS[:330], [220, 250, 270, 300], [0, 8, 8, 0])
    center = motewise.FusionCenter(None, readings[:200])
    for time, row in readings[200:].iterrows():
        center.tell(time, row)
        assert not center.flags()[["drift", "stuck"]].to_numpy().any()
    assert not center.flags().to_numpy().any()


def test_sunlight_is_named_with_its_hours_and_its_worst():
    readings = rooms()
    sunny = np.isin(ROUNDS // 96, [0, 1, 3, 4, 6])
    readings["r5"] += 6 * sunny * np.interp(ROUNDS % 96, [36, 40, 44], [0, 1, 0])
    findings = audit(readings)
    assert named(findings) == [("r5", "daily")] and findings.loc[0, "worst"] == readings["r5"].max()
    assert "on 5 days, between about 09:15 and 10:45" in findings.loc[0, "what"]


def test_an_erratic_sensor_comes_first_with_its_worst_reading():
    readings = rooms().assign(r7=np.random.default_rng(0).gamma(4, 15, 672))
    readings.iloc[100:140, 2] = np.nan
    first = audit(readings).iloc[0]
    assert first["id"] == "r7" and f"{readings['r7'].max():.0f}" in first["what"]


def test_a_false_zero_is_found_though_its_round_averages_it():
    readings = rooms(4)
    readings.iloc[[101, 402], 1] = 0
    long = readings.round().rename_axis("time").melt(var_name="id", ignore_index=False)
    read = motewise.ReadOptions(step="1h")
    result = motewise.audit_sensors(None, long.reset_index(), read=read)
    assert named(result.serious) == named(result.findings) == [("r1", "dropout")]
    assert result.findings.loc[0, "episodes"] == 2 and result.cleaned["value"].min().min() > 17


def test_meters_are_judged_by_their_increments():
    random = np.random.default_rng(0)
    used = pd.DataFrame(
        random.gamma(4, 0.1, (672, 7)) * (1.2 + DAILY[:, None]), TIMES, [*"abcdefg"]
    )
    used.iloc[450:, 3] = 0
    meters = used.cumsum() + np.array([900, 50, 70_000, 400, 300, 0, 800])
    meters.iloc[300:302, 0] = 0
    meters.iloc[500:, 1] -= meters.iloc[500, 1]
    meters.iloc[123, 4] += 5000
    meters["f"] = used["f"].groupby(TIMES.date).cumsum()  # it counts from each midnight
    expected = [("a", "dropout"), ("b", "reset"), ("d", "blocked"), ("e", "spike")]
    assert named(findings := audit(meters, "energy")) == expected
    assert not findings.query("kind != 'spike'")["minor"].any()


@pytest.mark.parametrize("blocked", [0, 300, 672])
def test_a_dry_spell_is_no_fault_but_a_blocked_gauge_is(blocked):
    random = np.random.default_rng(2)
    showers = (wander(random, 1, 0.9) - 0.7).clip(0)
    rain = pd.DataFrame(showers[:, None] * random.gamma(6, 0.4, (672, 5)), TIMES, [*"abcde"]).round(
        1
    )
    rain.iloc[blocked:, 2] = 0
    findings = audit(rain, "rain")
    assert named(findings) == [("c", "blocked")] * (blocked < 672) and not findings["minor"].any()


def test_north_is_no_jump_but_a_vane_can_stick_or_be_askew():
    random = np.random.default_rng(1)
    vanes = pd.DataFrame(wander(random, 60)[:, None] + random.normal(0, 5, (672, 8)), TIMES)
    vanes = vanes.rename(columns=str).round() % 360
    assert named(audit(vanes, "wind direction")) == []
    vanes["2"] = (vanes["2"] + 70) % 360
    vanes.iloc[400:, 5] = vanes.iloc[400, 5]
    assert named(audit(vanes, "wind direction")) == [("2", "offset"), ("5", "stuck")]


def test_a_door_may_stay_shut_and_a_battery_is_judged_only_when_low():
    readings = rooms(4).rename_axis("time").melt(var_name="id", ignore_index=False)
    sinking = np.interp(np.tile(ROUNDS, 4), [400, 671], [3.6, 2.6])
    log = readings.rename(columns={"value": "temperature"}).assign(
        battery=np.where(readings["id"] == "r2", sinking, 3.6),
        contact=np.where(readings["id"] == "r0", np.tile((ROUNDS < 200) * (ROUNDS % 2), 4), 0),
    )
    findings = audit(log.reset_index())
    assert named(findings) == [("r2", "low_battery")] and not findings.loc[0, "minor"]
