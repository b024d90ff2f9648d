"""How a network should report: on change, by a predictor, by its clocks, or when polled."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from motewise._runtime.arrays import Ints
from motewise._runtime.errors import InputError
from motewise._runtime.formatting import percent, with_unit
from motewise._runtime.progress import Advance, unseen
from motewise._runtime.settings import Seconds, Share
from motewise.files.gateways.zigbee2mqtt import LONGEST_INTERVAL
from motewise.readings.rounds import MEAN_MONTH, usual_step
from motewise.readings.times import DAY
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import errors_by_quantity, pollable_column
from motewise.sensing.fusion.send_on_delta.devices import Devices
from motewise.sensing.fusion.send_on_delta.predictor import REPORT
from motewise.sensing.limits.table import SIDES
from motewise.sensing.replay.recording import Recording, RecordingSettings
from motewise.sensing.replay.rig import Fleet, Rig, bracket
from motewise.sensing.replay.scores import any_of, pooled
from motewise.sensing.replay.tables import ON_CHANGE, POLLED, PREDICTOR, TIMED, Trial
from motewise.sensing.reporting.bands import (
    even_devices,
    in_steps,
    latest,
    scaled,
    shared_out,
    without,
)
from motewise.sensing.reporting.budget import AIM, OVER, UNDER, BudgetKeeper
from motewise.sensing.reporting.forecasts import with_predictor
from motewise.sensing.reporting.timetable import Clocks, split_budget

MOST_LOSS = 0.9
_TRIED_SHARE, _FEWEST_TO_TRY, _QUICK_TRIAL = 0.4, 12, 72
_RECENT_SHARE, _FEWEST_RECENT, _LONGEST_WEEK = 1 / 3, 100, 2100
"""The part of the history whose activity the later rounds are expected to have."""

_ROUNDED_UP = 1.05
"""The share of the budget that clocks may take, so that it is a whole number of sensors."""

_OVER_HEARTBEATS, _MOST_FINER = 1.15, 1.6
"""The least messages over those of the heartbeats alone, and the most that `_finer` gives."""

_RANGE, _FINEST = 300.0, 4
_MARGIN = 0.87
"""A stated error is aimed at by this share, since later rounds may be busier."""

_UNTRIED_GAIN, _USUAL_GAIN = 0.95, 0.8
"""The center's error over that of holding the last value: at worst, and as a rule."""

_SCREENED, _USUAL_AGE, _SHARED_PATTERNS, _CLOCKS_CHANCE = 400, 3, 0.1, 0.12
"""Clocks are tried if the steps, less their main patterns, have this share of a band's square."""


class ReportingSettings(RecordingSettings):
    """What replays and schedules share."""

    method: str
    error: PositiveFloat | dict[str, PositiveFloat] | None = None
    """The RMS error to aim for, or one for each quantity; a budget then caps the messages."""
    heartbeat: Seconds | None = Field(None, gt=0)
    """Every sensor's heartbeat, such as "1h"; if unset, each gets its own."""
    least_interval: Seconds = Field(10.0, gt=0)
    """The least time between a device's reports on change, if its model allows so little."""
    device: str | None = None
    """The model of the sensors that name none: one of the catalogue, or a `.toml` file."""
    loss: Share | None = Field(None, ge=0, le=MOST_LOSS)
    """The share of messages that are lost; if unset, what frame counters show, or none."""
    ack: bool | None = None
    """Whether a device learns of a lost report and sends again; if unset, only on Zigbee."""
    patience: float = Field(3.0, ge=1, le=1000)
    """No timed interval is much longer than this many times the even one."""
    validation_rounds: int = Field(450, ge=12)
    """The most rounds at the end of the history on which the choices are tried."""


class Design(NamedTuple):
    """Either a fleet of devices with deadbands, or clocks."""

    reports: str
    exact: Fleet
    """Before the deadbands are rounded, since scaling them would magnify that."""
    clocks: Clocks | None = None
    even: Clocks | None = None
    """The clocks before they were improved."""
    finer: float = 1.0
    """How many times more reports on change a device sends by measuring between rounds."""
    heartbeats: float = 0.0
    """The messages a round that the heartbeats take even if nothing changes."""
    is_bounded: bool = False
    """Whether even the widest bands and longest intervals would pass the budget."""

    def fleet(self, recording: Recording, factor: float = 1) -> Fleet:
        """The devices with deadbands that they can hold."""
        return scaled(self.exact, factor, recording)

    def within(self, recording: Recording, budget: int) -> "Design":
        """The same way of reporting, for another budget."""
        if self.clocks:
            return self._replace(clocks=_free_clocks(recording, self.reports, budget))
        return self._replace(exact=within_budget(recording, self.exact, budget))

    def play(
        self,
        recording: Recording,
        center: FusionCenter,
        advance: Advance = unseen,
        budget: float | None = None,
    ) -> Trial:
        """The later rounds. A fleet leaves `center` at their end, and keeps to any `budget`."""
        if self.clocks:
            return self.clocks.play(recording, center, advance)
        parts, count = recording.parts, recording.equipment.devices
        keeper = (
            BudgetKeeper(budget / recording.per_round, count, recording.step) if budget else None
        )
        center.set_reporting(fleet := self.fleet(recording))
        rig, downlinks, is_due = Rig(recording, fleet), 0, False
        ids, memories = recording.past.columns.to_numpy(object), rig.start()

        def send(row: int, time: Any) -> Any:
            nonlocal rig, downlinks, is_due, fleet
            played = rig.play([recording.cut + row], memories)
            for (name, part), own in zip(parts.items(), played, strict=True):
                readings, news = part.truth[row], own.sent[0] & ~recording.lost[recording.cut + row]
                told = np.isnan(readings) | news & (own.reports is None)
                center.tell(time, dict(zip(ids[told], readings[told], strict=True)), quantity=name)
                if own.reports is not None:
                    packed = [
                        REPORT.pack(*one) for one in own.reports[0, news].astype(int).tolist()
                    ]
                    center.tell_reports(
                        time, dict(zip(ids[news], packed, strict=True)), quantity=name
                    )
            if is_due:  # only now is the first round with the new deadbands open
                center.set_reporting(fleet)
            sent = [own.sent for own in played]
            is_due = False
            if keeper and recording.up[row].any() and keeper.count(recording.in_frames(sent).sum()):
                old, fleet, is_due = fleet, self.fleet(recording, keeper.factor), True
                rig = Rig(recording, fleet)
                downlinks += any_of(
                    np.not_equal(fleet[q][:2], old[q][:2]).any(axis=0) for q in old
                ).sum()
            return np.vstack(sent)

        runs = recording.hear(center, send, advance)
        return Trial(runs, retunes=recording.per_round * int(downlinks) / len(recording.later))

    def table(self, recording: Recording, factor: float = 1) -> pd.DataFrame:
        """A row for each sensor and each quantity that it has. Times are in seconds."""
        step, kit = usual_step(np.concatenate(recording.times)), recording.equipment
        ids, fleet, frames = recording.sensors["id"], self.fleet(recording, factor), []
        for name, part in recording.parts.items():
            (deadband, heartbeat, offsets), stock = np.full((2, 3, len(ids)), np.nan)
            if clocks := self.clocks:
                heartbeat[clocks.timed] = step * clocks.timetable.intervals
                offsets[clocks.timed] = (
                    step * clocks.timetable.offsets if clocks.aligned else np.nan
                )
                reports = np.where(clocks.timed, TIMED, POLLED)
            else:
                own = fleet[name]
                deadband, heartbeat, stock = *own[:2], stock if own.stock is None else own.stock
                reports = np.where(np.isinf(deadband), TIMED, self.reports)
            limits = np.where(np.isnan(stock[:2]), part.limits, stock[:2])
            table = recording.sensors[["id"]].assign(
                quantity=name,
                unit=part.quantity.unit,
                reports=reports,
                deadband=deadband,
                heartbeat=heartbeat.round(6),
                offset=offsets.round(6),
                least_interval=stock[2],
                every=pd.Series(heartbeat / step).map(lambda one: _span(one, step), "ignore").array,
                **dict(zip(SIDES, limits, strict=True)),
                resolution=part.resolution.round(9),
                loss=kit.loss.round(4),
                device=ids.to_numpy()[kit.owners],
                model=kit.names,
                radio=kit.radio,
            )
            frames.append(table.replace([np.inf, -np.inf], np.nan))
        return pd.concat(frames, ignore_index=True)[recording.listed].reset_index(drop=True)

    def remarks(self, recording: Recording, settings: ReportingSettings, sent: float) -> list[str]:
        """Sentences on what differs from the request: the method, or the messages `sent`."""
        kit = recording.equipment
        loss = float(kit.loss.mean())
        words = [f"{percent(loss)} of the messages are taken to be lost."] * (loss > 0)
        if self.clocks:
            beaten = f"On this history, {self.reports} readings beat reports on change."
            return words + [beaten] * (self.reports != settings.method)
        budget = settings.messages(kit.devices)
        stated = f"budget of {with_unit(budget, '')}"
        if settings.error and settings.budget is None:
            return words
        if self.heartbeats > budget:
            words.append(
                f"The heartbeat alone takes {with_unit(self.heartbeats, '')} messages a round, "
                f"which exceeds the {stated}. Raise the budget, or set a longer heartbeat."
            )
        elif sent > OVER * budget and self.is_bounded:
            words.append(
                f"The {stated} was passed, as the bands and heartbeats are at their bounds."
            )
        elif sent > OVER * budget:
            words.append(
                f"The {stated} was passed, as the later rounds were busier. "
                "A larger share of history fits the table to them."
            )
        elif sent < UNDER * budget and not settings.error:
            words.append(f"The later rounds did not use up the {stated}.")
        return words


def _span(rounds: float, step: float) -> str:
    """A number of rounds as a length of time, such as `4 h 30 min`."""
    months = round(step / MEAN_MONTH)
    if months and abs(step - months * MEAN_MONTH) < 2.5 * DAY and step % (7 * DAY):
        return f"{rounds * months:g} month{'s' * (rounds * months > 1)}"
    days, hours, minutes, *_ = pd.Timedelta(seconds=(total := round(rounds * step, 6))).components
    parts = {"d": days, "h": hours, "min": minutes, "s": total % 60}
    return " ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)


def design(recording: Recording, chosen: ReportingSettings) -> Design:
    """The best way to report by the chosen method, judged on the history alone."""
    count, method = len(recording.sensors), chosen.method
    trial = _trial(recording, chosen.validation_rounds)
    kit, parts = recording.equipment, recording.parts.values()
    if method == TIMED and chosen.error:
        raise InputError("timed reports cannot aim for a stated error; give them a budget")
    # Only a deadband or a heartbeat guards a limit, and no known model keeps a timetable.
    is_free = not (kit.radio or kit.is_joint or any(np.isfinite(p.limits).any() for p in parts))
    if method == TIMED and is_free:
        best = even = split_budget(recording, chosen.polls(count))
        if trial:
            best = even.improved(trial, trial.fit(chosen.center), chosen.patience)
        return Design(TIMED, {}, best, even)
    own, budget = _with_deadbands(recording, chosen), chosen.messages(kit.devices)
    if chosen.error:
        return _for_error(recording, trial, chosen, own)
    trial = _trial(recording, min(chosen.validation_rounds, _QUICK_TRIAL))
    if (
        trial
        and method == ON_CHANGE
        and is_free
        and recording.per_round == 1
        and recording.frames.max() < count
        and budget >= max(1, count * recording.step / LONGEST_INTERVAL * bool(kit.models))
        and _clocks_have_a_chance(recording, own.fleet(recording))
    ):
        return _best_of_all(recording, trial, chosen, own)
    return own


def _recent_rows(recording: Recording) -> Ints:
    """The rounds of the history whose activity the later ones are expected to have."""
    rows = np.flatnonzero(recording.rehearsal(recording.cut).up.any(axis=1))
    wanted = max(min(int(_RECENT_SHARE * len(rows)), len(latest(recording)[0])), _FEWEST_RECENT)
    # Whole weeks or days, since some of their parts are busier than others.
    day, week = (max(round(days * DAY / recording.step), 1) for days in (1, 7))
    cycle = week if week < min(len(rows), _LONGEST_WEEK) else day
    return rows[-(math.ceil(wanted / cycle) * cycle + 1) :]


def _rate(recording: Recording, rows: Ints, fleet: Fleet) -> float:
    """The messages a round in some `rows` of the history."""
    return float(recording.per_round * Rig(recording, fleet).frames(rows).sum() / (len(rows) - 1))


def within_budget(recording: Recording, fleet: Fleet, budget: float, finer: float = 1) -> Fleet:
    """The fleet with all deadbands scaled to stay within `budget` on the recent history.

    If the heartbeats alone take most of that or more, wider bands would save next to nothing. The
    bands may then add a little to the heartbeats, and are no narrower than the budget alone asks.
    """
    sent, aim = partial(_rate, recording, _recent_rows(recording)), AIM * budget
    floor = _OVER_HEARTBEATS * sent(without(scaled(fleet, _RANGE, recording), "deadband"))

    def is_enough(factor: float) -> bool:
        tried = scaled(fleet, factor, recording)
        changes = sent(without(tried, "heartbeat")) if finer > 1 or floor > aim else 0
        return sent(tried) + (finer - 1) * changes <= max(aim, floor) and finer * changes <= aim

    factor = bracket(is_enough, 1 / _RANGE, _RANGE)[1]
    # A band far below a sensor's resolution could not be widened again by any sensible factor.
    return {
        name: own.scaled(
            np.maximum(factor, recording.parts[name].resolution / _FINEST / own.deadband)
        )
        for name, own in fleet.items()
    }


def _finer(recording: Recording, rows: Ints, fleet: Fleet) -> float:
    """How many times more reports on change are sent by devices that measure between rounds.

    Leaving out every other round shows how much one halving of the step adds. Ten samples a round
    add about twice as much.
    """
    rig = Rig(recording, without(scaled(fleet, 1, recording), "heartbeat"))
    whole, *halves = (rig.frames(some).sum() + 1 for some in (rows, rows[::2], rows[1::2]))
    power = 2 * np.clip(np.log10(recording.step / recording.equipment.least_interval), 0, 1)
    return float(np.clip((whole / np.mean(halves)) ** power, 1, _MOST_FINER))


def _trial(recording: Recording, most: int) -> Recording | None:
    """The history alone, cut again; None if it is too short to tell the choices apart."""
    trial = recording.rehearsal(min(int(_TRIED_SHARE * recording.cut), most))
    for part in trial.parts.values():
        past, later = (np.isfinite(one).any(axis=1).sum() for one in (part.history, part.truth))
        if min(past, later) < _FEWEST_TO_TRY:
            return None
    return trial


def _with_deadbands(recording: Recording, chosen: ReportingSettings) -> Design:
    kit, fleet = recording.equipment, {}
    budget = chosen.messages(kit.devices)
    # Each quantity's share, if they changed independently.
    share = min(budget / kit.devices / recording.per_round, 0.999)
    share = 1 - (1 - share) ** (1 / len(recording.parts))
    for name, part in recording.parts.items():
        devices = even_devices(part, share)._replace(loss=float(kit.loss.mean()), ack=kit.ack)
        if chosen.method == PREDICTOR:
            devices = with_predictor(part, devices, share)
        fleet[name] = shared_out(part, devices, share, chosen.method == TIMED)
    # Devices that join after the history need their share of the budget too.
    rows = _recent_rows(recording)
    had = recording.rehearsal(recording.cut).up[rows].sum(axis=0) > _FEWEST_TO_TRY
    budget *= min(had.sum() / recording.up.any(axis=0).sum(), 1) or 1
    first, fleet, finer = fleet, within_budget(recording, fleet, budget), 1.0
    # A history that is finer than the rounds, or was logged on change, already holds the samples.
    is_sampled = recording.per_round == 1 and not recording.logged and len(rows) >= _FEWEST_TO_TRY
    if kit.is_advice and is_sampled and chosen.method == ON_CHANGE:
        finer = _finer(recording, rows, fleet)
        fleet = within_budget(recording, first, budget, finer)
    is_timed = all(np.isinf(own.deadband).all() for own in fleet.values())
    sent, widest = partial(_rate, recording, rows), scaled(fleet, _RANGE, recording)
    return Design(
        TIMED if is_timed else chosen.method, fleet, finer=finer,
        heartbeats=sent(without(widest, "deadband")),
        is_bounded=finer * sent(widest) > AIM * budget,
    )  # fmt: skip


def _for_error(
    recording: Recording, trial: Recording | None, chosen: ReportingSettings, usual: Design
) -> Design:
    """Scale each quantity's deadbands to its error, allowing for what the center will gain."""
    targets = errors_by_quantity(chosen.error, usual.exact)

    def fitted(gains: dict[str, float]) -> Fleet:
        fleet = dict(usual.exact)
        for name, error in targets.items():
            part = recording.parts[name]
            wanted = _MARGIN * error / gains[name]
            fleet[name] = _widest(part, fleet[name], wanted)
        return fleet

    fleet = fitted(dict.fromkeys(targets, _UNTRIED_GAIN))
    if trial:
        runs = usual._replace(exact=fleet).play(trial, trial.fit(chosen.center)).runs
        held = {name: _held_error(recording.parts[name], fleet[name]) for name in targets}
        gains = {name: runs[name].rmse / held[name] if held[name] else 1.0 for name in targets}
        fleet = fitted({name: float(np.clip(gain, 0.5, 1.5)) for name, gain in gains.items()})
    if chosen.budget is not None:
        for name, capped in usual.exact.items():
            if np.greater(capped[:2], fleet[name][:2]).any():
                fleet[name] = capped
    return usual._replace(exact=fleet)


def _widest(recording: Recording, devices: Devices, error: float) -> Devices:
    def is_too_wide(factor: float) -> bool:
        return _held_error(recording, devices.scaled(factor)) > error

    return devices.scaled(bracket(is_too_wide, 1 / _RANGE, _RANGE)[0])


def _held_error(recording: Recording, devices: Devices) -> float:
    times, history = latest(recording)
    played = in_steps(devices, recording).play(times, history)
    misses = np.where(played.sent, 0, history - played.middle)
    return float(np.sqrt(np.nanmean(misses**2)))


def _clocks_have_a_chance(recording: Recording, fleet: Fleet) -> bool:
    """Whether what the sensors do not share of their changes is small beside the deadbands."""
    for name, part in recording.parts.items():
        history = latest(part)[1][-_SCREENED:]
        steps = np.nan_to_num(history[_USUAL_AGE:] - history[:-_USUAL_AGE])
        shared = 1 + int(_SHARED_PATTERNS * min(steps.shape))
        own = (np.linalg.svd(steps, compute_uv=False)[shared:] ** 2).sum() / steps.size
        if own > _CLOCKS_CHANCE * np.mean(fleet[name].deadband ** 2):
            return False
    return True


def _best_of_all(
    recording: Recording, trial: Recording, chosen: ReportingSettings, own: Design
) -> Design:
    """Clocks or polls, if they beat the deadbands clearly and for every quantity in the trial."""
    center, count = trial.fit(chosen.center), len(recording.sensors)
    budget = int(np.clip(chosen.messages(count) * _ROUNDED_UP, 1, count))
    clocks = {reports: _free_clocks(recording, reports, budget) for reports in (TIMED, POLLED)}
    # In a calm trial, the deadbands would lose by sending far less than the clocks.
    rows = np.arange(trial.cut - 1, recording.cut)
    factor = bracket(lambda f: _rate(trial, rows, own.fleet(trial, f)) <= budget, 1 / _RANGE, 1)[1]
    equal = own._replace(exact=own.fleet(trial, factor))
    held = Rig(trial, equal.exact).held()
    runs = {TIMED: clocks[TIMED].play(trial, center).runs}
    # Learning silence is the slow part, and it is spared where clocks are not even close.
    if any(runs[TIMED][name].rmse >= _USUAL_GAIN * held[name].rmse for name in held):
        return own
    if budget > 1 and pollable_column(recording.sensors).all():
        runs[POLLED] = clocks[POLLED].play(trial, center).runs
    best = min(runs, key=lambda reports: pooled(runs[reports], held).rmse)
    rival = equal.play(trial, center.copy()).runs
    is_better = all(runs[best][name].rmse <= rival[name].rmse for name in held)
    if not (is_better and pooled(runs[best], held).clearly_beats(pooled(rival, held))):
        return own
    return Design(best, {}, clocks[best], clocks[best])


def _free_clocks(recording: Recording, reports: str, budget: int) -> Clocks:
    """Timers that nobody has set in step, or polls, for `budget` messages a round."""
    timed = np.full(len(recording.sensors), reports == TIMED)
    split = (budget, 0) if reports == TIMED else (0, max(budget // 2, 1))
    return replace(Clocks.even(recording, timed, *split), aligned=False)
