"""Trained schemes that release 0.2.0 wrote, with how it went on from them. Never rewrite them."""

import json
from pathlib import Path

import pytest

from motewise import compare_alarms, load_scheme, save_scheme

FOLDER = Path(__file__).parent / "version_2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_scheme_with_its_network_resumes_as_it_did(name, tmp_path):
    trained = load_scheme(FOLDER / f"{name}.npz")
    assert len(getattr(trained.layout.network, name))
    save_scheme(trained, tmp_path / "again.npz")
    for source in (trained, tmp_path / "again.npz"):
        found = compare_alarms(resume=source, alarms=200, scored_share=1).summary.iloc[0]
        assert found[list(EXPECTED[name])].to_dict() == pytest.approx(EXPECTED[name])
