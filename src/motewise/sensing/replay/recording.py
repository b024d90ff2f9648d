"""A user's readings, cut into history and later rounds, and played to a fusion center."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError
from motewise._runtime.progress import Advance, log, unseen
from motewise._runtime.settings import Settings, Share, as_share
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.readings.quantities import Quantity
from motewise.readings.record import Record
from motewise.readings.rounds import Rounds, usual_step
from motewise.readings.times import seconds
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.inputs import USUAL_BUDGET, polls_in, usable
from motewise.sensing.center.reporting import RULES
from motewise.sensing.fusion.send_on_delta.logs import LONGEST_SKIP, resolution
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.learn_to_sense.tasks import inferred_positions
from motewise.sensing.limits.table import limits_of
from motewise.sensing.replay.equipment import Equipment
from motewise.sensing.replay.policies import CenterPolicy, play_rounds
from motewise.sensing.replay.scores import Runs, any_of

_PLACE = ("id", "x", "y", "lon", "lat", "floor")
_LATTICE_ROUNDS, _SMALL_CHANGE = 2000, 0.1
_STEADY_BAND, _STEADY_LEVEL = 0.01, 10.0
"""A quantity that never changed gets this share of its value as a band, or of this if it is 0."""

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
        return cls.of(*read_rounds(sensors, readings, read), chosen, None)

    @classmethod
    def of(
        cls, table: pd.DataFrame, given: dict[str, Rounds], chosen: RecordingSettings,
        walls: pd.DataFrame | None, per_round: int = 1,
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
            cells = sum(np.isfinite(own.values).sum() for own in given.values())
            held = sum(
                np.isfinite(own.values).sum() for n, own in record.readings.items() if n in given
            )
            record = record if held > cells else None
        return cls(table, rounds, cut, logs, walls, Equipment.plain(len(table)), record, per_round)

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
        if (level := np.nanmax(self.history)) == np.nanmin(self.history):
            return np.full(len(self.sensors), _STEADY_BAND * (abs(level) or _STEADY_LEVEL))
        if self.quantity.name not in self.logged:
            return np.zeros(len(self.sensors))
        changes = self.past.diff().abs()
        return changes.where(changes > 0).quantile(_SMALL_CHANGE).fillna(0).to_numpy()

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
        return np.where(kit.which(attrgetter("frame_for_each_quantity")), own, kit.owners).ravel()

    def in_frames(self, marks: Bools) -> Bools:
        """(rounds, frames), from the series that are sent; in the order of `frames`' numbers."""
        order = np.argsort(self.frames)
        starts = np.unique(self.frames[order], return_index=True)[1]
        return np.logical_or.reduceat(marks[:, order], starts, axis=1)

    def messages(self, runs: Runs) -> float:
        """The uplinks that `runs` take in one of the user's rounds."""
        sent = self.in_frames(np.hstack([run.sent for run in runs.values()]))
        return self.per_round * int(np.count_nonzero(sent)) / len(sent)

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

    def note_worst_sensor(self, runs: Runs) -> None:
        """Warn if a score is mostly one sensor's, as it is when that sensor failed."""
        for name, run in runs.items():
            errors = run.squared_errors().sum(axis=0)
            if run.rmse <= _NEGLIGIBLE * np.nanstd(run.truth):
                continue
            if len(errors) >= _FEWEST_TO_BLAME and errors.max() > _ONE_SENSORS_SHARE * errors.sum():
                log.warning(
                    f"Sensor {self.sensors['id'].iloc[errors.argmax()]!r} alone causes "
                    f"{errors.max() / errors.sum():.0%} of the squared error"
                    f"{f' in {name}' * (len(runs) > 1)}. If its readings are faulty, remove them."
                )

    def play(
        self,
        fitted: FusionCenter,
        budget: int,
        advance: Advance = unseen,
        *,
        error: float | dict[str, float] | None = None,
        due: Bools | None = None,
    ) -> Runs:
        """Show the later rounds to a copy of `fitted`, which is told which sensors are up.

        It gets the readings that are `due` (rounds, sensors) unasked, and may poll `budget` more.
        """
        policy, rounds = CenterPolicy(fitted, budget, error), [p.later for p in self.parts.values()]
        unasked = np.zeros_like(self.up) if due is None else due
        tried, lost = np.zeros_like(self.up), self.lost[self.cut :]

        def radio(row: int, sensors: Ints, up: Bools, asked: bool) -> Bools:
            tried[row, sensors] |= up
            return np.asarray(up & ~lost[row, sensors])

        play_rounds(policy, rounds, advance, pollable=self.up, unasked=unasked, radio=radio)
        return {
            name: policy.watch.run(name, part.truth, tried & np.isfinite(part.truth), lost)
            for name, part in self.parts.items()
        }
