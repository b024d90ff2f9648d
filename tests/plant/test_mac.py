import numpy as np
import pandas as pd
import pytest
from motewise.plant.episode import Activity

from motewise import InputError, compare_alarms, simulate_plant, simulate_readings

RNG = np.random.default_rng(0)
SENSORS = pd.DataFrame(
    {"id": [f"d{n}" for n in range(24)], "x": RNG.random(24) * 12, "y": RNG.random(24) * 12}
)
READINGS = simulate_readings(SENSORS, rounds=100, step="1min")
QUICK = {"alarm.reach": 3, "alarm.alarms": 1000, "mac.alarms": 400}


def plant(schemes, policy="round-robin", sensors=SENSORS, **settings):
    readings = READINGS[sensors["id"]]
    return simulate_plant(sensors, readings, schemes=schemes, policy=policy, **QUICK | settings)


def crowded(scheme, **settings):
    """Polls fill half of the air, so that alarms meet them."""
    long = simulate_readings(SENSORS, rounds=2000)
    busy = {"mac.poll_every": 0.12, "history_share": 0.01, "mac.alarms": 150, "alarm.slots": 1}
    given = QUICK | busy | {"mac.retries": False} | settings
    return simulate_plant(SENSORS, long, schemes=scheme, policy="all", **given).runs[0].summary


@pytest.mark.parametrize("scheme", ["aloha", "mab", "planned", "arbitrated", "nnbb"])
@pytest.mark.parametrize("slots", [1, 2])
def test_ideal_sensing_and_no_retries_give_the_alarm_engines_success(scheme, slots):
    loss = {"packet_loss": 0.2, "ack_loss": 0.1}
    mac = {"mac.retries": False, "mac.ideal_sensing": True}
    on_air = plant(scheme, alarm={"slots": slots, "faults": loss}, **mac).runs[0]
    alone = compare_alarms(
        SENSORS,
        schemes=scheme,
        reach=3,
        slots=slots,
        faults=loss,
        alarms=1400,
        runs=1,
        scored_share=400 / 1400,
    )
    assert on_air.summary["delivered"] == alone.summary["success"][0] < 1


def test_devices_that_miss_the_pilots_collide_with_the_alarm():
    ideal = crowded("arbitrated", **{"mac.ideal_sensing": True})
    real = crowded("arbitrated")
    deaf = crowded("arbitrated", **{"mac.busy_threshold_db": 300})
    assert ideal["polls_collided"] == 0 < real["polls_collided"] < deaf["polls_collided"]
    assert deaf["delivered"] < ideal["delivered"] - 0.2
    assert real["polls_deferred"] > deaf["polls_deferred"]


def test_reserved_slots_keep_polls_and_alarms_apart():
    summary = crowded("planned", **{"mac.poll_every": 0.2})
    assert (summary["polls_collided"], summary["reserved_slots"]) == (0, 0.5)
    assert summary["p50_ms"] == pytest.approx(21, abs=3)  # one frame's mean wait, and the slot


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


def test_battery_life_matches_a_sum_by_hand():
    result = plant("planned", budget=6, **{"energy.alarms_per_day": 0, "mac.alarms": 1})
    asleep_and_listening = 2 + 6.4
    polled = asleep_and_listening + (32.6 + 54.5) / 4 / 60
    reporting = asleep_and_listening + 54.5 / 60
    for run, microamps in zip(result.runs, (polled, reporting), strict=True):
        years = 2400e3 / microamps / 24 / 365.25
        assert run.devices["battery_years"].to_numpy() == pytest.approx(years)


def test_an_alarm_costs_its_pilot_context_and_packet():
    settings = {"alarm.channels": 1, "alarm.slots": 1, "energy.alarms_per_day": 86_400}
    run = plant("arbitrated", sensors=SENSORS[:1], **settings).runs[0]
    assert run.devices["alarms_microamps"][0] == pytest.approx(49.5 + 22.6 + 54.5)


def test_the_timeline_runs_through_the_phases():
    timeline = plant("arbitrated", **{"mac.ideal_sensing": True}).runs[0].timeline
    first = timeline.groupby("activity")["slot"].min()
    phases = [Activity.SENSES, Activity.PILOT, Activity.CONTEXT, Activity.SENDS]
    assert first[phases].tolist() == [0, 1, 2, 3]
    quiet = set(timeline["id"][timeline["activity"] == Activity.QUIET])
    resumed = timeline[(timeline["activity"] == Activity.ANSWERS) & (timeline["slot"] > 3)]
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


def test_dead_devices_never_answer():
    run = plant("tdma", "all", **{"alarm.faults.dead": 0.25}).runs[0]
    assert run.summary["polls_unanswered"] == 6 * 40
    assert run.devices["battery_years"].isna().sum() == 6


def test_the_command(cli, tmp_path):
    SENSORS.to_csv(tmp_path / "sensors.csv", index=False)
    arguments = ["--sensors", "sensors.csv", "--set", "mac.alarms=50", "--set", "rounds=20"]
    rows = cli("plant", *arguments, "--out", "out", "--json").json
    assert [(row["scheme"], row["policy"]) for row in rows] == [
        ("planned", "fusion-center"),
        ("tdma", "all"),
    ]
    assert len(pd.read_csv(tmp_path / "out/devices.csv")) == 48
    with pytest.raises(InputError, match="did you mean 'round-robin'"):
        simulate_plant(policy="roundrobin")
