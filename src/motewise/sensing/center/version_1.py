"""The data of a version 1 center, rewritten as version 2."""

from typing import Any

import numpy as np

from motewise._runtime.arrays import Array
from motewise.files.archive import Facts
from motewise.readings.error_codes import UNBOUNDED, find_error_codes
from motewise.readings.quantities import Quantity
from motewise.sensing.fusion.fitting.fit import HORIZON_MARGIN
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.limits.rule import AlertState
from motewise.sensing.quality.stuck import Repeats

_RENAMED = {
    "bend": "curvature", "doubt": "mean_variance", "floor": "base", "jumps": "changes",
    "links": "cross", "moves": "corrections", "readings": "received", "tilt": "persistence",
}  # fmt: skip


def upgrade(facts: Facts, arrays: dict[str, Array]) -> tuple[Facts, dict[str, Array]]:
    """The migration for `load_archive`."""
    engine, sensors = _unpacked(facts["engine"], arrays), {"id": ["str", facts["ids"]]}
    for name, column in zip(("x", "y", "lon", "lat"), arrays["places"].T, strict=False):
        sensors[name] = ["float64", column]
    _add_what_the_rounds_show(engine)
    for track in engine["tracks"]:
        _rearrange(track)
    count = len(facts["ids"])
    series = {
        "quantity": Quantity()._asdict(),
        "engine": engine,
        "limits": np.outer(UNBOUNDED, np.ones(count)),
        "alerts": AlertState.none(count)._asdict(),
        "true_history": True,
    }
    time = facts["time"] and [facts["time"], facts["zone"]]
    polls = {key: engine[key] for key in ("costs", "pollable")}
    return {"sensors": sensors, "walls": None, "time": time, "quantities": [series]} | polls, {}


def _add_what_the_rounds_show(engine: Facts) -> None:
    rounds = np.vstack([engine["history"], *engine["recent"]])[:, 1:]
    rounds[errors := find_error_codes(rounds)] = np.nan
    if errors.any():  # the model may have learnt them
        engine["next_fit"] = engine["rounds"]
    count = rounds.shape[1]
    runs, _ = Repeats.none(count).after(rounds, engine["settings"]["stuck_after"])
    engine["repeats"] |= {"repeats": runs.repeats, "changes": runs.changes}
    engine["ledger"] |= dict.fromkeys(("coded", "recheck"), np.zeros(count, bool))
    engine["ranges"] = Ranges.none(count).after(rounds)._asdict()
    engine["layout"], engine["bounds"] = _one_floor(engine), UNBOUNDED
    engine["silence"] = None


def _rearrange(track: Facts) -> None:
    model, ahead, belief = track["model"], track["ahead"], track["ahead"]["belief"]
    state = {"mean": belief["state"], "covariance": belief["spread"]}
    track["prediction"] = {"state": state, "readings": ahead, "cross": ahead["cross"]}
    zeros, wild = np.zeros(len(ahead["mean"])), belief["wildness"]
    habits = {"volatility": belief["unrest"], "signs": belief["echoes"]}
    track["adaptation"] = belief | {"habits": habits | {"runs": zeros, "bias": zeros}}
    track["outliers"] = wild and wild | {"age": zeros, "reading": zeros * np.nan}
    track |= {"trend": {"level": zeros, "swing": zeros}, "idle": 0.0}
    # A full fit made the slow layer last for 0.75 of its rounds, and a sketch knew its means.
    rounds = round(1 / (0.75 * model["rates"][0])) if model["mean_variance"].any() else 0
    model |= {
        "layout": _one_floor(model),
        "rounds": rounds,
        "horizons": np.array([HORIZON_MARGIN]),
    }


def _one_floor(record: Facts) -> Facts:
    return {
        "positions": record["positions"],
        "floors": np.zeros(len(record["positions"]), np.int64),
    }


def _unpacked(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return [_unpacked(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "parts" in node:
        return {_RENAMED.get(k, k): _unpacked(v, arrays) for k, v in node["parts"].items()}
    return arrays[node.get("rows", node)["array"]]
