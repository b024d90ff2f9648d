import logging

import pytest

from motewise.files.formats import delimited


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Reads each file as it is, and again in the way of large files."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "_LARGE_BYTES", 0)


@pytest.fixture
def notes(caplog):
    """What the readers said; `notes.text` holds it all."""
    caplog.set_level(logging.INFO, "motewise")
    return caplog
