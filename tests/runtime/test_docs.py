import inspect
import re
import runpy
import shlex
from pathlib import Path

import pytest

import motewise

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*)")?\n((?s:.*?))^```', re.MULTILINE)
RELEASED = """
FusionCenter InputError PollingEnv ReadOptions SamplerPolicy Service alarm_environment
built_in_plant check_sampler check_scheme compare_alarms compare_samplers emulate export_firmware
export_history load_scheme map_field next_below next_uniform plan_alarms read_alarm_log
read_hazards read_plan read_points read_readings read_sensors read_snapshot replay_history
reproduce run_study save_plan save_scheme schedule_reports score_patterns score_plan serve
rebuild_rounds train_poller
simulate_plant simulate_readings sweep to_degrees train_sampler write_study write_table
"""


@pytest.mark.parametrize(
    ("page", "products"),
    [
        ("tutorial-engineer.md", ["study/report.html", "firmware/alarm.c", "center.npz"]),
        (
            "plan-a-site.md",
            ["alarms/plan-chirpstack.js", "firmware/alarm.c", "schedule/schedule.csv"],
        ),
        ("tutorial-researcher.md", ["comparison/learning.png", "results/runs.csv"]),
    ],
)
def test_a_tutorial_runs_as_written(cli, tmp_path, page, products):
    for language, file, code in BLOCK.findall((DOCS / page).read_text()):
        if file:
            (tmp_path / file).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in code.replace("\\\n", " ").splitlines():
                outcome = cli(*shlex.split(line.removeprefix("motewise ")))
                assert outcome.status == 0, f"{line}\n{outcome.err}"
    assert [name for name in products if not (tmp_path / name).exists()] == []


def test_the_generated_pages_are_current():
    for page, write in runpy.run_path(str(DOCS / "generate.py"))["PAGES"].items():
        assert (DOCS / page).read_text() == write(), "run: python docs/generate.py"


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_imports_in_the_first_releases_manual_work():
    from motewise.sensing.learn_to_sense.samplers import draw_mixture

    assert callable(draw_mixture)
    assert [name for name in RELEASED.split() if not hasattr(motewise, name)] == []


def test_public_names_have_examples_and_return_public_classes():
    things = {name: getattr(motewise, name) for name in motewise.__all__}
    assert [name for name, thing in things.items() if ">>>" not in inspect.getdoc(thing)] == []
    returned = [
        inspect.signature(thing).return_annotation
        for thing in things.values()
        if inspect.isfunction(thing)
    ]
    ours = [kind for kind in returned if getattr(kind, "__module__", "").startswith("motewise")]
    assert {kind.__name__ for kind in ours if not issubclass(kind, tuple)} <= things.keys()
