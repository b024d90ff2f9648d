import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client

from motewise._runtime.errors import InputError
from motewise.experiments import cluster as cluster_module
from motewise.experiments.sweep import sweep

EXAMPLES = Path(__file__).parents[2] / "examples"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """A scheduler process and its worker processes."""

    def __init__(self, folder, cleanup, until):
        self.folder, self.cleanup, self.until = folder, cleanup, until
        self.file, self.workers = folder / "scheduler.json", []
        self.start("dask_scheduler", "--port", "0")
        until(self.file.exists)
        self.client = cleanup.enter_context(
            Client(scheduler_file=str(self.file), set_as_default=False, timeout=120)
        )
        self.address = self.client.scheduler.address

    def start(self, module, *options):
        command = [sys.executable, "-m", f"distributed.cli.{module}", *LOOPBACK, *options]
        log = self.cleanup.enter_context((self.folder / "log").open("a"))
        process = subprocess.Popen(
            [*command, "--scheduler-file", self.file], cwd=self.folder, stderr=log
        )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def with_two_workers(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = "--no-nanny", "--nthreads", "1", "--local-directory", self.folder
        self.workers += [self.start("dask_worker", *options) for _ in range(2 - len(self.workers))]
        self.until(lambda: len(self.client.nthreads()) == 2)
        return self


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, until):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("cluster"), cleanup, until)


@pytest.fixture
def cluster(shared_cluster):
    return shared_cluster.with_two_workers()


def test_workers_need_none_of_the_users_files(cluster, project, monkeypatch):
    expected, run_on_cluster = project.unbroken(), cluster_module.run_on_cluster

    def without_files(*arguments):
        for name in ("probe.py", "spacing.py", "layout.csv"):
            (project.folder / name).unlink()
        run_on_cluster(*arguments)

    monkeypatch.setattr(cluster_module, "run_on_cluster", without_files)
    pd.testing.assert_frame_equal(sweep(project.grid, scheduler=cluster.address).runs, expected)
    assert {int(pid) for _, pid in project.started()} == {one.pid for one in cluster.workers}


def test_compiled_schemes_give_the_local_numbers(cluster):
    grid = {
        "runs": 1,
        "settings": {"alarms": 500},
        "grid": {"scheme": ["mab", f"{EXAMPLES}/sticky_scheme.py:Sticky"]},
    }
    remote = sweep(grid, scheduler=str(cluster.file)).runs
    pd.testing.assert_frame_equal(remote, sweep(grid).runs, check_exact=True)


def test_an_interrupted_sweep_resumes(cluster, project):
    expected = project.unbroken()
    project.interrupt("--scheduler", cluster.address)
    stored, finished = project.stored(), len(project.started()) - 2
    result = sweep(project.grid, out=project.out, scheduler=cluster.address)
    pd.testing.assert_frame_equal(result.runs, expected)
    assert result.reused == stored == finished >= 3
    starts = [run for run, _ in project.started()]
    assert sum(starts.count(run) > 1 for run in set(starts)) <= 2  # those that were under way


def test_a_worker_with_other_source_is_refused(cluster, project, monkeypatch):
    monkeypatch.setattr(cluster_module, "source_digest", lambda *patterns: "newer")
    with pytest.raises(InputError, match="another version of Motewise"):
        sweep(project.grid, out=project.out, scheduler=cluster.address)
    assert project.stored() == 0


def test_a_scheme_that_fails_on_a_worker_is_named_with_its_point(cluster, project):
    scheme = project.folder / "probe.py"
    scheme.write_text(scheme.read_text().replace("SPACING %", "([1] * 8)[device] %"))
    project.grid.write_text(project.grid.read_text().replace("runs = 4", "runs = 1"))
    with pytest.raises(InputError, match=r"IndexError.*at probe.py:\d+.*at devices = 9"):
        sweep(project.grid, scheduler=cluster.address)


def test_a_killed_workers_runs_are_done_by_the_other(cluster, project):
    expected = project.unbroken()
    (project.folder / "crash").touch()
    pd.testing.assert_frame_equal(sweep(project.grid, scheduler=cluster.address).runs, expected)
    statuses = {worker.poll() for worker in cluster.workers}
    assert statuses == {None, -signal.SIGKILL}


def test_an_absent_scheduler_is_named(project, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot reach a Dask scheduler at {address}"):
            sweep(project.grid, scheduler=address)
        with pytest.raises(InputError, match="check your TLS configuration"):
            sweep(project.grid, scheduler=address.replace("tcp", "tls"))
        deaf.listen()
        with pytest.raises(InputError, match="something else listens there"):
            sweep(project.grid, scheduler=address)
    file = project.folder / "scheduler.json"
    with pytest.raises(InputError, match="no such scheduler file"):
        sweep(project.grid, scheduler=str(file))
    file.write_text("{}")
    with pytest.raises(InputError, match="not a Dask scheduler file"):
        sweep(project.grid, scheduler=str(file))
