"""The predictor of a schedule or a replay as C, with a self-test on the recorded readings."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import InputError
from motewise.files.writing import PathLike
from motewise.firmware.sources import Export, c_name, write_export
from motewise.sensing.fusion.send_on_delta import predictor as model
from motewise.sensing.fusion.send_on_delta.devices import Devices, Memory
from motewise.sensing.replay.history import Replay
from motewise.sensing.reporting.schedule import Schedule

_TESTED_SENSORS, _TESTED_ROUNDS = 8, 250
_LONGEST_HEARTBEAT = 2**32 - 1


def export_predictor(result: Schedule | Replay, folder: PathLike) -> list[Export]:
    """Write C99 for the devices of a result whose method is "predictor", one set a quantity.

    >>> import motewise, tempfile
    >>> readings = motewise.built_in_plant()[1].iloc[:80, :4]
    >>> schedule = motewise.schedule_reports(None, readings, method="predictor")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [export.files[1].suffix for export in export_predictor(schedule, folder)]
    ['.c']
    """
    if result.method != "predictor" or result.design is None:
        raise InputError(f"the result's method is {result.method!r}, so it has no predictor")
    exports: list[Export] = []
    ids = result.recording.sensors["id"].tolist()
    for quantity, devices in result.design.fleet(result.recording).items():
        own, part, name = devices.predictor, result.recording.parts[quantity], c_name(quantity)
        assert own is not None
        name += "_predictor" + f"_{len(exports)}" * any(e.name.startswith(name) for e in exports)
        beats = np.minimum(own.beats(devices.heartbeat), _LONGEST_HEARTBEAT)
        rules = [own.bands(devices.deadband), beats, own.cycle_steps, own.limits]
        vectors = _vectors(devices, part.times[1][:_TESTED_ROUNDS], part.truth[:_TESTED_ROUNDS])
        whole = {"rules": np.column_stack(rules), "cycles": own.cycle, "hidden": own.hidden}
        whole |= {"output": own.output, "paths": model.PATHS[:, 1:], "spans": model.SPANS}
        values = {key: array.astype(np.int64) for key, array in whole.items()} | {
            "kind": "predictor", "ids": ids, "channels": 0, "slots": 0, "model": model,
            "own": own, "vectors": vectors, "label": part.quantity.label, "odds": devices.odds,
        }  # fmt: skip
        export = write_export(values, Path(folder), name, "_sensors.c")
        constants = 4 * (len(rules) + 1 + model.KNOTS)  # those of one sensor
        exports.append(
            replace(export, flash_bytes=export.flash_bytes and export.flash_bytes + constants)
        )
    return exports


def _vectors(devices: Devices, times: Floats, readings: Floats) -> Ints:
    """Rows of a sensor, a round, a reading, whether it is sent, and the last report's numbers."""
    own = devices.predictor
    assert own is not None
    # The device counts rounds from zero, so earlier times move on by whole periods.
    rounds = own.rounds(times)
    rounds = rounds - min(rounds[0], 0) // own.period * own.period
    played = devices.play(times, readings, Memory.blank(readings.shape[1]))
    assert played.reports is not None
    busiest = np.argsort(-played.sent.sum(axis=0), kind="stable")[:_TESTED_SENSORS]
    place, row = np.nonzero(np.isfinite(readings[:, busiest]).T)
    at = row, busiest[place]
    columns = [at[1], rounds[row], own.counts(readings[at]), played.sent[at], played.reports[at]]
    return np.column_stack(columns).astype(np.int64)
