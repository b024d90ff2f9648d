"""A user's readings, cut into history and later rounds, and played to a fusion center."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.formatting import number
from motewise._runtime.progress import Advance, log, unseen
from motewise._runtime.settings import Settings, Share, as_share
from motewise._runtime.threads import checkpoint
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.readings.kinds import turns_between
from motewise.readings.quantities import Quantity
from motewise.readings.record import Record
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, errors_by_quantity, polls_in, usable
from motewise.sensing.center.reporting import RULES
from motewise.sensing.fusion.send_on_delta.logs import LONGEST_SKIP, resolution
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.learn_to_sense.tasks import inferred_positions
from motewise.sensing.limits.table import limits_of
from motewise.sensing.replay.scores import Run, Runs, any_of, last_readings, messages
from motewise.sensing.reporting.catalogue import DeviceModel
from motewise.sensing.series import TINY

ZIGBEE, LORAWAN = "zigbee", "lorawan"
_PLACE = ("id", "x", "y", "lon", "lat", "floor")
_LATTICE_ROUNDS, _SMALL_CHANGE = 2000, 0.1
_STEADY_BAND, _STEADY_LEVEL = 0.01, 10.0
"""A quantity that never changed gets this share of its value as a band, or of this if it is 0."""

_A_MISS = 1.1
"""A stated error counts as missed at this multiple of it."""

_SKEWED = 0.2
_ONE_SENSORS_SHARE, _FEWEST_TO_BLAME, _NEGLIGIBLE = 0.8, 5, 0.02


class RecordingSettings(Settings):
    """What every replay of a history shares."""

    budget: int | float | str | None = None
    """Polls or messages a round: a count, or a share of the sensors; 20% if unset."""
    history_share: Share = Field(0.6, gt=0, lt=1)
    """The early share of the rounds that is history. The rest is scored."""
    rounds: int | None = Field(None, ge=1)
    """The most rounds to score after the history; all if unset."""
    center: CenterSettings = Field(default_factory=CenterSettings)

    @field_validator("budget")
    @classmethod
    def _some_polls(cls, budget: Any) -> Any:
        if budget is not None and polls_in(budget, 1) == 0:
            raise ValueError("it must allow at least one reading a round")
        return budget

    def polls(self, sensors: int) -> int:
        """The budget as a count."""
        return polls_in(self.budget or USUAL_BUDGET, sensors)

    def messages(self, sensors: int) -> float:
        """The budget as a mean, which need not be whole."""
        amount = float(as_share(self.budget or USUAL_BUDGET))
        return amount * sensors if amount < 1 else float(self.polls(sensors))


def history_rounds(given: dict[str, Rounds], share: float) -> int:
    """How many rounds are history.

    If long outages would skew that, it is a share of the rounds with readings. An outage at the
    end of the history belongs to it.
    """
    live = any_of(np.isfinite(own.values).any(axis=1) for own in given.values())
    cut, rows = int(share * len(live)), np.flatnonzero(live)
    if abs((before := live[:cut].sum()) - share * len(rows)) > max(_SKEWED * len(rows), 2):
        return int(rows[int(share * len(rows))])
    return int(rows[before]) if before < len(rows) and rows[before] > cut + LONGEST_SKIP else cut


@dataclass(frozen=True)
class Equipment:
    """What is known of the devices behind a history. Each array has an entry for each sensor."""

    owners: Ints
    """The first sensor of the same device, since a device may have several probes."""
    loss: Floats
    """The share of its messages that do not arrive."""
    names: Array
    """Its model's name, which is empty if the catalogue does not have it."""
    models: dict[str, DeviceModel] = field(default_factory=dict)
    """By name. Under the empty name is the model that the others are assumed to be."""
    radio: str = ""
    """`ZIGBEE` or `LORAWAN` if there is evidence for one."""
    ack: bool = False
    heartbeat: float | None = None
    least_interval: float = 0.0
    """These two are the user's, in seconds."""
    is_advice: bool = False
    """Whether real devices are to follow the result, as with a schedule."""

    @classmethod
    def polled(cls, loss: Floats) -> Self:
        """Any sensor answers a poll, with all that it measures."""
        return cls(np.arange(len(loss)), loss, np.full(len(loss), ""))

    @property
    def devices(self) -> int:
        return len(np.unique(self.owners))

    @property
    def is_joint(self) -> bool:
        """Whether a device is known to send all of its readings whenever one is due."""
        return self.radio == LORAWAN or self.devices < len(self.owners)

    def which(self, is_so: Any) -> Bools:
        """The sensors for whose model the function `is_so` holds."""
        return np.isin(self.names, [name for name, model in self.models.items() if is_so(model)])

    def held(self, setting: str, values: Any, quantity: Quantity, otherwise: Any) -> Floats:
        """What each device can hold of `values`, or `otherwise` if it takes no such setting."""
        found = np.full(len(self.names), np.nan)
        for name, model in self.models.items():
            own = model.held(setting, values, quantity.name, quantity.unit)
            found = np.where((self.names == name) & np.isfinite(values), own, found)
        return np.where(np.isnan(found), otherwise, found)


@dataclass(frozen=True)
class Recording:
    """The rounds before `cut` may be learnt from. The later ones are scored.

    `past`, `later`, `history` and `truth` are those of the first quantity.
    """

    sensors: pd.DataFrame
    rounds: dict[str, Rounds]
    """By quantity, without error codes. What was logged on change is carried on."""
    cut: int
    logged: dict[str, Bools]
    """For each quantity that was logged on change, the cells that the log holds."""
    walls: pd.DataFrame | None
    equipment: Equipment
    record: Record | None
    """The readings behind the rounds, if they tell more than the rounds do."""
    per_round: int = 1
    """How many of these rounds make one of the user's. Counts of messages are for the user's."""

    @classmethod
    def read(
        cls, sensors: Source | None, readings: Readings, read: ReadOptions | None,
        chosen: RecordingSettings,
    ) -> Self:  # fmt: skip
        """For sensors that answer polls, on a link that loses nothing."""
        table, given = read_rounds(sensors, readings, read)
        return cls.of(table, given, chosen, Equipment.polled(np.zeros(len(table))))

    @classmethod
    def of(
        cls, table: pd.DataFrame, given: dict[str, Rounds], chosen: RecordingSettings,
        equipment: Equipment, walls: pd.DataFrame | None = None, per_round: int = 1,
    ) -> Self:  # fmt: skip
        total = len(next(iter(given.values())).frame)
        cut = history_rounds(given, chosen.history_share)
        end = cut + per_round * (chosen.rounds or total)
        rounds = {n: Rounds(r.like(usable(r.values))[:end], r.quantity) for n, r in given.items()}
        for quantity, true in rounds.items():
            frame = true.frame
            for part, use, least in ((frame[:cut], "history", 2), (frame[cut:], "score", 1)):
                if (found := int(part.notna().any(axis=1).sum())) < least:
                    of = f"of {quantity} " * (len(rounds) > 1)
                    raise InputError(
                        f"a history_share of {chosen.history_share:g} leaves {found} of the "
                        f"{total:,} rounds with readings {of}to use as {use}, and it takes "
                        f"{least}; give more readings, or change that setting"
                    )
        logs = {n: r.frame[:end].notna().to_numpy() for n, r in given.items() if r.on_change}
        if logs:
            log.info("The readings were logged on change, so errors are measured from that log.")
        record = next(iter(given.values())).record
        if record and record.uplinks is None:
            cells, held = (
                sum(np.isfinite(some[name].values).sum() for name in given.keys() & some)
                for some in (given, record.readings)
            )
            record = record if held > cells else None
        return cls(table, rounds, cut, logs, walls, equipment, record, per_round)

    @cached_property
    def parts(self) -> dict[str, Self]:
        """The recording of each quantity alone."""
        return {name: replace(self, rounds={name: own}) for name, own in self.rounds.items()}

    @cached_property
    def quantity(self) -> Quantity:
        return next(iter(self.rounds.values())).quantity

    @property
    def uplinks(self) -> pd.DataFrame | None:
        return self.record.uplinks if self.record else None

    @property
    def places(self) -> pd.DataFrame:
        """The sensors' ids, and what is known of where they are."""
        return self.sensors.filter(_PLACE)

    @cached_property
    def positions(self) -> Floats:
        """For Learn to Sense. If any is missing, sensors that read alike are taken to be near."""
        if "x" in self.sensors and self.sensors["x"].notna().all():
            return self.sensors[["x", "y"]].to_numpy(float)
        return inferred_positions(self.history)

    @cached_property
    def past(self) -> pd.DataFrame:
        return self.rounds[self.quantity.name].frame[: self.cut]

    @cached_property
    def later(self) -> pd.DataFrame:
        return self.rounds[self.quantity.name].frame[self.cut :]

    @cached_property
    def times(self) -> tuple[Floats, Floats]:
        """The past and the later rounds' times, in seconds."""
        return seconds(self.past.index), seconds(self.later.index)

    @cached_property
    def step(self) -> float:
        """The seconds that a round of the history usually takes."""
        return usual_step(self.times[0])

    @cached_property
    def truth(self) -> Floats:
        """The later readings (rounds, sensors)."""
        return np.array(self.later, float, order="C")

    @cached_property
    def history(self) -> Floats:
        """The past readings (rounds, sensors)."""
        return np.array(self.past, float, order="C")

    @cached_property
    def held(self) -> Floats:
        """What a receiver holds for each sensor at the end of the history."""
        return last_readings(self.history)

    @cached_property
    def resolution(self) -> Floats:
        """The least change that each sensor can show. A round's mean would hide it."""
        readings = self.history[-_LATTICE_ROUNDS:]
        if self.record and self.quantity.name in self.record.readings:
            rows = self.record.of(self.quantity.name)
            rows = rows[rows["quality"] == 0]
            is_past = rows["time"] <= self.past.index[-1]
            rows = rows[is_past | ~is_past.groupby(rows["id"]).transform("any")]
            rows = rows.assign(age=rows.groupby("id").cumcount(ascending=False))
            own = rows[rows["age"] < _LATTICE_ROUNDS].pivot(
                index="age", columns="id", values="value"
            )
            readings = own.reindex(columns=self.past.columns).to_numpy(float)
        return resolution(readings)

    @cached_property
    def has(self) -> Bools:
        """The sensors that ever have a reading of this quantity."""
        return np.asarray(self.rounds[self.quantity.name].frame.notna().any())

    @cached_property
    def listed(self) -> Bools:
        """The series that a table has a row for. A sensor that was never read has all its rows."""
        has = [part.has for part in self.parts.values()]
        return np.ravel(has | ~any_of(has))

    @cached_property
    def limits(self) -> Floats:
        """(2, n): each sensor's low and high limit, infinite where it has none."""
        return np.array(limits_of(self.sensors, self.quantity))

    @cached_property
    def spread(self) -> Floats:
        """Each sensor's standard deviation in the history, or the usual one if that is larger."""
        own = self.past.std()
        return own.fillna(0).clip(lower=own.median()).to_numpy()

    @cached_property
    def least_deadband(self) -> Floats:
        """The narrowest deadbands that the history can judge.

        A log on change hides what a narrower one would send, and a steady history shows nothing.
        """
        level = np.nanmedian(abs(self.history)) or _STEADY_LEVEL
        least = _STEADY_BAND * level * (self.spread < TINY * level)
        if self.quantity.name not in self.logged:
            return np.asarray(least)
        changes = self.past.diff().abs()
        return np.asarray(np.fmax(least, changes.where(changes > 0).quantile(_SMALL_CHANGE)))

    @cached_property
    def up(self) -> Bools:
        """(later rounds, sensors): who has a reading of any quantity."""
        return any_of(np.isfinite(part.truth) for part in self.parts.values())

    @cached_property
    def stacked(self) -> Floats:
        """(all rounds, series): each quantity's sensors, one quantity after another."""
        return np.hstack([own.frame.to_numpy(float) for own in self.rounds.values()])

    @cached_property
    def lost(self) -> Bools:
        """(all rounds, n): where a message would not arrive. Every method meets the same luck."""
        shape = self.cut + len(self.later), len(self.sensors)
        draws = np.random.default_rng(0).random(shape, np.float32)[:, self.equipment.owners]
        return np.asarray(draws < self.equipment.loss)

    @cached_property
    def frames(self) -> Ints:
        """(series): a number that the series share if one message carries them."""
        kit = self.equipment
        own = np.arange(len(self.sensors) * len(self.rounds)).reshape(len(self.rounds), -1)
        return np.where(
            kit.which(lambda model: model.frame_for_each_quantity), own, kit.owners
        ).ravel()

    def in_frames(self, marks: Iterable[Bools]) -> Bools:
        """(rounds, frames), from what each quantity sends; in the order of `frames`' numbers."""
        order = np.argsort(self.frames)
        starts = np.unique(self.frames[order], return_index=True)[1]
        return np.logical_or.reduceat(np.hstack([*marks])[:, order], starts, axis=1)

    def messages(self, marks: Iterable[Bools]) -> float:
        """The uplinks in one of the user's rounds, from what each quantity sends."""
        return self.per_round * messages(self.in_frames(marks))

    def first(self, rounds: int) -> Self:
        """The same, with only the first of the later rounds."""
        end = self.cut + rounds
        return replace(
            self, rounds={n: r.with_frame(r.frame[:end]) for n, r in self.rounds.items()}
        )

    def rehearsal(self, rounds: int) -> Self:
        """The history alone, with its last `rounds` as the later ones."""
        return replace(self.first(0), cut=self.cut - rounds)

    def fit(self, settings: CenterSettings) -> FusionCenter:
        """A fusion center that has seen the past, and knows of no deadband yet."""
        rules = [name for name in map(str, self.sensors) if name.casefold().startswith(RULES)]
        table = self.sensors.drop(columns=rules)
        return FusionCenter(table, self.first(0).rounds, walls=self.walls, **settings.model_dump())

    def note_misses(self, runs: Runs, stated: Any) -> None:
        """Warn if the `stated` error was missed, or if one sensor causes most of an error."""
        targets = errors_by_quantity(stated, runs)
        for name, run in runs.items():
            of = f" for {name}" * (len(runs) > 1)
            if (error := targets.get(name)) and run.rmse > _A_MISS * error:
                log.warning(
                    f"The stated error of {error:g}{of} was missed: it is {number(run.rmse)}."
                )
            errors = run.squared_errors().sum(axis=0)
            if run.rmse <= _NEGLIGIBLE * np.nanstd(run.truth):
                continue
            if len(errors) >= _FEWEST_TO_BLAME and errors.max() > _ONE_SENSORS_SHARE * errors.sum():
                log.warning(
                    f"Sensor {self.sensors['id'].iloc[errors.argmax()]!r} alone causes "
                    f"{errors.max() / errors.sum():.0%} of the squared error{of}. "
                    "If its readings are faulty, remove them."
                )

    def hear(self, center: FusionCenter, send: Callable[[int, Any], Any], advance: Advance) -> Runs:
        """What `center` makes of the later rounds.

        Given a round's number and time, `send` tells it what arrives. It returns who has sent, for
        each quantity or for them all.
        """
        shape = len(self.parts), *self.up.shape
        (sent, alerts), summary = np.zeros((2, *shape), bool), np.empty((*shape, 3))
        watched = [np.isfinite(part.limits).any() for part in self.parts.values()]
        for row, time in enumerate(self.later.index):
            checkpoint()
            sent[:, row] = send(row, time)
            for at, name in enumerate(self.parts):
                summary[at, row] = center.estimate(quantity=name).to_numpy()
                if watched[at]:
                    alerts[at, row] = center.alerts(quantity=name)["active"]
            advance(1)
        runs = {}
        for at, (name, part) in enumerate(self.parts.items()):
            truth, ends = part.truth, np.moveaxis(summary[at], 2, 0)
            mean, low, high = ends - turns_between(ends[0], truth, part.quantity.kind)
            own, covered = sent[at] & np.isfinite(truth), (low <= truth) & (truth <= high)
            runs[name] = Run(truth, mean, own, self.lost[self.cut :], covered, alerts[at])
        return runs

    def poll(
        self, fitted: FusionCenter, budget: int, advance: Advance = unseen, error: Any = None,
        due: Any = False,
    ) -> Runs:  # fmt: skip
        """Show the later rounds to a copy of `fitted`, which is told which sensors are up.

        It gets the readings that are `due` (rounds, sensors) unasked. It may poll `budget` more, or
        fewer if it then expects this `error`.
        """
        center, ids, sent = fitted.copy(), self.past.columns.to_numpy(object), self.up & due
        rows, lost = {name: row for row, name in enumerate(ids)}, self.lost[self.cut :]

        def send(row: int, time: Any) -> Any:
            def tell(sensors: Any) -> None:
                for name, part in self.parts.items():
                    arrived = np.where(lost[row], np.nan, part.truth[row])[sensors].tolist()
                    center.tell(time, dict(zip(ids[sensors], arrived, strict=True)), quantity=name)

            left, up = budget, None if self.up[row].all() else ids[self.up[row]]
            if sent[row].any() or not left:
                tell(sent[row] > lost[row])
            while left and (
                asked := [rows[one] for one in center.ask(time, left, up, error=error)]
            ):
                tell(asked)
                sent[row, asked], left = True, left - len(asked) if error else 0
            return sent[row]

        return self.hear(center, send, advance)
