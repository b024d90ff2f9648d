import pytest
import typer
from typer.testing import CliRunner

from motewise.cli import options
from motewise.cli.command import command


@pytest.fixture
def given():
    """What a job would get for the words of a command line."""
    app, seen = typer.Typer(), []

    @command(app, options.CHANNELS, options.SEED, options.RADIO, *options.USUAL)
    def job(given):
        seen.append(given)

    def run(*words):
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        return seen.pop()

    return run


def test_the_command_line_fills_the_read_options(given):
    read = given("--column", "id=Tag", "--column", "ID=a=b", "--date-order", "dmy")["read"]
    assert (read.columns, read.date_order, read.step) == ({"id": ["Tag", "a=b"]}, "dmy", None)
    with pytest.raises(ValueError, match="ROLE=NAME"):
        given("--column", "Tag")


def test_an_option_wins_over_set_which_wins_over_the_file(given, tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text("channels = 1\nseed = 1\nslots = 1\nradio.fading_db = 2\n")
    sets = ["--set", "channels=2", "--set", "seed=2"]
    keywords = given("--settings", file, *sets, "--seed", 3, "--radio", "collision")
    del keywords["read"]
    radio = {"fading_db": 2, "model": "collision"}
    assert keywords == {"channels": 2, "seed": 3, "slots": 1, "radio": radio}
    with pytest.raises(ValueError, match="is an input"):
        keywords.protect([file])
