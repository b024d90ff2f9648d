"""The command groups, which each file in `commands` adds to."""

from typing import Any

import typer

_STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}

_ABOUT = "Alarm access and field sensing for wireless sensor networks. Start with `motewise study`."

app = typer.Typer(help=_ABOUT, **_STYLE)
alarm = typer.Typer(help="Get alarms through a shared radio: compare, plan, export.", **_STYLE)
sense = typer.Typer(help="Know the field from few readings: audit, fill, map, schedule.", **_STYLE)
app.add_typer(alarm, name="alarm")
app.add_typer(sense, name="sense")
