import os
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np

from motewise import compare_alarms
from motewise._runtime import compiling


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


def test_results_do_not_depend_on_what_the_cache_holds(tmp_path):
    command = [sys.executable, "-m", "motewise", "sense", "compare", "--quick", "--json"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (subprocess.check_output(command, env=environment) for _ in range(2))
    assert cold == warm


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
