"""`motewise alarm plan` and `plan_alarms`, as a user meets them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise import plan_alarms, read_plan, save_plan
from motewise.alarm.plan.design import score_plan
from motewise.report.plan_plots import plot_plan_map
from motewise.report.plan_text import plan_findings

PAPERS = {"radio": "collision", "ack": "shared"}
QUICK = ("--set", "effort=0.1")


def layout(positions):
    table = pd.DataFrame(positions, columns=["x", "y"])
    return table.assign(id=[f"{index:03}" for index in range(len(table))])


def journal(incidents):
    start = pd.Timestamp("2024-01-01")
    rows = [
        (start + pd.Timedelta(minutes=minute), tag)
        for minute, tags in enumerate(incidents)
        for tag in tags
    ]
    return pd.DataFrame(rows, columns=["time", "tag"])


@pytest.fixture
def sensors(tmp_path):
    table = layout(np.random.default_rng(0).random((24, 2)) * [14, 9])
    table.loc[0, "id"] = "<b>$x$"
    table.to_csv(tmp_path / "sensors.csv", index=False)
    return table


def test_the_default_plan_is_safe_and_its_figures_are_those_of_the_file(cli, sensors):
    site = ("--sensors", "sensors.csv", "--reach", 3, "--channels", 4, "--packet-loss", 0.2)
    facts = cli("alarm", "plan", *site, "--out", "p.csv", "--json").json
    plan = read_plan("p.csv")
    assert (facts["channels"], facts["slots"], facts["silenced"]) == (4, 2, [])
    assert (facts["radio"], facts["recommended"]) == ("802.15.4", True)
    assert set(plan.dropna()["id"]) == set(sensors["id"])
    assert not plan.duplicated(["id", "slot"]).any()
    again = score_plan(sensors, "p.csv", reach=3, packet_loss=0.2)
    assert facts["miss"] == pytest.approx(again.miss)
    assert facts["own_p99_slots"] == pytest.approx(again.own.p99_slots, abs=1)
    assert facts["low"] < facts["miss"] < min(facts["high"], facts["aloha_miss"])
    assert facts["lost"] == pytest.approx(again.lost)
    page = Path("p.html").read_text()
    assert "data:image/png" in page
    assert "&lt;b&gt;$x$" in page
    assert "<b>" not in page
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_one_slot_lists_the_silenced_and_what_only_they_detect():
    sensors = layout([[0, 0], [1, 0], [2, 0]])
    hazards = pd.DataFrame({"x": [0.0], "y": [0.1]})
    plan = plan_alarms(sensors, hazards=hazards, reach=2, channels=1, slots=1, **PAPERS)
    wake = np.exp(-np.hypot([0, 1, 2], 0.1) / 2)
    detected = 1 - np.prod(1 - wake)
    assert plan.silenced == ["001", "002"]
    assert plan.only_silenced == pytest.approx((detected - wake[0]) / detected)
    assert plan.score.lost == pytest.approx(1 - wake[0])
    assert plan.table["slot"].isna().tolist() == [False, True, True]
    assert "4.9% of all alarms are lost" in plan_findings(plan)[0]
    assert any("'001', '002'" in finding for finding in plan_findings(plan))
    lost = plan.robustness.set_index("case")["lost"]
    assert lost["reach x0.5"] == pytest.approx(1 - wake[0] ** 2)
    assert lost["reach x1.5"] == pytest.approx(1 - wake[0] ** (1 / 1.5))
    assert lost["a tenth dead"] == pytest.approx(1 - 0.9 * wake[0])


@pytest.mark.parametrize("radio", ["collision", "802.15.4"])
def test_a_target_finds_the_fewest_channels(sensors, radio):
    shared = {"radio": radio, "reach": 3, "slots": 1, "effort": 0.1}
    plan = plan_alarms(sensors, target=0.98, **shared)
    assert plan.target_met
    assert plan.miss <= 0.02 < plan_alarms(sensors, channels=plan.channels - 1, **shared).miss


def test_a_target_out_of_reach_says_what_is_reachable():
    plan = plan_alarms(layout([[0, 0]]), target=0.99, slots=1, packet_loss=0.1, radio="collision")
    assert plan.target_met is False
    assert "not reached" in plan_findings(plan)[1]
    assert "90%" in plan_findings(plan)[1]


def test_threads_change_nothing(sensors):
    one, many = (plan_alarms(sensors, slots=3, effort=0.1, threads=count) for count in (1, 3))
    assert one.table.equals(many.table)
    assert one.robustness.equals(many.robustness)
    assert np.array_equal(one.floors[0].missed, many.floors[0].missed)


@pytest.mark.parametrize(
    "positions", [[[5, 5]], [[1, 1]] * 9, [[0, y] for y in range(30)], [[0, 0], [1, 1], [1e4, 1e4]]]
)
def test_odd_layouts_get_a_plan_and_a_map(positions):
    plan = plan_alarms(layout(positions), reach=300 if len(positions) == 3 else None, effort=0.1)
    assert not plan.silenced
    assert plan.miss <= plan.aloha_miss
    assert np.isfinite(plan.floors[0].missed).all()
    assert plot_plan_map(plan).axes[1].images[0].get_array().std() > 0


def test_the_map_shows_where_alarms_are_lost():
    plan = plan_alarms(layout([[0, 0], [0, 1], [0, 2], [40, 10]]), reach=3, slots=1, effort=0.2)
    missed, undetected = plan.floors[0].missed, plan.floors[0].undetected
    row, column = np.unravel_index(missed.argmax(), missed.shape)
    assert row < len(missed) / 2
    assert column < missed.shape[1] / 4
    assert undetected[:, missed.shape[1] // 2].min() > 0.99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--channels", 0], "channels"),
        (["--channels", 17], "channels"),
        (["--slots", 9], "slots"),
        (["--target", 1], "target"),
        (["--channels", 2, "--target", 0.9], "not both"),
        (["--log", "sensors.csv"], "either"),
        (["--window", 5], "applies to an alarm log"),
        (["--reach", 1e-5], "almost no alarm"),
        (["--out", "sensors.csv"], "is an input"),
        (["--out", "plan.html"], "ends in .csv"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, sensors, arguments, message):
    before = Path("sensors.csv").read_bytes()
    outcome = cli("alarm", "plan", "--sensors", "sensors.csv", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["sensors.csv"]
    assert Path("sensors.csv").read_bytes() == before


def test_a_log_is_scored_on_incidents_that_the_plan_never_saw():
    # Early on, b only ever comes with a; later it comes alone.
    log = journal([["a"], ["a", "b"], ["a", "b"]] * 20 + [["b"], ["a"]] * 20)
    plan = plan_alarms(log=log, channels=1, slots=1, refit=False, ack="shared")
    assert plan.silenced == ["b"]
    assert plan.score.low < plan.miss == 0.5 < plan.score.high
    assert plan.aloha_miss == 0
    tags = plan.log.tags.set_index("tag")
    assert tags["incidents"].tolist() == [80, 60]
    assert tags["later_delivered"].tolist() == [1, 0]


def test_rare_and_unseen_tags_avoid_the_busy_channel():
    rare = [[f"rare{index}"] for index in range(6)]
    later = [["busy", f"rare{index}"] for index in range(8)] * 5
    plan = plan_alarms(log=journal([["busy"]] * 54 + rare + later), channels=2, slots=1)
    assert (plan.miss, plan.log.unseen_tags, plan.silenced) == (0, 2, [])


def test_a_window_counts_from_the_first_row_and_groups_stay_apart():
    seconds = [0, 6, 9, 10, 12, 40]
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s")
    log = pd.DataFrame({"time": times, "tag": list("abacda"), "run": [1, 2, 1, 1, 2, 1]})
    together, apart = (plan_alarms(log=log, window=10, group=group).log for group in (None, "run"))
    assert together.earlier + together.later == 3
    assert together.tags["incidents"].tolist() == [2, 1, 1, 1]
    assert apart.earlier + apart.later == 4


def test_the_command_plans_from_a_log(cli):
    rng = np.random.default_rng(0)
    families = [[f"t{family}{member}" for member in range(5)] for family in range(4)]
    incidents = [rng.choice(families[rng.integers(4)], rng.integers(1, 5)) for _ in range(400)]
    journal(incidents).to_csv("log.csv", index=False)
    arguments = ("alarm", "plan", "--log", "log.csv", "--channels", 2, "--out", "p.csv", *QUICK)
    facts = cli(*arguments, "--json").json
    assert facts["miss"] <= facts["aloha_miss"]
    assert "undetected" not in facts
    assert read_plan("p.csv").dropna()["id"].nunique() == len(pd.read_csv("p-tags.csv")) == 20
    assert "one message an incident" in cli(*arguments).out
    assert "one incident" in cli(*arguments, "--window", 1e6).err


@pytest.mark.parametrize(("ack", "shares"), [("own", ["100%", "100%"]), ("shared", ["0%", "100%"])])
def test_a_tag_is_listed_as_delivered_only_if_its_own_message_arrives(tmp_path, ack, shares):
    plan = plan_alarms(log=journal([["a", "b"]] * 20), channels=1, ack=ack)
    assert sorted(plan.log.tags["delivered_before_ack"]) == [0, 1]
    page = save_plan(plan, tmp_path / "p.csv")[1].read_text()
    assert re.findall(r"<td>[ab]</td><td>20</td><td>8</td><td>(.*?)</td>", page) == shares


def test_a_logs_page_ranks_the_tags_by_their_waits_in_incidents_that_the_plan_never_saw(tmp_path):
    tags = [f"t{number}" for number in range(12)]
    plan = plan_alarms(log=journal([[tag] for tag in tags] * 5 + [tags] * 40), channels=1)
    page = save_plan(plan, tmp_path / "p.csv")[1].read_text()
    rows = re.findall(r"<td>(t\d+)</td><td>45</td><td>40</td><td>100%</td><td>(\d+)</td>", page)
    waits = [int(wait) for _, wait in rows]
    assert len(waits) == 12
    assert waits == sorted(waits, reverse=True)
    assert waits[0] == plan.log.tags["later_most_slots"].max() > plan.log.tags["most_slots"].max()
    assert f"later incidents are &#39;{rows[0][0]}&#39; (waits up to {waits[0]} slots)" in page


def test_an_assumed_gateway_is_called_so_and_every_proposed_one_is_on_the_map():
    from motewise.report.plan_plots import plot_plan_map
    from motewise.report.plan_text import plan_findings

    turns = np.arange(5) * 2 * np.pi / 5
    far = pd.DataFrame({"id": [*"abcde"], "x": 400 * np.cos(turns), "y": 400 * np.sin(turns)})
    plan = plan_alarms(far, reach=100, effort=0.01)
    assert "1 assumed gateway" in plan_findings(plan)[0]
    marks = {one.get_label(): one for one in plot_plan_map(plan).axes[0].collections}
    assert len(marks["add a gateway"].get_offsets()) == len(plan.coverage.next_gateways) > 3
    assert "assumed gateway" in marks


def test_a_logs_later_incidents_do_not_choose_the_channels():
    times = pd.date_range("2024-01-01", periods=100, freq="1h")
    calm = pd.DataFrame({"time": times, "tag": ["a", "b"] * 50})
    stormy = pd.concat([calm, calm[60:].assign(tag=["b", "a"] * 20)])
    plans = [plan_alarms(log=log, target=0.99, slots=1, refit=False) for log in (calm, stormy)]
    assert plans[0].channels == plans[1].channels == 1
    assert [plan.target_met for plan in plans] == [True, False]


def test_the_score_command_gives_the_closed_form_of_a_lone_device(cli):
    Path("one.csv").write_text("id,x,y\na,0,0\n")
    Path("at.csv").write_text("x,y\n3,0\n")
    Path("plan.csv").write_text("id,slot,channel\na,1,1\na,2,1\n")
    site = ("--sensors", "one.csv", "--hazards", "at.csv", "--reach", 3, "--radio", "collision")
    found = cli("alarm", "score", "plan.csv", *site, "--packet-loss", 0.2, "--json").json
    assert (found["miss"], found["undetected"]) == pytest.approx((0.2**2, 1 - np.exp(-1)))
    assert cli("alarm", "score", "plan.csv").status == 2
