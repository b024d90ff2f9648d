"""The real Home Assistant. It is large, so this is no part of the default run:

tests/service/outside/install.sh home-assistant
pytest tests/service/outside/check_home_assistant.py
"""

import json
import subprocess
from pathlib import Path

import pandas as pd

from motewise.service import sinks

ODD = "{{ 1 / 0 }} küche/2"


def test_entities_appear_and_go_unavailable_with_the_service(bench):
    broker, peer, file = bench.start_broker(), bench.peer(), bench.folder / "states.json"
    script = Path(__file__).with_name("home_assistant.py")
    sensors = pd.DataFrame({"id": ["hall", ODD], "alert_high_co2": [1000, None]})
    options = ["--home-assistant", "--field", "temperature,co2", "--interval", 0.5, "--budget", 0]
    options += ["--set", "units.temperature=°C", "--set", "units.co2=ppm"]
    service = bench.serve(sensors, *options)
    bench.start([bench.tool("home-assistant/bin/python"), "-P", script, bench.folder, broker.port])

    def entities():
        return json.loads(file.read_text()) if file.exists() else {}

    def wait_for(expected, **values):
        def holds():
            if values:
                peer.send([("motewise/sensors/hall/reading", values)])
            return {name: entities().get(name, {}).get("state") for name in expected} == expected

        bench.wait_for(holds, 0.2)

    calm = {"hall co2 alert": "off", "hall Fault": "off", "motewise Problem": "off"}
    wait_for(calm | {"hall temperature estimate": "21.5"}, temperature=21.5, co2=640)
    estimate = entities()["hall co2 estimate"]
    assert (estimate["unit_of_measurement"], estimate["device_class"]) == ("ppm", "carbon_dioxide")
    assert estimate["low"] <= 640 <= estimate["high"]
    assert f"{ODD} co2 estimate" in entities()
    assert len(entities()) == 8
    wait_for({"hall co2 alert": "on", f"{ODD} Fault": "on"}, temperature=21.6, co2=1400)
    assert entities()[f"{ODD} Fault"]["faults"] == ["silent"]
    service.kill()
    service.wait()
    wait_for(dict.fromkeys(entities(), "unavailable"))
    service = bench.serve(sensors[:1], *options)
    wait_for({"hall temperature estimate": "22.0", f"{ODD} Fault": None}, temperature=22, co2=700)
    wait_for({"hall co2 alert": "off"}, temperature=22.1, co2=710)
    wait_for({"hall co2 alert": "unknown"})
    service.kill()
    service.wait()
    bench.serve(sensors[["id"]][:1], *options)
    wait_for({"hall co2 alert": None, "hall co2 estimate": "720.0"}, temperature=22.2, co2=720)


def test_each_device_class_fits_its_units(bench):
    script = """if True:
        import sys, tomllib
        from homeassistant.components.sensor import const
        for name, known in tomllib.load(sys.stdin.buffer).items():
            units = {const.AMBIGUOUS_UNITS.get(unit, unit) or None for unit in known["units"]}
            assert units <= const.DEVICE_CLASS_UNITS[name], name
            allowed = const.DEVICE_CLASS_STATE_CLASSES[name]
            assert known.get("state_class", "measurement") in allowed, name
    """
    table = Path(sinks.__file__).with_name("device_classes.toml").read_bytes()
    subprocess.run(
        [bench.tool("home-assistant/bin/python"), "-Pc", script], input=table, check=True
    )
