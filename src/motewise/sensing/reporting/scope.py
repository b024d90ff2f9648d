"""Which readings a reporting table is made for, and for what equipment.

Only levels get a deadband. One on a counter would hide its increments, one on rain would lose
amounts, and one on a door could miss a change. No stock device knows that an angle wraps. Batteries
and signals describe the device, and ride along with its messages.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError, listed, option
from motewise._runtime.progress import log
from motewise.files.gateways.zigbee2mqtt import ATTRIBUTES
from motewise.files.network import read_walls
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.readings.quantities import UNNAMED, Kind, describes_device
from motewise.readings.record import Record
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.readings.uplinks import frame_counts
from motewise.sensing.limits.table import Limits, require_clear_limits, with_limits
from motewise.sensing.replay.recording import LORAWAN, ZIGBEE, Equipment, Recording, history_rounds
from motewise.sensing.replay.scores import any_of
from motewise.sensing.replay.tables import LEARN_TO_SENSE, ON_CHANGE, PREDICTOR, TIMED
from motewise.sensing.reporting.bands import WATCHED_SECONDS
from motewise.sensing.reporting.catalogue import device_model, known_as
from motewise.sensing.reporting.design import MOST_LOSS, ReportingSettings

_MOST_SAMPLES, _FILLED = 10, 0.75
"""The most parts that a round is divided into, and the share of them that readings must fill."""

_FEWEST_ROUNDS = 24
"""A quantity with readings in fewer rounds of the history is left out, if another has so many."""


def read_scope(
    sensors: Source | None, readings: Readings, read: ReadOptions | None, chosen: ReportingSettings,
    limits: Limits | None, walls: Source | None = None, is_advice: bool = False,
) -> Recording:  # fmt: skip
    """The recording on which the chosen method is designed and scored."""
    table, given = read_rounds(sensors, readings, read)
    table, method, per_round = with_limits(table, limits, read), chosen.method, 1
    require_clear_limits(table, given)
    first = next(iter(given.values()))
    step, record = usual_step(seconds(first.times)), first.record
    if method == ON_CHANGE and not isinstance(readings, Rounds | Mapping):
        given, per_round = _finest(given, step)
    if is_unasked := method in (ON_CHANGE, PREDICTOR, TIMED):
        table, given = _in_scope(table, given, chosen)
    kit = _equipment(table, record, chosen, is_advice)
    if method == ON_CHANGE and UNNAMED in given and any(m.commands for m in kit.models.values()):
        raise InputError(
            "a device's settings are for named quantities; "
            f"say what these readings are, as in {option('quantity', 'temperature')}"
        )
    # Requests to Zigbee2MQTT will be written, so the table must hold for those devices too.
    may_be_zigbee = is_advice and method == ON_CHANGE and not (kit.radio or kit.is_joint)
    if may_be_zigbee and step <= WATCHED_SECONDS and any(known_as(q) in ATTRIBUTES for q in given):
        kit.models[""] = device_model(ZIGBEE)
    if method == PREDICTOR:
        kit.models.clear()
    barriers = None if walls is None else read_walls(walls, table, read)
    kit = kit if is_unasked else Equipment.polled(kit.loss * (method != LEARN_TO_SENSE))
    return Recording.of(table, given, chosen, kit, barriers, per_round)


def _equipment(
    sensors: pd.DataFrame, record: Record | None, chosen: ReportingSettings, is_advice: bool
) -> Equipment:
    """From what the user states, or else from the sensors table, or else from the record."""
    table, uplinks = sensors.set_index("id"), record.uplinks if record else None
    facts = record.devices if record else pd.DataFrame()
    facts = facts.reindex(index=table.index, columns=["model", "device"]).astype(str).fillna("")
    owner = facts["device"].where(facts["device"] > "", table.index)
    _, first, label = np.unique(owner, return_index=True, return_inverse=True)
    stated = table.reindex(columns=["model"])["model"].astype(str).fillna("")
    # A log's text never names a file to open.
    logged = facts["model"].mask(facts["model"].str.endswith(".toml"), "")
    names, models = stated.where(stated > "", chosen.device or logged), {}
    for name in sorted({*names, chosen.device or ""} - {""}):
        is_required = name == chosen.device or name.endswith(".toml")
        with suppress(*[] if is_required else [InputError]):
            models[name] = device_model(name)
    if strange := {*stated} - {"", *models}:
        log.warning(f"The catalogue has no model {listed(sorted(strange))}; it may take any rule.")
    radios = {models[name].radio for name in names if name in models}
    radio = LORAWAN if uplinks is not None or LORAWAN in radios else ZIGBEE * bool(radios)
    loss = np.full(len(table), chosen.loss or 0.0)
    if chosen.loss is None and uplinks is not None:
        counts = frame_counts(uplinks)
        if 2 * counts["heard"][counts["thinned"]].sum() > counts["heard"].sum():
            log.warning("The log has missed events, so its frame counters do not measure the loss.")
        else:
            loss = counts["loss"].reindex(owner).fillna(0).clip(upper=MOST_LOSS).to_numpy(float)
    return Equipment(
        first[label], loss, names.where(names.isin(models), "").to_numpy(), models, radio,
        radio == ZIGBEE if chosen.ack is None else chosen.ack, chosen.heartbeat,
        chosen.least_interval, is_advice,
    )  # fmt: skip


def _finest(given: dict[str, Rounds], step: float) -> tuple[dict[str, Rounds], int]:
    """The rounds divided, if the user chose long ones and readings fill the parts; and how often.

    A device decides at each of its own readings, however long a round is.
    """
    name, first = next(iter(given.items()))
    if not (record := first.record) or not record.step or first.on_change:
        return given, 1
    cells = max(first.frame.count().sum(), 1)
    parts = min(round(np.isfinite(record.readings[name].values).sum() / cells), _MOST_SAMPLES)
    finer = record.rounds(f"{round(1000 * step / parts)}ms") if parts > 1 and step > 0 else given
    is_filled = finer[name].frame.count().sum() > _FILLED * parts * cells
    return (finer, parts) if is_filled else (given, 1)


def _in_scope(
    table: pd.DataFrame, given: dict[str, Rounds], chosen: ReportingSettings
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """Without the quantities that get no rule, and the sensors that send only those."""
    live = {name: any_of(np.isfinite(own.values.T)) for name, own in given.items()}
    cut = history_rounds(given, chosen.history_share)
    enough = {
        name for name, own in live.items() if own[:cut].sum() >= _FEWEST_ROUNDS and own[cut:].any()
    }
    reasons = {}
    for name, own in given.items():
        if own.quantity.kind != Kind.LEVEL and chosen.method != TIMED:
            reasons[name] = (
                f"{name} is of the kind {own.quantity.kind}, and only levels get a deadband"
            )
        elif describes_device(name, own.values):
            reasons[name] = f"{name} describes the device"
        elif enough and name not in enough:
            reasons[name] = f"{name} has too few readings"
    why, kept = "; ".join(reasons.values()), {q: given[q] for q in given if q not in reasons}
    if not kept:
        raise InputError(f"no quantity can be given a reporting rule: {why}")
    if reasons:
        log.warning(f"Some quantities keep their present rules: {why}.")
    sends, has = (
        np.any([own.frame.notna().any() for own in some.values()], axis=0) for some in (given, kept)
    )
    if (record := next(iter(given.values())).record) and record.uplinks is not None:
        sends[:] = True
    if (others := sends & ~has).any():
        log.warning(
            f"{listed(table['id'][others])} send nothing that gets a rule, and are left out."
        )
    kept = {name: replace(own, frame=own.frame.loc[:, ~others]) for name, own in kept.items()}
    return table[~others].reset_index(drop=True), kept
