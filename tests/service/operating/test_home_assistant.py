"""What Home Assistant is sent. `outside/check_home_assistant.py` shows what the real one does."""

import json

import pandas as pd


def test_classes_rounded_states_and_removed_entities(bench):
    _, peer = bench.start_broker(), bench.peer("homeassistant/#", "motewise/#")
    units = {"temperature": "degC", "pressure": "kPa", "soil_moisture": "%", "humidity": "kg"}
    sensors = pd.DataFrame({"id": ["a", "b", "c"]})
    settings = {"gateway": {"field": ",".join(units)}, "units": units, "interval": 0.2, "budget": 0}
    bench.service(sensors, home_assistant=True, **settings)

    def device(name):
        configs = [json.loads(message.payload) for message in peer.on("/config")]
        return [config for config in configs if config["device"]["name"] == name][-1]

    def alerts():
        return [part for key, part in device("a")["components"].items() if key.endswith("_alert")]

    def limit(high):
        act = {"id": "a", "by": "Ann", "quantity": "temperature", "alert_high": high}
        peer.send([("motewise/limit", act)])

    bench.wait_for(lambda: len(peer.on("/config")) == 4)
    parts = [part for part in device("a")["components"].values() if part["platform"] == "sensor"]
    assert [part.get("device_class") for part in parts] == [
        "temperature",
        "pressure",
        "moisture",
        None,
    ]
    for name, value in (("a", 20.1), ("b", 21.4)):
        peer.send([(f"motewise/sensors/{name}/reading", {"temperature": value})])
    key = next(key for key in device("c")["components"] if key.startswith("temperature"))
    topic = device("c")["state_topic"]
    state = bench.wait_for(lambda: (found := peer.last(topic)[key])["mean"] and found)
    assert [state[part] for part in ("mean", "low")] == [
        round(state[p], 1) for p in ("mean", "low")
    ]
    limit(30)
    assert bench.wait_for(alerts)[0]["device_class"] == "problem"
    limit(None)
    bench.wait_for(lambda: alerts() == [{"platform": "binary_sensor"}])
