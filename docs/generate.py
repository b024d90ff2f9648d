"""Writes settings.md and api.md from the source: `python docs/generate.py`."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import motewise
from motewise._runtime.settings import Settings
from motewise.alarm.plan.result import PlanSettings
from motewise.alarm.settings import AlarmSettings
from motewise.experiments.reproduce import ReproduceSettings
from motewise.plant.run import PlantSettings
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.learn_to_sense.settings import SamplerSettings
from motewise.sensing.maps.field import MapSettings
from motewise.sensing.replay.history import ReplaySettings
from motewise.sensing.replay.recording import RecordingSettings
from motewise.sensing.reporting.schedule import ScheduleSettings
from motewise.service.settings import EmulateSettings, LinkSettings, ServeSettings
from motewise.study.scenario import StudySettings

SECTIONS = {
    AlarmSettings: "alarm compare",
    PlanSettings: "alarm plan",
    CenterSettings: "FusionCenter",
    RecordingSettings: "Replays of a history",
    ReplaySettings: "sense replay",
    ScheduleSettings: "sense schedule",
    MapSettings: "sense map",
    SamplerSettings: "sense compare and sense train",
    PlantSettings: "plant",
    StudySettings: "study",
    ReproduceSettings: "reproduce",
    LinkSettings: "The broker",
    ServeSettings: "serve",
    EmulateSettings: "emulate",
}
SETTINGS_INTRODUCTION = """\
# Settings

A setting has one name everywhere. These three say the same:

| where | how |
|---|---|
| command line | `--set faults.dead=0.1 --set nnbb.hidden=[15,15]` |
| `--settings FILE.toml` | the lines `faults.dead = 0.1` and `nnbb.hidden = [15, 15]` |
| Python | `compare_alarms(faults={"dead": 0.1}, nnbb={"hidden": [15, 15]})` |

An option such as `--channels` wins over `--set`, which wins over the file. An unknown name or a
value out of range is an error. [Files](files.md) has the options for reading tables.
"""
API_INTRODUCTION = """\
# Python API

Every name here is imported from `motewise`. A table is a path or a pandas frame, and `**settings`
are those of [Settings](settings.md). Bad input raises `InputError`. Notes go to the logger
`motewise`; `logging.basicConfig(level="INFO")` shows them all. `help()` gives types and details.
"""


def link(group):
    title = SECTIONS[group]
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def setting_rows(group, prefix="", inherited=()):
    for name, field in group.model_fields.items():
        inner = field.annotation
        if name in inherited:
            continue
        if inner in SECTIONS:
            yield f"| `{prefix}{name}.*` | | See {link(inner)}. |"
        elif isinstance(inner, type) and issubclass(inner, Settings):
            yield from setting_rows(inner, f"{prefix}{name}.")
        else:
            default = field.get_default(call_default_factory=True)
            shown = (
                ""
                if default is None or field.is_required()
                else f"`{json.dumps(default, default=str)}`"
            )
            yield f"| `{prefix}{name}` | {shown} | {cell(field.description)} |"


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def settings_page():
    lines = [SETTINGS_INTRODUCTION]
    for group, title in SECTIONS.items():
        parent = next((base for base in group.__mro__[1:] if base in SECTIONS), None)
        rows = list(setting_rows(group, inherited=parent.model_fields if parent else ()))
        lines += [f"## {title}\n"]
        lines += [f"Those of {link(parent)}, and:\n"] if parent else []
        lines += ["| setting | default | meaning |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)


def call(name, function):
    """The signature without annotations, which `help` shows."""
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def summary(thing):
    return cell(inspect.getdoc(thing).split("\n\n")[0])


def result_parts(function):
    """The public parts of what a function returns, if that is a class of this package."""
    result = inspect.signature(function).return_annotation
    if not getattr(result, "__module__", "").startswith("motewise") or not inspect.isclass(result):
        return ""
    fields = dataclasses.fields(result) if dataclasses.is_dataclass(result) else ()
    names = dict.fromkeys([*(field.name for field in fields), *vars(result)])
    public = [f"`{name}`" for name in names if not name.startswith("_")]
    return f" Returns `{result.__name__}`: {', '.join(public)}."


def api_page():
    stub = Path(motewise.__file__).with_suffix(".pyi").read_text()
    lines = [API_INTRODUCTION]
    for title, imports in re.findall(r"^# (.*)\n((?:from .*\n)+)", stub, re.MULTILINE):
        lines.append(f"## {title}\n")
        for name in re.findall(r" as (\w+)", imports):
            thing = getattr(motewise, name)
            thing = getattr(thing, "py_func", thing)
            if inspect.isfunction(thing):
                lines.append(f"- `{call(name, thing)}`  \n  {summary(thing)}{result_parts(thing)}")
                continue
            lines.append(
                f"- `{name if name == 'InputError' else call(name, thing)}`  \n  {summary(thing)}"
            )
            for part in vars(thing):
                method = getattr(thing, part, None)
                if not part.startswith("_") and inspect.isroutine(method) and method.__doc__:
                    lines.append(f"  - `{call(part, method)}`: {summary(method)}")
        lines.append("")
    return "\n".join(lines)


PAGES = {"settings.md": settings_page, "api.md": api_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
