import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.alarm.compare import compare_alarms
from motewise.experiments import runner
from motewise.experiments.store import open_store
from motewise.experiments.sweep import sweep
from motewise.sensing.learn_to_sense.compare import compare_samplers
from motewise.sensing.replay.history import replay_history

EXAMPLES = Path(__file__).parents[2] / "examples"
DEAF = """
class Deaf:
    create = classmethod(lambda cls, radio: cls())

    def decode(self, powers, decoded):
        decoded[:] = False
"""


def small(runs=2, **grid):
    return {"runs": runs, "settings": {"alarms": 300}, "grid": {"scheme": ["mab"]} | grid}


def test_each_row_is_the_run_that_alarm_compare_makes():
    axes = {"scheme": ["random", "mab"], "devices": [5, 12], "mab": {"decay": [0.01, 0.2]}}
    result = sweep(small(3, **axes), threads=3)
    assert list(result.runs)[:6] == ["scheme", "devices", "mab.decay", "seed", "run", "success"]
    assert len(result.runs) == 24
    for (scheme, devices, decay), rows in result.runs.groupby(["scheme", "devices", "mab.decay"]):
        settings = {"devices": devices, "mab.decay": decay, "alarms": 300, "runs": 3}
        alone = compare_alarms(schemes=scheme, **settings).runs
        assert rows["success"].tolist() == alone["success"].tolist()
    first, summary = result.runs["success"][:3], result.summary.iloc[0]
    assert summary["success"] == pytest.approx(first.mean())
    assert summary["low"] == pytest.approx(first.mean() - 4.30265 * first.sem())
    assert set(result.runs["channels"]) == {4}


def test_only_runs_with_the_same_settings_are_reused(tmp_path):
    assert sweep(small(), out=tmp_path).reused == 0
    assert sweep(small(3, channels=[4, 2]), out=tmp_path).reused == 2
    assert sweep(small(**{"aloha.send_probability": [0.5]}), out=tmp_path).reused == 2
    changes = {"seed": 1, "mab.decay": 0.1, "faults.dead": 0.1, "scored_share": 0.5, "reach": 2}
    for name, value in changes.items():
        assert sweep(small(**{name: [value]}), out=tmp_path).reused == 0


@pytest.mark.parametrize(
    ("file", "before", "after", "reused"),
    [
        ("probe.py", "1 << device", "1 << 2 * device", 0),
        ("spacing.py", "1", "3", 0),
        ("layout.csv", "d,5,5", "d,9,9", 8),
    ],
)
def test_an_edited_file_is_run_afresh(project, file, before, after, reused):
    first = sweep(project.grid, out=project.out)
    path = project.folder / file
    path.write_text(path.read_text().replace(before, after))
    second = sweep(project.grid, out=project.out)
    assert second.reused == reused
    assert (second.runs["success"] != first.runs["success"])[:4].all()


def test_an_edit_to_the_engine_is_run_afresh(tmp_path, monkeypatch):
    scheme = tmp_path / "package/alarm/schemes/mab.py"
    scheme.parent.mkdir(parents=True)
    monkeypatch.setattr(runner, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(runner, "source_digest", runner.source_digest.__wrapped__)
    for text, reused in (("old", 0), ("old", 2), ("new", 0)):
        scheme.write_text(text)
        assert sweep(small(), out=tmp_path).reused == reused


def test_ctrl_c_loses_no_finished_run_and_redoes_none(project):
    expected = project.unbroken()
    project.interrupt("--threads", "2")
    assert [path.name for path in project.out.iterdir()] == ["runs.sqlite"]
    before = len(project.started())
    result = sweep(project.grid, out=project.out)
    pd.testing.assert_frame_equal(result.runs, expected)
    assert result.reused == before - 2
    assert len(project.started()) == 12 + 2


@pytest.mark.parametrize(
    ("addition", "words"),
    [
        ("channels = 0", r"channels is 0.*\(at devices = 9, channels = 0\)"),
        ("reach = 0.001", "wakes almost nobody"),
        ("faults.new_reach = 0.001", "wakes almost nobody"),
        ('read.timezone = ["UTC"]', "read.timezone should be a valid string"),
        ("chanels = 2", "did you mean 'channels'"),
        ('scheme = "alhoa"', "did you mean 'aloha'"),
        ('scheme = ["mab"]', r"goes under \[grid\]"),
        ('scheme = "probe.py:Prob"', "did you mean 'Probe'"),
        ('scheme = "absent.py:Mine"', "absent.py: No such file"),
        ('scheme = "nnbb"\nchannels = 16', "GiB"),
        ('hazards = "absent.csv"', "absent.csv"),
        ('sensors = "layout.csv"', "either a number of devices or a sensors file"),
        ('read.timezon = "UTC"', "did you mean 'timezone'"),
        ("runs = 3", "top of the file"),
        ("[grid]\nslots = 2", "list of values"),
        ("[grid]\nalarms = [1]", "both in"),
        ("[grdi]", "did you mean 'grid'"),
        (f"[grid]\nseed = {list(range(400))}\nsnr_db = {list(range(400))}", "limit of 100,000"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_in_the_last_point_stops_the_sweep_before_any_work(project, addition, words):
    project.grid.write_text(project.grid.read_text() + addition)
    with pytest.raises(InputError, match=f"grid.toml: .*{words}"):
        sweep(project.grid, out=project.out)
    assert not project.started()
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (
            "SPACING %",
            "([1] * 8)[device] %",
            r"Probe failed: \w+: .*, at probe.py:\d+.*devices = 9\)",
        ),
        ("return self\n", "return\n", r"Probe.create must return the scheme, not None \(in run 0"),
    ],
)
def test_a_failing_scheme_is_named_with_its_point(cli, project, before, after, words):
    scheme = project.folder / "probe.py"
    scheme.write_text(scheme.read_text().replace(before, after))
    outcome = cli("sweep", project.grid, "--threads", 1)
    assert outcome.status == 2
    assert re.search(words, outcome.err), outcome.err


def test_a_scheme_cannot_change_the_options_of_later_runs(project):
    scheme = project.folder / "probe.py"
    popping = 'self = cls(); setup.options["queue"].pop()'
    scheme.write_text(scheme.read_text().replace("self = cls()", popping))
    project.grid.write_text(project.grid.read_text().replace("1500", "20\ncustom.queue = [1]"))
    assert sweep(project.grid).runs["custom.queue"].tolist() == ["[1]"] * 12


def test_a_module_that_is_not_watched_is_named(project, caplog, monkeypatch):
    project.grid.write_text(project.grid.read_text().replace("1500", "20"))
    sweep(project.grid)
    assert "watches" not in caplog.text
    (project.folder.parent / "elsewhere.py").touch()
    monkeypatch.syspath_prepend(project.folder.parent)
    (project.folder / "spacing.py").write_text("import elsewhere\nSPACING = 1")
    sweep(project.grid)
    assert "elsewhere.py', which the sweep neither watches" in caplog.text


def test_axes_may_be_arrays_or_ranges_and_runs_are_queued_in_batches(monkeypatch):
    expected = sweep(small(devices=[5, 9], channels=[2, 3])).runs
    monkeypatch.setattr(runner, "MOST_QUEUED", 3)
    found = sweep(small(devices=np.array([5, 9]), channels=range(2, 4))).runs
    pd.testing.assert_frame_equal(found, expected)


def test_too_many_runs_are_refused():
    with pytest.raises(InputError, match="2,000,000 runs is more than the limit"):
        sweep(small(10_000, seed=list(range(200))))


def test_an_input_is_never_overwritten(project):
    (project.folder / "layout.csv").rename(project.folder / "runs.csv")
    project.grid.write_text(project.grid.read_text().replace("layout.csv", "runs.csv"))
    with pytest.raises(InputError, match="is an input"):
        sweep(project.grid, out=project.folder)


@pytest.mark.parametrize(
    ("statement", "words"),
    [("PRAGMA user_version = 2", "format version 2"), ("PRAGMA application_id = 0", "not a store")],
)
def test_a_foreign_store_is_refused_and_left_alone(tmp_path, statement, words):
    with open_store(tmp_path) as store:
        store.put("key", [1])
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        database.execute(statement)
    before = (tmp_path / "runs.sqlite").read_bytes()
    with pytest.raises(InputError, match=words):
        sweep(small(), out=tmp_path)
    assert (tmp_path / "runs.sqlite").read_bytes() == before


def test_a_version_1_store_opens_and_keeps_its_runs(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        database.executescript(Path(__file__).with_name("runs_version_1.sql").read_text())
        frozen = dict(database.execute("SELECT key, result FROM runs"))
    assert [sweep(small(devices=[5]), out=tmp_path).reused for _ in range(2)] == [0, 2]
    with open_store(tmp_path) as store:
        assert [store.get(key) for key in frozen] == list(map(json.loads, frozen.values()))
    assert len(frozen) == 2


def test_the_command_runs_the_alarm_example(cli):
    rows = cli("sweep", EXAMPLES / "sweep_alarms.toml", "--json").json
    written = pd.read_csv("motewise-sweep/runs.csv")
    assert [row["success"] for row in rows] == pytest.approx(written["success"].tolist())
    assert len(rows) == 48
    again = cli("sweep", EXAMPLES / "sweep_alarms.toml")
    assert "48 of 48 runs are done already" in again.err
    assert len(again.out.splitlines()) == 1 + 12


def test_a_samplers_run_repeats_from_its_seed():
    runs = sweep(EXAMPLES / "sweep_samplers.toml").runs
    last = runs.iloc[-1]
    assert (len(runs), last["method"]) == (12, "farthest_sampler.py:Farthest")
    settings = {"seed": int(last["run_seed"]), "devices": 100, "noise": 0.2, "quick": True}
    alone = compare_samplers(methods=f"{EXAMPLES}/{last['method']}", **settings).table
    assert last["cost"] == alone["cost"].item()
    assert runs["cost"].is_unique


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    sensors = pd.DataFrame({"id": list("abcdef"), "x": rng.random(6), "y": rng.random(6)})
    walk = rng.normal(size=(60, 1)).cumsum(axis=0) + rng.normal(size=(60, 6))
    readings = pd.DataFrame(walk, pd.date_range("2024", periods=60, freq="h"), sensors["id"])
    return {"sensors": sensors, "readings": readings}


def test_a_tuned_step_size_is_not_taken_for_its_default(tables, tmp_path):
    shared = tables | {"method": "uniform", "quick": True}
    grid = {"job": "sense compare", "settings": shared}
    assert sweep(grid, out=tmp_path).runs["step_size"].isna().all()
    fixed = sweep(grid | {"grid": {"step_size": [0.3]}}, out=tmp_path)
    assert (fixed.reused, fixed.runs["step_size"].item()) == (0, 0.3)


def test_replays_match_sense_replay(tables):
    result = sweep({"job": "sense replay", "settings": tables, "grid": {"budget": [1, "50%"]}})
    alone = replay_history(**tables, budget=3, curve_rounds=0).table
    assert len(result.summary) == 2 * len(alone)
    later = result.runs[len(alone) :][list(alone)].reset_index(drop=True)
    pd.testing.assert_frame_equal(later, alone)


def test_replays_take_several_quantities_on_change_and_no_sensors(tables, tmp_path):
    readings = pd.concat(
        {
            "heat": tables["readings"],
            "co2": 50 * tables["readings"][::-1].set_axis(tables["readings"].index),
        },
        axis=1,
    )
    grid = {"method": ["fusion-center", "on-change"], "budget": [2, 3]}
    result = sweep(
        {"job": "sense replay", "settings": {"readings": readings}, "grid": grid}, out=tmp_path
    )
    alone = replay_history(None, readings, method="on-change", budget=3, curve_rounds=0).quantities
    last = result.summary[-2:].set_index("quantity")
    assert last[["rmse", "deadband_rmse"]].equals(alone[["rmse", "deadband_rmse"]])
    gaps = result.summary["rmse"].to_numpy().reshape(2, 4)
    assert result.differences["difference"].tolist() == pytest.approx(gaps[1] - gaps[0])


def test_an_edited_field_is_run_afresh(tmp_path):
    settings = {
        "field": f"{tmp_path}/mine.py:wave",
        "method": "ridge",
        "devices": 20,
        "quick": True,
    }
    costs = []
    for waves in (3, 30):
        source = (
            f"import numpy\nwave = lambda at, rng: numpy.sin({waves} * at[:, 0] + rng.random())"
        )
        (tmp_path / "mine.py").write_text(source)
        result = sweep({"job": "sense compare", "settings": settings}, out=tmp_path)
        costs.append(result.runs["cost"].item())
    assert costs[0] < 0.7 * costs[1]


def test_radios_gateways_and_plug_ins_vary_as_in_alarm_compare(tmp_path):
    sensors = pd.DataFrame({"id": list("abcdef"), "x": np.arange(6) * 4.0, "y": 0.0})
    shared = {"sensors": sensors, "alarms": 300, "reach": 6, "radio.jammed": [26]}
    (tmp_path / "deaf.py").write_text(DEAF)
    cases = [
        {"radio": "collision"},
        {"radio": "802.15.4"},
        {"gateways": pd.DataFrame({"id": ["g"], "x": [9.0], "y": [30.0]})},
        {"receiver": f"{tmp_path}/deaf.py:Deaf"},
    ]
    result = sweep({"runs": 1, "settings": shared | {"scheme": "random"}, "cases": cases})
    alone = [compare_alarms(schemes="random", runs=1, **shared, **case).runs for case in cases]
    assert result.runs["success"].tolist() == pd.concat(alone)["success"].tolist()
    assert result.runs["success"].nunique() == 4
    assert result.runs["channels"].tolist()[:3] == [4, 1, 1]
