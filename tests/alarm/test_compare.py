import numpy as np
import pandas as pd
import pytest

from motewise import InputError, compare_alarms, load_scheme
from motewise.alarm.schemes.planned import Planned
from motewise.alarm.stored import flatten

SMALL = {"devices": 12, "channels": 3, "alarms": 1500}
LEARNERS = "random,mab,nnbb,adaptive"


def test_results_depend_on_neither_threads_nor_company():
    one = compare_alarms(schemes=LEARNERS, runs=3, threads=1, **SMALL)
    many = compare_alarms(schemes=LEARNERS, runs=3, threads=4, **SMALL)
    pd.testing.assert_frame_equal(one.runs, many.runs, check_exact=True)
    alone = compare_alarms(schemes="nnbb", runs=3, **SMALL)
    assert alone.runs["success"].tolist() == one.runs.query("scheme == 'nnbb'")["success"].tolist()
    assert one.runs.groupby("run")["undetected"].nunique().eq(1).all()


def test_the_curve_and_the_score_count_the_same_alarms():
    result = compare_alarms(schemes="mab", runs=2, **SMALL)
    last_fifth = result.curves[result.curves["alarm"] > 1200]
    assert last_fifth["success"].mean() == pytest.approx(result.summary["success"][0])


def test_a_saved_run_resumes_exactly(tmp_path):
    faults = {"packet_loss": 0.1, "ack_loss": 0.1, "dead": 0.2, "new_reach": 4, "change_at": 2000}
    shared = {"schemes": LEARNERS, "runs": 1, "slots": 2, "faults": faults, "scored_share": 0.25}
    sensors = pd.DataFrame({"id": list("abcdef"), "x": [0, 1, 2, 3, 4, 5.0], "y": [0, 3.0] * 3})
    whole = compare_alarms(sensors, alarms=3000, **shared)
    compare_alarms(sensors, alarms=1000, **shared).save_schemes(tmp_path)
    rest = compare_alarms(resume=tmp_path, schemes=LEARNERS, alarms=2000, scored_share=0.375)
    pd.testing.assert_frame_equal(whole.summary, rest.summary)
    for name in ("mab", "adaptive", "random"):
        np.testing.assert_equal(*(flatten(one.trained[name].state, "") for one in (whole, rest)))
    networks = (one.trained["nnbb"].state.learner.network.weights for one in (whole, rest))
    np.testing.assert_array_equal(*networks)
    assert load_scheme(tmp_path / "mab.npz").ids == tuple("abcdef")
    with pytest.raises(InputError, match="cannot change 'channels'"):
        compare_alarms(resume=tmp_path, channels=5)


def test_a_change_added_on_resuming_comes_half_way_through_the_rest():
    trained = compare_alarms(schemes="mab", runs=1, alarms=1000).trained["mab"]
    rest = compare_alarms(resume=trained, alarms=600, faults={"new_reach": 5})
    assert rest.settings.change_at == 1300


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "bad.npz", __header__=np.array([{"kind": "x"}], object))
    with pytest.raises(InputError, match="not a saved"):
        load_scheme(tmp_path / "bad.npz")


def test_the_command_prints_json_and_writes_files(cli, tmp_path):
    arguments = ["alarm", "compare", "--schemes", "random,mab", "--alarms", 500, "--json"]
    rows = cli(*arguments, "--devices", 10, "--runs", 1, "--save", "saved", "--out", "out").json
    assert [row["scheme"] for row in rows] == ["random", "mab"]
    assert all(0 < row["low"] < row["success"] < row["high"] < 1 for row in rows)
    assert (tmp_path / "out/learning.png").read_bytes().startswith(b"\x89PNG")
    cli(*arguments, "--resume", "saved", "--save", "saved")
    assert load_scheme(tmp_path / "saved/mab.npz").alarms_seen == 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--channels", 0], "channels is 0"),
        (["--channels", 16, "--schemes", "nnbb"], "GiB"),
        (["--set", "nnbb.hiden=3"], "did you mean 'nnbb.hidden'"),
        (["--set", "threads=1"], "unknown setting"),
        (["--schemes", "nbb"], "did you mean 'nnbb'"),
        (["--schemes", "mab,mab"], "twice"),
        (["--reach", "nan"], "reach"),
        (["--reach", 0.001, "--schemes", "random"], "almost nobody"),
        (["--sensors", "twice.csv"], "'a'"),
        (["--sensors", "nowhere.csv"], "'b'"),
        (["--sensors", "absent.csv"], "absent.csv"),
        (["--sensors", "good.csv", "--devices", 7], "not both"),
    ],
)
def test_bad_input_gets_a_short_message(cli, tmp_path, arguments, message):
    for name, rows in {"twice": "a,1,1", "nowhere": "b,,", "good": "b,1,1"}.items():
        (tmp_path / f"{name}.csv").write_text(f"id,x,y\na,0,0\n{rows}\n")
    outcome = cli("alarm", "compare", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_fixed_network_is_planned_once_and_meets_new_alarms_in_each_run(monkeypatch):
    calls, create = [], Planned.create
    monkeypatch.setattr(Planned, "create", lambda setup: calls.append(setup) or create(setup))
    sensors = pd.DataFrame({"id": range(9), "x": range(9), "y": [0, 1, 2] * 3})
    result = compare_alarms(sensors, schemes="aloha,planned", runs=4, alarms=5000, threads=2)
    assert len(calls) == 1
    assert list(result.runs["run"]) == [0, 1, 2, 3] * 2
    assert result.runs["success"][4:].nunique() > 1
