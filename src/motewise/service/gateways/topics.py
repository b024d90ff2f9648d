"""Sensors' ids in topics. An id stays text: it never becomes a wildcard or a level of its own."""

import re
from urllib.parse import quote, unquote

from motewise.service.gateways.presets import GatewaySettings

_NEVER_IN_TOPICS = r"+#\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff"
_IN_A_LEVEL = re.compile(f"[{_NEVER_IN_TOPICS}/%$]")
_IN_A_PATH = re.compile(rf"[{_NEVER_IN_TOPICS}]|^\$")


def level(name: str) -> str:
    """A name as one level of a topic."""
    return _escaped(name, _IN_A_LEVEL)


def topic_for(settings: GatewaySettings, template: str, name: str = "{id}") -> str:
    """A template's topic for one sensor."""
    name = name.lower() if settings.ids == "lowercase" else name
    spelt = _escaped(name, _IN_A_PATH if settings.ids == "path" else _IN_A_LEVEL)
    return template.replace("{application}", settings.application).replace("{id}", spelt)


def subscription(settings: GatewaySettings, template: str) -> str:
    """The filter that matches a template for any id."""
    levels = topic_for(settings, template).split("/")
    at = next(index for index, part in enumerate(levels) if "{id}" in part)
    rest = ["#"] if settings.ids == "path" else ["+", *levels[at + 1 :]]
    return "/".join([*levels[:at], *rest])


def sender_of(settings: GatewaySettings, topic: str) -> str | None:
    """The id whose readings would come on `topic`, if there is one."""
    before, after = topic_for(settings, settings.reading_topic).split("{id}")
    name = topic[len(before) : len(topic) - len(after)]
    name = name if settings.ids == "path" else unquote(name)
    is_ignored = settings.ignored_topics and settings.ignored_topics.search(topic)
    fits = name and name == name.strip() and not is_ignored
    return name if fits and topic_for(settings, settings.reading_topic, name) == topic else None


def _escaped(name: str, special: re.Pattern[str]) -> str:
    return special.sub(lambda match: quote(match[0], safe=""), name)
