import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from motewise import compare_alarms
from motewise._runtime import compiling
from motewise._runtime.threads import map_threads, one_thread


def fixed_scheme(pattern, fill=np.full):
    class Twin(NamedTuple):
        unused: int

        @classmethod
        def create(cls, setup):
            return cls(0)

        def pilot(self, device):
            return 0

        def act(self, device, slot, context):
            return fill(1, pattern)[0]  # a user's scheme may allocate

        def learn(self, device, slot, context, pattern, ack):
            pass

    return Twin


def test_classes_with_the_same_name_and_fields_run_their_own_code():
    def success(pattern):
        result = compare_alarms(schemes=fixed_scheme(pattern), devices=1, alarms=10, runs=1)
        return result.summary["success"][0]

    assert [success(0), success(1)] == [0, 1]


def test_a_users_compiled_helper_may_make_an_array(caplog):
    scheme = fixed_scheme(1, numba.njit(lambda size, value: np.full(size, value)))
    result = compare_alarms(schemes=scheme, devices=1, alarms=10, runs=1)
    assert result.summary["success"][0] == 1
    assert "plain Python" not in caplog.text


def test_results_depend_on_neither_the_cache_nor_the_number_of_threads(tmp_path):
    def run(threads):
        command = [sys.executable, "-m", "motewise", "sense", "compare", "--quick", "--json"]
        settings = {"NUMBA_CACHE_DIR": str(tmp_path), "OPENBLAS_NUM_THREADS": threads}
        options = ["--methods", "batch,mixture", "--threads", threads]
        return subprocess.check_output(command + options, env=os.environ | settings)

    assert run("2") == run("1")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_job_that_ends_does_not_give_blas_its_threads_back_under_another():
    first, second = one_thread(), one_thread()
    map_threads(abs, [])  # loads every BLAS
    with threadpool_limits(2):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
        assert map_threads(lambda _: blas_threads(), range(3)) == [{1}] * 3


def test_only_the_shared_hold_limits_blas():
    sources = Path(compiling.__file__).parents[1].rglob("*.py")
    users = {path.name for path in sources if "threadpoolctl" in path.read_text()}
    assert users == {"threads.py"}


@compiling.optional_method
def worth(state, bonus):
    return bonus


def test_an_optional_method_falls_back_alike_in_python_and_in_kernels():
    class Bare(NamedTuple):
        value: int

    class Own(NamedTuple):
        value: int

        def worth(self, bonus):
            return self.value + bonus

    def both(first, second):
        return worth(first, 1), worth(second, 1)

    compiled = compiling.specialised(both, Bare, Own)
    assert compiled(Bare(5), Own(5)) == both(Bare(5), Own(5)) == (1, 6)


def test_the_fingerprint_follows_imports(tmp_path, monkeypatch):
    package = tmp_path / "motewise"
    package.mkdir()
    (package / "top.py").write_text("from motewise import (\n    middle,\n)\n")
    (package / "middle.py").write_text("from motewise.bottom import LIMIT\n")
    monkeypatch.setattr(compiling, "_SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(compiling, "_read_module", compiling._read_module.__wrapped__)

    def after_writing(name, text):
        (package / name).write_text(text)
        return compiling.fingerprint.__wrapped__("motewise.top")

    first = after_writing("bottom.py", "LIMIT = 1")
    assert after_writing("unrelated.py", "LIMIT = 2") == first
    assert after_writing("bottom.py", "LIMIT = 2") != first
