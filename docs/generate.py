"""Writes settings.md and api.md from the source: `python docs/generate.py`."""

import inspect
import json
import re
from pathlib import Path

import motewise
from motewise._runtime.settings import Settings
from motewise.sensing.replay.recording import RecordingSettings
from motewise.service.settings import LinkSettings

SECTIONS = {
    motewise.CenterSettings: "FusionCenter",
    RecordingSettings: "Replays of a history",
    motewise.ReplaySettings: "sense replay",
    motewise.ScheduleSettings: "sense schedule",
    motewise.MapSettings: "sense map",
    motewise.RadioSettings: "The radio",
    motewise.AlarmSettings: "alarm compare",
    motewise.ScoreSettings: "alarm score",
    motewise.PlanSettings: "alarm plan",
    motewise.PlantSettings: "plant",
    motewise.StudySettings: "study",
    LinkSettings: "The broker",
    motewise.ServeSettings: "serve",
    motewise.EmulateSettings: "emulate",
    motewise.SamplerSettings: "sense compare and sense train",
    motewise.ReproduceSettings: "reproduce",
}
MADE_BY_USERS = ("FusionCenter", "Service", "PollingEnv")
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

Every name here is imported from `motewise`. `help()` gives its keywords or fields, and an example.
A table is a path or a pandas frame. Further keywords are [settings](settings.md). Bad input raises
`InputError`. Notes go to the logger `motewise`; `logging.basicConfig(level="INFO")` shows them all.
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
    """The name with its positional parameters. `help` shows the rest."""
    parameters = inspect.signature(function).parameters.values()
    names = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    return f"`{name}({', '.join(one for one in names if one != 'self')})`"


def summary(thing):
    return cell(inspect.getdoc(thing).split("\n\n")[0])


def api_section(names):
    """A line for each function and each class that users make, then the other classes' names."""
    lines, others = [], []
    for name in names:
        thing = inspect.unwrap(getattr(motewise, name))
        thing = getattr(thing, "py_func", thing)
        if inspect.isfunction(thing) or name in MADE_BY_USERS:
            lines.append(f"- {call(name, thing)}: {summary(thing)}")
        else:
            others.append(f"`{name}`")
    return [*lines, "", f"Classes: {', '.join(others)}.", ""]


def api_page():
    stub = Path(motewise.__file__).with_suffix(".pyi").read_text()
    lines = [API_INTRODUCTION]
    for title, imports in re.findall(r"^# (.*)\n((?:from .*\n)+)", stub, re.MULTILINE):
        lines += [f"## {title}\n", *api_section(re.findall(r" as (\w+)", imports))]
    return "\n".join(lines)


PAGES = {"settings.md": settings_page, "api.md": api_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
