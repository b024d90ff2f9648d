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
    marks = ("end_device_ids",)
    paths: ClassVar[dict[str, str]] = {
        "identity": "end_device_ids.dev_eui",
        "name": "end_device_ids.device_id",
        "model": "uplink_message.version_ids.model_id",
        "application": "end_device_ids.application_ids.application_id",
        "time": "uplink_message.received_at",
        "frame_counter": "uplink_message.f_cnt",
        "spreading_factor": "uplink_message.settings.data_rate.lora.spreading_factor",
        "bandwidth": "uplink_message.settings.data_rate.lora.bandwidth",
        "frequency": "uplink_message.settings.frequency",
        "payload": "uplink_message.frm_payload",
        "port": "uplink_message.f_port",
        "region": "uplink_message.version_ids.band_id",
        "receptions": "uplink_message.rx_metadata",
        "gateway": "gateway_ids.gateway_id",
        "snr": "snr",
    }
    usual_field = "temperature"
    qos_advice = "The Things Stack has no other; its storage integration keeps them"
    has_class_a = names_its_fields = describes_senders = True
