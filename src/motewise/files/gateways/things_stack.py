"""The Things Stack 3, a LoRaWAN network server."""

from typing import ClassVar

from motewise.files.gateways.gateway import Gateway, Json


class ThingsStack(Gateway):
    """Its own broker speaks MQTT 3.1.1 at QoS 0, and accepts no other topics."""

    defaults: ClassVar[Json] = {
        "application": "",
        "reading_topic": "v3/{application}/devices/{id}/up",
        "poll_topic": "v3/{application}/devices/{id}/down/replace",
        "poll_payload": (
            '{"downlinks": [{"f_port": {port}, "frm_payload": "{command}", "priority": "NORMAL"}]}'
        ),
        "prefix": "",
        "value_path": "uplink_message.decoded_payload.{field}",
        "time_path": "received_at",
        "id_path": "",
        "protocol": "3.1.1",
        "qos": 0,
        "downlinks": 10,
    }
    usual_field = "temperature"
    qos_advice = "The Things Stack has no other; its storage integration keeps them"
    has_class_a = names_its_fields = True
