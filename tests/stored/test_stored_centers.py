"""Centers that a release wrote, each in another state, beside what it showed then."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from motewise import FusionCenter, InputError
from motewise.files.archive import load_archive, save_archive
from motewise.sensing.center.stored import _KEYS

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
    facts, _ = load_archive(path, "fusion center", 2)
    del facts["quantities"][0]["engine"]["tracks"][0]["model"]["layers"]
    save_archive(path, "fusion center", 2, facts, {})
    with pytest.raises(InputError, match="damaged"):
        FusionCenter.load(path)


def test_a_center_of_version_2_keeps_its_keys_and_their_meaning(tmp_path):
    folder = FOLDER.with_name("version_2")
    center = FusionCenter.load(folder / "center.npz")
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert center.estimate().to_numpy() == pytest.approx(np.array(expected), abs=1e-5)
    center.save(tmp_path / "center.npz")
    old, new = (load_archive(at / "center.npz", "fusion center", 2)[0] for at in (folder, tmp_path))
    np.testing.assert_equal(new["quantities"][0]["engine"], old["quantities"][0]["engine"])


@pytest.mark.parametrize("record", _KEYS, ids=lambda record: record.__name__)
def test_every_field_has_a_key(record):
    names = [f for f in fields(record) if f.init] if is_dataclass(record) else record._fields
    assert len(_KEYS[record].split()) == len(names)
