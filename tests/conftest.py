import html
import json
import os
import re
import shutil
import subprocess
import unicodedata
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import settings

from motewise.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
os.environ.pop("MOTEWISE_NOTIFY", None)  # no test may write to a real person


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `motewise ARGUMENTS` in this process, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def program():
    """Finds an outside program, or skips the test."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        return path or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture
def unprinted(program, tmp_path):
    """Prints a page to A4 in Chromium, and returns the table cells that the PDF lacks."""

    def check(page):
        pdf = tmp_path / "printed.pdf"
        quiet = "--disable-gpu --no-first-run --disable-background-networking --disable-sync"
        flags = ["--headless", *quiet.split(), "--disable-component-update"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        flags += [f"--user-data-dir={tmp_path / 'browser'}", f"--print-to-pdf={pdf}"]
        subprocess.run(
            [program("chromium"), *flags, page.as_uri()], check=True, capture_output=True
        )
        text = subprocess.check_output([program("pdftotext"), "-raw", pdf, "-"], text=True)
        printed = "".join(unicodedata.normalize("NFKC", text).split())
        cells = re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", page.read_text(), re.DOTALL)
        words = (html.unescape(re.sub(r"<[^>]*>", "", cell)) for cell in cells)
        wanted = Counter("".join(unicodedata.normalize("NFKC", cell).split()) for cell in words)
        assert wanted, "the page has no table"
        return [cell for cell, count in wanted.items() if printed.count(cell) < count]

    return check


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("MOTEWISE_NO_SKIP"):
        report.outcome = "failed"
    return report
