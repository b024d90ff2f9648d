"""The data of a version 1 center, rewritten as version 2."""

from typing import Any

from motewise._runtime.arrays import Array
from motewise.files.archive import Facts

_RENAMED = {
    "bend": "curvature", "doubt": "mean_variance", "echoes": "residuals", "floor": "base",
    "links": "cross", "moves": "corrections", "tilt": "persistence", "unrest": "sensor_volatility",
}  # fmt: skip


def upgrade(facts: Facts, arrays: dict[str, Array]) -> tuple[Facts, dict[str, Array]]:
    """The migration for `load_archive`."""
    engine, sensors = _unpacked(facts["engine"], arrays), {"id": ["str", facts["ids"]]}
    for name, column in zip(("x", "y", "lon", "lat"), arrays["places"].T, strict=False):
        sensors[name] = ["float64", column]
    for track in engine["tracks"]:
        ahead, belief = track["ahead"], track["ahead"]["belief"]
        state = {"mean": belief["state"], "covariance": belief["spread"]}
        track["prediction"] = {"state": state, "readings": ahead, "cross": ahead["cross"]}
        track["adaptation"], track["outliers"] = belief, belief["wildness"]
    time = facts["time"] and [facts["time"], facts["zone"]]
    quantity = {"name": "value", "unit": "", "engine": engine}
    return {"sensors": sensors, "time": time, "quantities": [quantity]}, {}


def _unpacked(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return [_unpacked(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "parts" in node:
        return {_RENAMED.get(k, k): _unpacked(v, arrays) for k, v in node["parts"].items()}
    return arrays[node.get("rows", node)["array"]]
