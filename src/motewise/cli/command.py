"""How a function becomes a command, whose options reach its job as keywords."""

import inspect
import tomllib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from motewise._runtime.errors import InputError
from motewise.files.options import ReadOptions

Command = Callable[..., None]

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

JOB_ARGUMENTS = {
    *("sensors", "readings", "hazards", "new_hazards", "log", "snapshot", "candidates", "read"),
    *("scheme", "schemes", "methods", "samplers", "policy", "resume", "quick"),
    *("gateways", "links", "walls", "limits", "keep", "receiver", "traffic", "plan", "now"),
    *("apply", "baseline", "out", "threads", "scheduler", "stop"),
}
"""The jobs take these beside their settings, so no setting can have their names."""


class Option(NamedTuple):
    """The option `--name`. One of the kind `bool` is a flag, and a list may be repeated."""

    name: str
    kind: Any
    metavar: str | None
    help: str
    keyword: str = ""
    """The job's keyword or dotted setting, if it is not `name`."""
    default: Any = None
    """With None, the job's own default holds. With `...`, the option is required."""

    def parameter(self) -> inspect.Parameter:
        flag = "--" + self.name.replace("_", "-")
        least = 1 if self.name == "threads" else None
        about = typer.Option(flag, metavar=self.metavar, help=self.help, min=least)
        default = inspect.Parameter.empty if self.default is ... else self.default
        kind = Annotated[self.kind | None, about]  # type: ignore[name-defined]
        return inspect.Parameter(
            self.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
        )


class Given(dict[str, Any]):
    """A job's keywords: those of `--settings`, then of `--set`, then of the other options."""

    inputs: list[Any]

    def protect(self, outputs: Iterable[Path | None]) -> None:
        """Refuse, before any work, an output that is an input or that could not be written."""
        from motewise.files.writing import refuse_overwrite

        refuse_overwrite(outputs, self.inputs)


def command(
    group: typer.Typer, *options: Option, allowed: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Add a function to `group` as the command of its name.

    The function's first parameter takes the `Given` keywords. Its others are arguments, or the
    values of those `options` that the job does not take. Of the `JOB_ARGUMENTS`, only the `allowed`
    ones may be given as settings.
    """

    def add(function: Command) -> Command:
        own = dict(list(inspect.signature(function).parameters.items())[1:])
        keywords = {option.name: option.keyword or option.name for option in options}

        def run(**values: Any) -> None:
            from motewise.files.source import is_url

            named = {keywords.get(name, name): value for name, value in values.items()}
            mine = {name: named.pop(name) for name in own if name in named}
            if named.get("readings") and not is_url(named["readings"]):
                named["readings"] = Path(named["readings"])
            inputs = list(named.values())
            given = _gather(named, allowed)
            given.inputs = [value for value in inputs if isinstance(value, Path)]
            function(given, **mine)

        arguments = [one for name, one in own.items() if name not in keywords.values()]
        parameters = [*arguments, *(option.parameter() for option in options)]
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        group.command(function.__name__.rstrip("_"), help=inspect.getdoc(function))(run)
        return function

    return add


def _gather(named: dict[str, Any], allowed: Collection[str]) -> Given:
    from motewise._runtime.settings import merged
    from motewise.files.toml import read_toml

    file, assignments = named.pop("settings", None), named.pop("set", None) or ()
    stated = merged(read_toml(file) if file else {}, dict(map(_assignment, assignments)))
    if misplaced := sorted(JOB_ARGUMENTS.intersection(stated).difference(allowed)):
        raise InputError(f"unknown setting {misplaced[0]!r}; see this command's options in --help")
    if isinstance(preset := stated.get("gateway"), str):  # or an option of the group would drop it
        stated["gateway"] = {"preset": preset}
    # Some jobs have no default for their sensors.
    chosen = {name: one for name, one in named.items() if one is not None or name == "sensors"}
    given = Given(merged(stated, chosen))
    if "read.columns" in named:
        read = given.get("read", {})
        given["read"] = ReadOptions(**read | {"columns": _columns(read.get("columns", ()))})
    return given


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, spelt = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    try:
        value = tomllib.loads(f"value = {spelt}")["value"]
    except tomllib.TOMLDecodeError:
        value = spelt  # a bare word needs no quotes
    return name.strip().replace("-", "_"), value


def _columns(pairs: Iterable[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for pair in pairs:
        role, _, name = pair.partition("=")
        if not name:
            raise InputError(f"--column takes ROLE=NAME, as in id=Tag, not {pair!r}")
        columns.setdefault(role.strip().lower(), []).append(name)
    return columns
