"""Files that a release wrote. They are never rewritten: a new format version adds a folder."""

import json
from pathlib import Path

import pandas as pd
import pytest

from motewise import FusionCenter, compare_alarms, compare_samplers, load_scheme

FOLDER = Path(__file__).parent / "version_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED["success"])
def test_a_trained_scheme_resumes(name):
    trained = load_scheme(FOLDER / f"{name}.npz")
    assert (list(trained.ids), trained.alarms_seen) == (list(EXPECTED["estimate"]), 300)
    resumed = compare_alarms(resume=trained, alarms=200, scored_share=1)
    # A network's last bits differ between processors, and its choices soon follow.
    slack = 0.1 if name.startswith("nnbb") else 1e-9
    assert resumed.summary["success"][0] == pytest.approx(EXPECTED["success"][name], abs=slack)


def test_a_center_goes_on():
    center = FusionCenter.load(FOLDER / "center.npz")
    expected = pd.DataFrame(EXPECTED["estimate"]).T.rename_axis("id")
    pd.testing.assert_frame_equal(center.estimate(), expected, atol=1e-5, check_index_type=False)
    # The release's greedy choice, before its pass of swaps put "f" in the place of "e".
    assert center.ask(pd.Timestamp("2025-03-03 15:15"), 3) == ["001", "e", "é"]


def test_a_policy_polls_as_it_did():
    result = compare_samplers(policy=FOLDER / "policy.npz", methods=["meta"], quick=True)
    assert result.table["cost"][0] == pytest.approx(EXPECTED["policy_cost"], rel=0.06)
