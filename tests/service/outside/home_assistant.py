"""Runs Home Assistant's core and MQTT integration, and keeps its entities' states in a file.

    python home_assistant.py FOLDER PORT

Nothing that discovers devices or serves a page is loaded.
"""

import asyncio
import json
import sys
from pathlib import Path


async def main(folder, port):
    from homeassistant import bootstrap, config_entries, core, loader
    from homeassistant.setup import async_setup_component

    (folder / "configuration.yaml").write_text("")
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components.update({"http", "file_upload", "websocket_api"})
    await async_setup_component(hass, "homeassistant", {})
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="loopback",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        options={},
        source="user",
        version=1,
        minor_version=2,
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    while True:
        states = {s.name: {"state": s.state, **s.attributes} for s in hass.states.async_all()}
        (folder / "states.new").write_text(json.dumps(states))
        (folder / "states.new").replace(folder / "states.json")
        await asyncio.sleep(0.1)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
