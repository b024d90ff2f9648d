import typer
from typer.testing import CliRunner

from motewise.cli.reading import reads_tables
from motewise.files.options import ReadOptions


def test_command_line_fills_the_options():
    app, seen = typer.Typer(), []

    @app.command()
    @reads_tables
    def command(read: ReadOptions, runs: int = 1):
        seen.extend([read.columns, read.date_order, read.step, runs])

    words = "--column id=Tag --column ID=a=b --date-order dmy --step 1h --runs 3"
    assert CliRunner().invoke(app, words).exit_code == 0
    assert seen == [{"id": ["Tag", "a=b"]}, "dmy", "1h", 3]
    assert "ROLE=NAME" in str(CliRunner().invoke(app, "--column Tag").exception)
