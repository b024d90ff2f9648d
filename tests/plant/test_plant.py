import numpy as np
import pandas as pd
import pytest

from motewise import InputError, compare_alarms, simulate_plant, simulate_readings
from motewise.plant.bursts import ACTIVITIES, CONTEXT, DEFERRED, PILOT, SENDS, SENSES, SENT

RNG = np.random.default_rng(0)
SENSORS = pd.DataFrame(
    {"id": [f"d{n}" for n in range(24)], "x": RNG.random(24) * 12, "y": RNG.random(24) * 12}
)
READINGS = simulate_readings(SENSORS, rounds=100, step="1min")
PAPERS = {"alarm.radio": {"model": "collision"}, "alarm.planned.effort": 0.1}
QUICK = PAPERS | {"alarm.reach": 3, "alarm.alarms": 1000, "mac.alarms": 400}
RADIO_ALONE = {"measure": 0, "sensor_microamps": 0, "self_discharge": 0, "alarms_per_day": 0}
RADIO_ALONE |= {"battery_mah": 100}


def plant(schemes, policy="round-robin", sensors=SENSORS, **settings):
    readings = READINGS[sensors["id"]]
    return simulate_plant(sensors, readings, schemes=schemes, policy=policy, **QUICK | settings)


def crowded(scheme, **settings):
    """Polls fill half of the air, so that alarms meet them."""
    long = simulate_readings(SENSORS, rounds=2000)
    busy = {"mac.poll_every": 0.12, "history_share": 0.01, "mac.alarms": 150, "alarm.slots": 1}
    given = QUICK | busy | {"mac.retries": False, "tsch.slotframe": 1} | settings
    return simulate_plant(SENSORS, long, schemes=scheme, policy="all", **given).runs[0].summary


@pytest.mark.parametrize("scheme", ["mab", "planned", "arbitrated"])
@pytest.mark.parametrize("slots", [1, 2])
def test_ideal_sensing_and_no_retries_give_the_alarm_engines_success(scheme, slots):
    loss = {"packet_loss": 0.2, "ack_loss": 0.1}
    mac = {"mac.retries": False, "mac.ideal_sensing": True}
    on_air = plant(scheme, alarm={"slots": slots, "faults": loss, "ack": "shared"}, **mac).runs[0]
    alone = compare_alarms(
        SENSORS,
        schemes=scheme,
        reach=3,
        slots=slots,
        faults=loss,
        planned={"effort": 0.1},
        alarms=1400,
        runs=1,
        scored_share=400 / 1400,
    )
    assert on_air.summary["delivered"] == alone.summary["success"][0] < 1
    assert on_air.summary["own_delivered"] == pytest.approx(alone.summary["own_success"][0])
    assert not on_air.summary["stock"]


def test_aloha_with_own_acks_scores_what_the_alarm_engine_gives():
    given = {"slots": 3, "packet_loss": 0.2, "ack": "own", "channels": 1, "alarms": 20_000}
    on_air = plant("aloha", mac={"retries": False}, **given).runs[0].summary
    alone = compare_alarms(SENSORS, schemes="aloha", reach=3, runs=5, **given).summary.iloc[0]
    assert on_air["delivered"] == pytest.approx(alone["success"], abs=0.015)
    assert on_air["own_delivered"] == pytest.approx(alone["own_success"], abs=0.01)


def test_a_setting_has_the_name_that_it_has_in_alarm_compare():
    settings = plant("tdma", faults={"packet_loss": 0.1, "dead": 0.1}, alarms=7).settings
    assert (settings.alarm.packet_loss, settings.alarm.faults.dead) == (0.1, 0.1)
    assert settings.mac.alarms == 7


def test_devices_that_miss_the_pilots_collide_with_the_alarm():
    ideal = crowded("arbitrated", **{"mac.ideal_sensing": True})
    real = crowded("arbitrated")
    deaf = crowded("arbitrated", **{"mac.busy_threshold_db": 300})
    assert ideal["polls_collided"] == 0 < real["polls_collided"] < deaf["polls_collided"]
    assert deaf["delivered"] < ideal["delivered"] - 0.2
    assert real["polls_deferred"] > deaf["polls_deferred"]


@pytest.mark.parametrize("scheme", ["planned", "tsch", "aloha"])
def test_alarms_meet_polls_unless_slots_are_reserved_which_costs_them_time(scheme):
    given = {"mac.poll_every": 0.2, "mac.alarms": 700}
    open_air = crowded(scheme, **given)
    reserved = crowded(scheme, **given, **{"mac.poll_slots": 1})
    assert open_air["reserved_slots"] == 0 < open_air["polls_collided"]
    assert (reserved["polls_collided"], reserved["reserved_slots"]) == (0, 0.5)
    assert reserved["p50_ms"] > open_air["p50_ms"] + 2


def test_readings_contend_with_an_alarm_under_csma():
    busy, idle = (crowded("csma", **{"mac.poll_every": every}) for every in (0.25, 1e4))
    assert busy["polls_collided"] > 0 == idle["polls_collided"]
    assert busy["polls_deferred"] > 0


def test_a_round_too_short_for_its_readings_loses_some():
    summary = crowded("planned", **{"mac.poll_every": 0.06, "mac.poll_slots": 1})
    assert summary["polls_unanswered"] == 12 * 1980
    assert summary["rmse"] > 0


def test_deferred_polls_resume():
    summary = crowded("arbitrated", **{"mac.poll_every": 0.4, "mac.alarms": 300})
    assert summary["polls_deferred"] > 100
    assert (summary["polls_unanswered"], summary["rmse"]) == (0, 0)


def test_retries_deliver_what_one_slot_misses_and_respect_the_deadline():
    once, again = (
        plant("aloha", **{"alarm.slots": 1, "mac.retries": on}).runs[0] for on in (False, True)
    )
    assert once.summary["delivered"] < 0.93 < 0.995 < again.summary["delivered"]
    short = plant("aloha", **{"alarm.slots": 1, "mac.deadline_ms": 45}).runs[0]
    assert 40 < short.alarms["latency_ms"].max() <= 45


def test_tdma_waits_for_the_devices_own_cell():
    sensors = SENSORS.assign(x=np.arange(24) * 100.0, y=0.0)
    settings = {"hazards": sensors, "alarm.channels": 2, "mac.alarms": 2000, "mac.poll_every": 1e4}
    latency = plant("tdma", sensors=sensors, **settings).runs[0].alarms["latency_ms"]
    assert [latency.min(), latency.mean(), latency.max()] == pytest.approx([10, 70, 130], abs=2)


def years_at(microamps, mah=100):
    return 1000 * mah / microamps / 24 / 365.25


def test_battery_life_matches_a_sum_by_hand():
    energy = {"alarms_per_day": 0, "battery_mah": 100}
    polled, reporting = plant("planned", budget=6, energy=energy).runs
    steady = 2 + 1 + 0.01 * 100e3 / 24 / 365.25
    microamps = steady + 6.4 + (32.6 + 54.5 + 5) / 4 / 60
    assert polled.devices["battery_years"].to_numpy() == pytest.approx(years_at(microamps))
    never_listens = years_at(steady + (54.5 + 5) / 60)
    assert reporting.devices["battery_years"].to_numpy() == pytest.approx(never_listens)


def test_sleepers_pay_for_polling_their_parent_and_no_life_outlasts_the_shelf():
    zigbee, bare, *_ = plant("zigbee,csma", "all", energy=RADIO_ALONE).runs
    for run, polls in ((zigbee, 54.5 / 7.5), (bare, 0)):
        wanted = years_at(2 + 54.5 / 60 + polls)
        assert run.devices["battery_years"].to_numpy() == pytest.approx(wanted)
    assert (plant("zigbee", "all").table("devices")["battery_years"] == 10).all()


def test_contikis_devices_listen_in_every_shared_cell():
    shipped, tuned, _ = plant("tsch", "all").runs
    assert shipped.devices["listening_microamps"].to_numpy() == pytest.approx(6.4 / 0.07)
    assert (tuned.devices["listening_microamps"] == 0).all()


def test_each_device_has_its_own_battery_and_the_mains_stand_apart():
    sensors = SENSORS[:3].assign(
        mains=[True, False, False], battery_mah=[1, 60, None], sensor_microamps=[0, None, 50]
    )
    run = plant("tdma", "all", sensors, energy=RADIO_ALONE).runs[0]
    wanted = [np.nan, years_at(2 + 54.5 / 60, 60), years_at(52 + 54.5 / 60)]
    assert run.devices["battery_years"].to_numpy() == pytest.approx(wanted, nan_ok=True)
    assert run.summary["battery_years_mean"] == pytest.approx(np.nanmean(wanted))


def test_devices_that_report_on_change_never_listen_and_only_slots_need_keeping_time():
    sent = pd.DataFrame(False, READINGS.index, READINGS.columns)
    sent.iloc[::10, 0] = True
    given = QUICK | {"energy": RADIO_ALONE, "tsch.slotframe": 1}
    result = simulate_plant(SENSORS, schemes="csma,tsch", policy=sent, now=sent | True, **given)
    csma, _, tsch, _, everyone = (run.devices[:2] for run in result.runs)
    assert (result.table("devices")["listening_microamps"] == 0).all()
    assert csma["battery_years"].tolist() == pytest.approx([years_at(2 + 54.5 / 600), years_at(2)])
    for each_minute in (
        tsch["battery_years"],
        csma["battery_years_now"],
        everyone["battery_years"],
    ):
        assert each_minute.to_numpy() == pytest.approx(years_at(2 + 54.5 / 60), rel=0.005)
    assert result.summary["policy"].tolist() == ["reports"] * 4 + ["all"]


def test_reporting_on_change_outlasts_polling_and_needs_no_positions():
    given = {"schemes": "csma", "policy": "on-change", "now": "round-robin", "alarms": 20}
    given["energy"] = {"battery_mah": 100}
    row = simulate_plant(None, READINGS, **given).runs[0].summary
    assert (row["policy"], row["rmse"] > 0) == ("on-change", True)
    assert row["battery_years_mean"] > 1.5 * row["battery_years_now_mean"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"energy.listen_every": 3600, "mac.poll_every": 10}, "cannot answer polls every 10 s"),
        ({"energy.listen_every": 0.001}, "shorter than a slot"),
        ({"mac.poll_every": 0.001}, "shorter than a slot"),
        ({"radio": "802.15.4", "mac.slot_ms": 1}, "too short for a frame"),
        ({"csma.min_be": 6}, "min_be cannot be above max_be"),
        ({"now": pd.DataFrame({"d0": [True]})}, "DatetimeIndex"),
        ({"now": READINGS}, "True and False"),
        ({"now": READINGS.add_prefix("x") > 0}, "'xd0'"),
        ({"plan": pd.DataFrame({"id": ["d0"], "slot": 1, "channel": 1})}, "must include planned"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        plant("tdma", **settings)


def test_an_alarm_costs_its_pilot_context_and_packet():
    settings = {"alarm.channels": 1, "alarm.slots": 1, "energy.alarms_per_day": 86_400}
    run = plant("arbitrated", sensors=SENSORS[:1], **settings).runs[0]
    assert run.devices["alarms_microamps"][0] == pytest.approx(49.5 + 22.6 + 54.5)


def test_the_timeline_runs_through_the_phases():
    timeline = plant("arbitrated", **{"mac.ideal_sensing": True}).runs[0].timeline
    first = timeline.groupby("activity")["slot"].min()
    phases = [ACTIVITIES[one] for one in (SENSES, PILOT, CONTEXT, SENDS)]
    assert first[phases].tolist() == [0, 1, 2, 3]
    quiet = set(timeline["id"][timeline["activity"] == ACTIVITIES[DEFERRED]])
    resumed = timeline[(timeline["activity"] == ACTIVITIES[SENT]) & (timeline["slot"] > 3)]
    assert quiet and quiet == set(resumed["id"])


class FirstSensorOnly:
    def play_round(self, time, reports, pollable, poll):
        return np.full(len(pollable), poll(np.array([0]))[0])


@pytest.mark.parametrize("policy", ["fusion-center", "learn-to-sense", "round-robin"])
def test_any_policy_runs_within_its_budget(policy):
    summary = plant("adaptive", policy, budget=6).runs[0].summary
    assert 4 < summary["polls_per_round"] <= 6
    assert 0 < summary["rmse"] < plant("tdma", FirstSensorOnly()).runs[0].summary["rmse"]


def test_alarms_never_wait_for_each_other():
    slow, fast = (plant("tdma", **{"mac.poll_every": every}).runs[0].alarms for every in (600, 0.1))
    assert fast["seconds"].diff().min() > 0.25
    assert fast["latency_ms"].mean() == pytest.approx(slow["latency_ms"].mean(), rel=0.1)


def test_no_policy_knows_which_sensors_are_down():
    readings = READINGS.copy()
    readings.iloc[60:, :3] = np.nan
    result = simulate_plant(
        SENSORS, readings, schemes="tdma", policy="round-robin", budget=6, **QUICK
    )
    assert result.runs[0].summary["polls_unanswered"] == 3 * 10


@pytest.mark.parametrize("policy", ["fusion-center", "round-robin"])
def test_sensors_that_cannot_be_polled_report_in_every_round(policy):
    sensors = SENSORS.assign(pollable=np.arange(24) < 4)
    run = plant("tdma", policy, sensors, budget=4, **{"mac.alarms": 1}).runs[0]
    assert run.summary["rmse"] == 0
    per_round = np.where(sensors["pollable"], 32.6 + 54.5, 54.5)
    assert run.devices["polls_microamps"].to_numpy() == pytest.approx(per_round / 60)
    assert (run.devices["listening_microamps"] > 0).tolist() == sensors["pollable"].tolist()


def test_dead_devices_never_answer():
    run = plant("tdma", "all", **{"alarm.faults.dead": 0.25}).runs[0]
    assert run.summary["polls_unanswered"] == 6 * 40
    assert run.devices["battery_years"].isna().sum() == 6


def test_the_command(cli, tmp_path):
    SENSORS.to_csv(tmp_path / "sensors.csv", index=False)
    arguments = ["--sensors", "sensors.csv", "--set", "mac.alarms=50", "--set", "rounds=20"]
    arguments += ["--schemes", "aloha,csma", "--set", "alarm.alarms=10"]
    rows = cli("plant", *arguments, "--out", "out", "--json").json
    assert [(row["scheme"], row["policy"]) for row in rows] == [
        ("aloha", "fusion-center"),
        ("csma", "fusion-center"),
        ("csma-tuned", "fusion-center"),
        ("tdma", "all"),
    ]
    assert all({"delivered", "p99_ms", "own_delivered", "own_p99_ms"} <= set(row) for row in rows)
    assert len(pd.read_csv(tmp_path / "out/devices.csv")) == 4 * 24
    assert rows[2]["settings"] in cli("plant", *arguments).out
    assert "did you mean 'csma'" in cli("plant", "--schemes", "cmsa").err
    with pytest.raises(InputError, match="did you mean 'round-robin'"):
        simulate_plant(policy="roundrobin")
