#!/usr/bin/env bash
# Installs Zigbee2MQTT, ntfy and Mailpit under build/tools, for the tests. With `home-assistant`, that
# too (630 MB).
# It needs micromamba. The fake radio replaces internal modules, so the versions are pinned.
set -euo pipefail
tools="$(cd "$(dirname "$0")/../../.." && pwd)/build/tools"
mkdir -p "$tools"

environment() {
  [ -d "$tools/$1/conda-meta" ] ||
    micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "${@:2}"
}

environment notify ntfy mailpit
environment node nodejs=22.22.3
PATH="$tools/node/bin:$PATH" npm install --prefix "$tools/zigbee2mqtt" --silent --ignore-scripts \
  --no-package-lock --no-audit --no-fund --save-exact zigbee2mqtt@2.14.1

if [ "${1:-}" = home-assistant ]; then
  environment home-assistant python=3.14 pip
  "$tools/home-assistant/bin/python" -m pip install --quiet \
    homeassistant==2026.12.4 paho-mqtt==2.1.0 aiohasupervisor
fi
