"""ChirpStack 4, a LoRaWAN network server. Logs of version 3 are read too."""

import json
from typing import Any, ClassVar

from motewise.files.gateways.documents import Json, Leaf, find
from motewise.files.gateways.gateway import Found, Gateway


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
    marks = (
        "deviceInfo devEUI devEui dev_eui deviceName device_name",
        "deviceInfo rxInfo rx_info object objectJSON margin devAddr applicationID",
    )
    # Version 4 comes first, then version 3, then the tables of their PostgreSQL integration.
    paths: ClassVar[dict[str, str]] = {
        "identity": "deviceInfo.devEui|devEUI|devEui|dev_eui",
        "name": "deviceInfo.deviceName|deviceName|device_name",
        "model": "deviceInfo.deviceProfileName|deviceProfileName|device_profile_name",
        "application": "deviceInfo.applicationName|applicationName|application_name",
        "time": "publishedAt",
        "frame_counter": "fCnt|f_cnt",
        "spreading_factor": "txInfo.modulation.lora.spreadingFactor"
        "|txInfo.loRaModulationInfo.spreadingFactor|txInfo.dataRate.spreadFactor"
        "|tx_info.modulation.lora.spreadingFactor",
        "bandwidth": "txInfo.modulation.lora.bandwidth|txInfo.loRaModulationInfo.bandwidth"
        "|txInfo.dataRate.bandwidth|tx_info.modulation.lora.bandwidth",
        "data_rate": "dr|txInfo.dr",
        "frequency": "txInfo.frequency|tx_info.frequency|frequency",
        "payload": "data",
        "region": "regionConfigId",
        "receptions": "rxInfo|rx_info",
        "gateway": "gatewayId|gatewayID|mac",
        "snr": "snr|loRaSNR",
    }
    addresses = "[0-9a-fA-F]{16}"
    usual_field = "temperature"
    qos_advice = "Set `qos = 1` under `[integration.mqtt]` in ChirpStack"
    has_class_a = names_its_fields = describes_senders = True

    def decoded(self, document: Any) -> Json:
        """Version 3 may give the decoder's output as text."""
        if found := super().decoded(document):
            return found
        text = find(document, "objectJSON") or find(document, "object")
        return (isinstance(text, str) and json.loads(text)) or {}

    def describe(self, document: Any, units: dict[str, str]) -> Found:
        """Class A is the default, which Protocol Buffers may leave out."""
        found, device = super().describe(document, units), find(document, "deviceInfo")
        is_awake = device.get("deviceClassEnabled") in ("CLASS_B", "CLASS_C") if device else None
        return found._replace(on_demand=is_awake)

    def readings_in(self, document: Any) -> list[Leaf]:
        """A status event tells the battery's level, unless it says that it cannot."""
        if "margin" not in document:
            return super().readings_in(document)
        unknown = document.get("batteryLevelUnavailable") or document.get("externalPowerSource")
        return [] if unknown else [("battery (%)", document.get("batteryLevel"), None)]
