import sys

import pytest

from motewise._runtime.errors import InputError
from motewise._runtime.plugins import UserCode, load_class

AT_TOP = "{statement}\nclass Mine:\n    def value(self):\n        return {value}\n"
IN_METHOD = "class Mine:\n    def value(self):\n        {statement}\n        return {value}\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder}/mine.py:Mine"


@pytest.mark.parametrize("template", [AT_TOP, IN_METHOD], ids=["at the top", "in a method"])
@pytest.mark.parametrize(
    ("statement", "value", "file", "others"),
    [
        ("from knobs import K", "K", "knobs.py", {}),
        ("import loose.knobs", "loose.knobs.K", "loose/knobs.py", {}),
        ("from loose import knobs", "knobs.K", "loose/knobs.py", {}),
        ("import kit", "kit.K", "kit/knobs.py", {"kit/__init__.py": "from .knobs import K"}),
    ],
    ids=["module", "folder", "from folder", "package"],
)
def test_each_version_of_a_file_keeps_its_own_neighbours(
    tmp_path, template, statement, value, file, others
):
    files = others | {"mine.py": template.format(statement=statement, value=value)}
    versions = [("a", 1), ("b", 2), ("a", 3)]
    classes = [load_class(write(tmp_path / at, files | {file: f"K = {k}"})) for at, k in versions]
    assert [one().value() for one in classes * 2] == [1, 2, 3] * 2


def test_numbas_disk_cache_does_not_hide_an_edit(tmp_path):
    cached = "import numba\nfrom knobs import K\nfast = numba.njit(cache=True)(lambda: K)"
    write(tmp_path, {"mine.py": AT_TOP.format(statement=cached, value="fast()")})
    values = [load_class(write(tmp_path, {"knobs.py": f"K = {k}"}))().value() for k in (1, 2)]
    assert values == [1, 2]


def test_a_neighbour_finds_the_data_beside_it(tmp_path):
    files = {
        "mine.py": AT_TOP.format(statement="from table import K", value="K"),
        "table.py": "import pathlib\nK = pathlib.Path(__file__).with_name('k.txt').read_text()",
        "k.txt": "7",
    }
    assert load_class(write(tmp_path, files))().value() == "7"


def test_the_callers_modules_and_the_standard_library_stay_in_place(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "knobs", pytest)
    source = AT_TOP.format(statement="import json, knobs", value="json.dumps(knobs.K)")
    files = {"mine.py": source, "knobs.py": "K = 5", "json.py": "raise SystemExit"}
    assert load_class(write(tmp_path, files))().value() == "5"
    assert sys.modules["knobs"] is pytest


def test_only_an_edit_changes_the_version(tmp_path):
    def version(folder, text):
        files = {"mine.py": "import knobs", "knobs.py": text, "unused.py": folder}
        return UserCode.read(write(tmp_path / folder, files)).version

    assert version("a", "K = 1") == version("b", "K = 1") != version("b", "K = 2")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\nimport knobs", "ZeroDivisionError: division by zero, at knobs.py:1"),
        ("from .. import knobs", "ImportError: .*, at mine.py:1"),
        ("raise SystemExit(3)", "SystemExit: 3, at mine.py:1"),
        ("class Mine(", r"SyntaxError: .*mine.py, line 1"),
    ],
)
def test_a_file_that_fails_to_load_is_named_with_its_line(tmp_path, source, words):
    with pytest.raises(InputError, match=f"mine.py failed to load: {words}"):
        load_class(write(tmp_path, {"mine.py": source, "knobs.py": "1 / 0"}))
