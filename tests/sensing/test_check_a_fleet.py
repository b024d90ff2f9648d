"""The manual's task, from start to end."""

import re
import shlex
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "check-a-fleet.md"


def test_the_task_runs_as_written_and_prints_what_the_page_shows(cli):
    printed = ""
    for language, code in re.findall(r"^```(\w+)\n((?s:.*?))^```", PAGE.read_text(), re.MULTILINE):
        if language == "python":
            exec(code, {})
        elif language == "text":
            assert code in printed
        else:
            outcome = cli(*shlex.split(code.removeprefix("motewise ")))
            assert outcome.status == 0, outcome.err
            printed = outcome.out
    visits = pd.read_csv("visits.csv").set_index("id")["kind"].to_dict()
    assert visits == {"Room 2": "drift", "Room 5": "silence", "Room 7": "dropout"}
    for page in "audit/audit.html", "study/report.html":
        assert "Room 5" in Path(page).read_text()
