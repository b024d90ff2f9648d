"""The gateways by name, and the settings that choose one."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic import model_validator

from motewise._runtime.errors import unknown
from motewise.files.gateways.chirpstack import ChirpStack
from motewise.files.gateways.gateway import Gateway
from motewise.files.gateways.layout import MessageLayout
from motewise.files.gateways.things_stack import ThingsStack
from motewise.files.gateways.zigbee2mqtt import Zigbee2MQTT

GATEWAYS = {
    "json": Gateway,
    "zigbee2mqtt": Zigbee2MQTT,
    "chirpstack": ChirpStack,
    "things-stack": ThingsStack,
}


@lru_cache
def writer_of(*keys: str) -> str | None:
    """The name of the gateway whose events have these keys, if there is one."""
    for name, kind in GATEWAYS.items():
        if kind.marks and all({*keys} & {*some.split()} for some in kind.marks):
            return name
    return None


class GatewaySettings(MessageLayout):
    """Topics and payloads. The defaults are plain JSON's, and a preset replaces some.

    >>> GatewaySettings.parse({"preset": "zigbee2mqtt"}).poll_topic
    '{application}/{id}/get'
    """

    def gateway(self) -> Gateway:
        """A gateway of the preset's kind, which has heard nothing yet."""
        return GATEWAYS[self.preset](self)

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            values = {"preset": values}
        if (preset := str(values.get("preset", "json"))) not in GATEWAYS:
            raise ValueError(unknown("gateway", preset, GATEWAYS))
        return {**GATEWAYS[preset].defaults, **values}
