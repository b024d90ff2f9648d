"""ChirpStack 4, a LoRaWAN network server."""

from typing import Any, ClassVar

from motewise.files.gateways.gateway import Found, Gateway, Json, find


class ChirpStack(Gateway):
    """Each uplink names its device's EUI and class."""

    defaults: ClassVar[Json] = {
        "application": "",
        "reading_topic": "application/{application}/device/{id}/event/up",
        "poll_topic": "application/{application}/device/{id}/command/down",
        "poll_payload": (
            '{"devEui": "{id}", "confirmed": false, "fPort": {port}, "data": "{command}", '
            '"expiresAt": "{expires}"}'
        ),
        "value_path": "object.{field}",
        "time_path": "rxInfo.0.nsTime|time",
        "id_path": "deduplicationId",
        "ids": "lowercase",
        "downlinks": 10,
    }
    usual_field = "temperature"
    qos_advice = "Set `qos = 1` under `[integration.mqtt]` in ChirpStack"
    has_class_a = names_its_fields = describes_senders = True

    def describe(self, document: Any, units: dict[str, str]) -> Found:
        """Class A is the default, which Protocol Buffers may leave out."""
        if not (device := find(document, "deviceInfo")):
            return Found(units)
        is_awake = device.get("deviceClassEnabled") in ("CLASS_B", "CLASS_C")
        return Found(
            units, is_awake, identity=bytes.fromhex(device.get("devEui", "")).hex() or None
        )
