"""Centers that a release wrote, each in another state, beside what it showed then."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError
from motewise.files.archive import load_archive, save_archive

FOLDER = Path(__file__).parent / "version_1"
SHOWN = json.loads((FOLDER / "centers.json").read_text(encoding="utf-8"))


def go_on(center, shown):
    """The estimates after one more round."""
    time = pd.Timestamp(shown["next_time"])
    readings = dict(zip(shown["sensors"]["id"], shown["next_readings"], strict=True))
    center.tell(time, {name: readings[name] for name in center.ask(time, "50%")})
    return center.estimate()


@pytest.mark.parametrize("name", SHOWN)
def test_a_center_of_version_1_opens_whole(name, tmp_path):
    center, shown = FusionCenter.load(FOLDER / f"center-{name}.npz"), SHOWN[name]
    assert (center.time and str(center.time)) == shown["time"]
    assert center.sensors.to_dict("list") == shown["sensors"]
    assert center.settings.model_dump() == shown["settings"]
    for flag, ids in shown["flagged"].items():
        assert list(center.flags().query(flag).index) == ids
    then, now = np.array(shown["estimate"], float), center.estimate().to_numpy()
    sound = ~center.flags().any(axis=1).to_numpy()  # a flagged sensor's rules have changed
    assert now[sound] == pytest.approx(then[sound], abs=1e-5, nan_ok=True)
    assert now[:, 0] == pytest.approx(then[:, 0], abs=0.1, nan_ok=True)
    center.save(tmp_path / "again.npz")
    after = go_on(center, shown)
    pd.testing.assert_frame_equal(after, go_on(FusionCenter.load(tmp_path / "again.npz"), shown))
    assert np.nanmedian(np.abs(after["mean"] - shown["next_readings"])) < 0.5


def test_a_center_with_a_part_missing_is_refused(tmp_path):
    FusionCenter.load(FOLDER / "center-rain.npz").save(path := tmp_path / "center.npz")
    facts, _ = load_archive(path, "fusion center", 3)
    del facts["quantities"][0]["model.covariances"]
    save_archive(path, "fusion center", 3, facts, {})
    with pytest.raises(InputError, match="damaged"):
        FusionCenter.load(path)


def test_a_center_of_version_2_keeps_its_keys_and_their_meaning(tmp_path):
    folder = FOLDER.with_name("version_2")
    center = FusionCenter.load(folder / "center.npz")
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert center.estimate().to_numpy() == pytest.approx(np.array(expected), abs=1e-5)
    center.save(tmp_path / "center.npz")
    old = load_archive(folder / "center.npz", "fusion center", 2)[0]["quantities"][0]["engine"]
    new = load_archive(tmp_path / "center.npz", "fusion center", 3)[0]["quantities"][0]
    np.testing.assert_equal(new["rounds.history"], old["history"])
    np.testing.assert_equal(new["model.covariances"], [old["tracks"][0]["model"]["layers"]])
    np.testing.assert_equal(new["wild.offset"], [old["tracks"][0]["outliers"]["offset"]])


@pytest.mark.parametrize("name", ["deadband", "predictor"])
def test_devices_of_version_2_go_on_as_they_did(name):
    folder = FOLDER.with_name("version_2")
    shown = json.loads((folder / "centers.json").read_text(encoding="utf-8"))[name]
    center = FusionCenter.load(folder / f"center-{name}.npz")
    assert center.estimate().to_numpy() == pytest.approx(np.array(shown["estimate"]), abs=1e-5)
    assert center.alerts()["active"].tolist() == shown["active"]
    center.tell(shown["next_time"], shown["next_readings"])
    assert center.estimate().to_numpy() == pytest.approx(np.array(shown["next_estimate"]), abs=1e-4)


def test_an_optional_entry_may_be_missing_and_an_unknown_one_is_ignored(tmp_path):
    center = FusionCenter(pd.DataFrame({"id": ["a"]}), quantities=["rain"])
    center.save(path := tmp_path / "center.npz")
    assert FusionCenter.load(path).quantities == center.quantities
    facts, _ = load_archive(path, "fusion center", 3)
    facts["quantities"][0]["later.entry"] = facts["quantities"][0].pop("quantity.kind")
    save_archive(path, "fusion center", 3, facts, {})
    assert FusionCenter.load(path).quantities["rain"].kind == "level"


def assert_same_state(left, right):
    """Every field of every record, but for those that only save work."""
    if is_dataclass(left):
        for name in (one.name for one in fields(left)):
            if name != "offers" and not name.startswith("_"):
                assert_same_state(getattr(left, name), getattr(right, name))
    elif isinstance(left, tuple):
        for pair in zip(left, right, strict=True):
            assert_same_state(*pair)
    else:
        np.testing.assert_equal(left, right)


@pytest.mark.parametrize("path", sorted(FOLDER.parent.glob("*/center*.npz")), ids=lambda p: p.stem)
def test_every_field_has_an_entry(path, tmp_path):
    center = FusionCenter.load(path)
    time = (center.time or pd.Timestamp("2025")) + pd.Timedelta("1h")
    center.tell(time, {name: 20.0 + len(name) for name in center.ask(time, "50%")})
    center.save(tmp_path / "center.npz")
    loaded = FusionCenter.load(tmp_path / "center.npz")
    assert_same_state(center._series["value"], loaded._series["value"])
