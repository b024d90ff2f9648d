"""How a function becomes a command, whose options reach its job as keywords."""

import inspect
import tomllib
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from motewise._runtime.errors import InputError
from motewise.cli.terminal import Output, show
from motewise.files.options import ReadOptions

Command = Callable[..., Output | None]

_parameter = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)

app = typer.Typer(
    help="Alarms and sensing for wireless sensor networks. Start with `motewise study`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

JOB_ARGUMENTS = {
    *("sensors", "readings", "hazards", "new_hazards", "log", "snapshot", "candidates", "read"),
    *("scheme", "schemes", "methods", "samplers", "policy", "resume", "quick"),
    *("gateways", "links", "walls", "limits", "keep", "receiver", "traffic", "plan", "now"),
    *("apply", "baseline", "out", "threads", "scheduler", "stop"),
}
"""The jobs take these beside their settings, so no setting can have their names."""


class Option(NamedTuple):
    """One of the kind `bool` is a flag, and a list may be repeated."""

    usage: str
    """As `--help` shows it, such as `--ca-file FILE`. An argument has no dashes."""
    kind: Any
    help: str
    keyword: str = ""
    """The job's keyword or dotted setting, if it is not `name`."""
    default: Any = None
    """With None, the job's own default holds. With `...`, the option is required."""

    @property
    def name(self) -> str:
        return self.usage.split()[0].strip("-").replace("-", "_")

    def within(self, group: str) -> "Option":
        """The same option, for a setting in a group."""
        return self._replace(keyword=f"{group}.{self.keyword or self.name}")

    def parameter(self) -> inspect.Parameter:
        flag, _, metavar = self.usage.partition(" ")
        least = 1 if self.name == "threads" else None
        about = typer.Option(flag, metavar=metavar or None, help=self.help, min=least)
        if not flag.startswith("-"):
            about = typer.Argument(metavar=metavar, help=self.help)
        kind = Annotated[self.kind | None, about]  # type: ignore[name-defined]
        # The mark keeps `from` and its like from being Python's keywords.
        return _parameter(f"{self.name}_", default=self.default, annotation=kind)


class Given(dict[str, Any]):
    """A job's keywords: those of `--settings`, then of `--set`, then of the other options."""

    inputs: list[Path]

    def protect(self, outputs: Iterable[str | Path | None], folder: Path = Path()) -> None:
        """Refuse, before any work, an output that is an input or that could not be written."""
        from motewise.files.writing import refuse_overwrite

        refuse_overwrite((folder / name for name in outputs if name), self.inputs)


def add_group(name: str, help: str) -> typer.Typer:
    """The commands that start with `motewise NAME`."""
    app.add_typer(group := typer.Typer(no_args_is_help=True), name=name, help=help)
    return group


def command(
    group: typer.Typer, *options: Option, allowed: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Add a function to `group` as the command of its name. Its `Output` is printed.

    The function's first parameter takes the `Given` keywords. Its others take the values of the
    `options` of their names, which the job then does not get. Of the `JOB_ARGUMENTS`, only the
    `allowed` ones may be given as settings.
    """

    def add(function: Command) -> Command:
        _, *own = inspect.signature(function).parameters

        def run(context: typer.Context, **values: Any) -> None:
            for word in context.args:  # Typer's own message would quote a URL with its secret
                extra = "a URL" if "://" in word else repr(word)
                raise InputError(f"{extra} belongs to no option; an option takes only one value")
            named = {one.keyword or one.name: values[f"{one.name}_"] for one in options}
            mine = [named.pop(name) for name in own]
            named.pop("json", None)
            if output := function(_gather(named, allowed), *mine):
                show(output, values.get("json_"))

        context = _parameter("context", annotation=typer.Context)
        run.__dict__["__signature__"] = inspect.Signature(
            [context, *map(Option.parameter, options)]
        )
        about = inspect.getdoc(function) or ""
        group.command(
            function.__name__.rstrip("_"),
            help=about,
            short_help=about.partition("\n")[0],
            context_settings={"allow_extra_args": True},
        )(run)
        return function

    return add


def _gather(named: dict[str, Any], allowed: Collection[str]) -> Given:
    from motewise._runtime.settings import merged
    from motewise.files.source import is_url
    from motewise.files.toml import read_toml

    if named.get("readings") and not is_url(named["readings"]):
        named["readings"] = Path(named["readings"])
    inputs = [value for value in named.values() if isinstance(value, Path)]
    file, assignments = named.pop("settings", None), named.pop("set", None) or ()
    stated = merged(read_toml(file) if file else {}, dict(map(_assignment, assignments)))
    if misplaced := JOB_ARGUMENTS.intersection(stated).difference(allowed):
        raise InputError(f"unknown setting {min(misplaced)!r}; see this command's --help")
    if isinstance(preset := stated.get("gateway"), str):  # or an option of the group would drop it
        stated["gateway"] = {"preset": preset}
    # Some jobs have no default for their sensors.
    chosen = {name: one for name, one in named.items() if one is not None or name == "sensors"}
    given = Given(merged(stated, chosen))
    if "read.columns" in named:
        columns = _columns(named["read.columns"] or ())
        given["read"] = ReadOptions(**given.get("read", {}) | {"columns": columns})
    given.inputs = inputs
    return given


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, spelt = text.partition("=")
    if not equals or "://" in name:  # a URL is never quoted, as it may hold a secret
        raise InputError("--set takes NAME=VALUE, as in seed=3")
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
