import inspect
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import stats

import motewise
from motewise._runtime.formatting import duration, percent
from motewise._runtime.intervals import mean_interval, share_interval
from motewise._runtime.settings import Settings
from motewise._runtime.threads import checkpoint, map_threads
from motewise.cli.command import JOB_ARGUMENTS
from motewise.files.archive import load_archive, save_archive
from motewise.streams import new_streams, next_bits, next_complex_normal


def test_the_generator_is_splitmix64():
    streams = np.array([1234567], np.uint64)
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [next_bits(streams, 0) for _ in published] == published


def test_complex_draws_are_normal():
    streams = new_streams(1, 0, "test")
    draws = np.array([next_complex_normal(streams, 0) for _ in range(20_000)])
    assert stats.kstest(draws.view(float), stats.norm(scale=0.5**0.5).cdf).pvalue > 0.01


def test_intervals_match_scipy():
    samples = np.array([1.0, 4, 2, 8, 5])
    assert mean_interval(samples)[1:] == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )
    wilson = stats.binomtest(3, 40).proportion_ci(method="wilson")
    assert share_interval(3 / 40, 40) == pytest.approx(wilson, abs=1e-4)


def test_one_failure_stops_the_other_tasks():
    started, stopped = threading.Event(), threading.Event()

    def work(task):
        if task == "fails":
            started.wait()
            raise KeyError(task)
        started.set()
        try:
            while True:
                checkpoint()
        finally:
            stopped.set()

    with pytest.raises(KeyError):
        map_threads(work, ["endless", "fails"], 2)
    assert stopped.wait(60)


def test_an_archive_of_another_kind_or_version_is_refused(tmp_path):
    path = tmp_path / "state.npz"
    save_archive(path, "thing", 2, {"name": "é"}, {"values": np.arange(3)})
    facts, arrays = load_archive(path, "thing", 2)
    assert (facts, arrays["values"].tolist()) == ({"name": "é"}, [0, 1, 2])
    for kind, version, message in [("other", 2, "holds a thing"), ("thing", 1, "version 2")]:
        with pytest.raises(motewise.InputError, match=message):
            load_archive(path, kind, version)


def test_numbers_read_well():
    shares = [0, 0.00012, 0.5, 0.999, 0.999996, 1]
    assert list(map(percent, shares)) == ["0%", "0.012%", "50%", "99.90%", "99.99960%", "100%"]
    assert [duration(seconds) for seconds in (0.25, 900, 86_400)] == [
        "0.25 seconds",
        "15 minutes",
        "24 hours",
    ]


def test_every_public_name_is_documented():
    assert [name for name in motewise.__all__ if not getattr(motewise, name).__doc__] == []


def test_help_loads_no_heavy_library():
    probe = (
        "import sys, motewise.cli.main; print({'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"


def test_no_setting_from_the_command_line_can_clash_with_a_jobs_argument():
    things = [getattr(motewise, name) for name in motewise.__all__]
    groups = [thing for thing in things if inspect.isclass(thing) and issubclass(thing, Settings)]
    settings = {name.partition(".")[0] for group in groups for name in group.names()}
    no_command = {"alarm_environment", "rebuild_rounds", "train_poller", "score_patterns"}
    jobs = [job for job in things if inspect.isfunction(job) and job.__name__ not in no_command]
    signatures = [inspect.signature(job).parameters for job in jobs]
    taken = {name for names in signatures if "settings" in names for name in names}
    assert taken - JOB_ARGUMENTS - settings == {"settings", "scenario", "bounds"}
