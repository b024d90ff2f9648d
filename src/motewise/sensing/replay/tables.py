"""The tables that a replay and a schedule share, each with the plain deadband as a rival."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.formatting import joined, with_unit
from motewise.readings.quantities import UNNAMED
from motewise.sensing.limits.estimates import alerts_from_readings
from motewise.sensing.limits.scoring import AlertScore, score_alerts
from motewise.sensing.replay.recording import Recording
from motewise.sensing.replay.rig import plain_deadbands
from motewise.sensing.replay.scores import Run, Runs, any_of, messages, sent_by

CENTER, ROUND_ROBIN, LEARN_TO_SENSE = "fusion-center", "round-robin", "learn-to-sense"
ON_CHANGE, PREDICTOR, TIMED, POLLED, EVEN = "on-change", "predictor", "timed", "polled", "even"
DEADBAND, EVERY_READING = "plain-deadband", "every-reading"
METHOD_NAMES = {
    CENTER: "the fusion center",
    ROUND_ROBIN: "round robin",
    LEARN_TO_SENSE: "Learn to Sense",
    ON_CHANGE: "reporting on change",
    PREDICTOR: "the predictor",
    TIMED: "timed reporting",
    POLLED: "polling",
    EVEN: "even intervals",
    DEADBAND: "a plain deadband",
}
A_TIE = 0.02
_COLUMNS = [
    "method",
    "polls_per_round",
    "rmse",
    "coverage",
    "messages_per_round",
    "quantity",
    "unit",
]


class Trial(NamedTuple):
    """What one method did on the later rounds."""

    runs: Runs
    polls: float = 0.0
    """A round. Each poll is a message, and so is its answer."""
    retunes: float = 0.0
    """Downlinks a round that changed a deadband."""

    @classmethod
    def of_polls(cls, runs: Runs) -> "Trial":
        return cls(runs, messages(any_of(sent_by(runs))))

    def first(self, rounds: int) -> "Trial":
        """The first rounds of a method that only polls."""
        return self.of_polls({name: run[:rounds] for name, run in self.runs.items()})


@dataclass(frozen=True)
class Scores:
    """How a method did on the later rounds. `rmse` and `coverage` are the first quantity's."""

    method: str
    """The headline's name in `table`."""
    polls_per_round: float
    rmse: float
    coverage: float
    """The share of unsent readings inside their 95% interval; NaN for Learn to Sense."""
    messages_per_round: float
    """Uplinks and downlinks together."""
    table: pd.DataFrame
    """method, polls_per_round, rmse, coverage, messages_per_round, quantity, unit."""
    alerts: pd.DataFrame
    """method, excursions, missed, false_alerts, delay_rounds, worst_delay_rounds, quantity."""
    history_rounds: int
    scored_rounds: int
    rival: Runs = field(repr=False)
    """What the plain deadband did."""
    recording: Recording = field(repr=False)

    @property
    def quantities(self) -> pd.DataFrame:
        """By quantity: unit, rmse, coverage, and deadband_rmse at the same number of messages."""
        own, rival = (
            self.table[self.table["method"] == name].set_index("quantity")
            for name in (self.method, DEADBAND)
        )
        return own[["unit", "rmse", "coverage"]].assign(deadband_rmse=rival["rmse"])

    def errors_in_words(self, column: str = "rmse") -> str:
        """A column of `quantities` for a sentence, each number with its unit and quantity."""
        words = [
            with_unit(row[column], row["unit"]) + f" for {name}" * (name != UNNAMED)
            for name, row in self.quantities.iterrows()
        ]
        return joined(words, len(words))

    def rival_in_words(self) -> str:
        """A sentence on the plain deadband, which says so where it wins."""
        scores = self.quantities
        wins = scores.index[scores["deadband_rmse"] < (1 - A_TIE) * scores["rmse"]]
        verdict = f"does better for {joined(list(wins))}, and gives" if len(wins) else "gives"
        if len(wins) == len(scores):
            verdict = "does better, with"
        errors = self.errors_in_words("deadband_rmse")
        return f"With as many messages, a plain deadband {verdict} {errors}."


def score(
    recording: Recording, trials: dict[str, Trial], headline: str, unseen: float = 0.0
) -> Scores:
    """Score the trials, and a plain deadband that sends as many messages as the headline.

    Real devices would send `unseen` messages a round beyond those replayed, and so would the rival.
    """
    sent = {
        method: recording.messages(sent_by(runs)) + polls + retunes
        for method, (runs, polls, retunes) in trials.items()
    }
    own, rows, alerts = trials[headline].runs, [], []
    held, errors = plain_deadbands(recording, own, sent[headline])
    for name, part in recording.parts.items():
        about = name, part.quantity.unit
        for method, (runs, polls, _) in trials.items():
            run = runs[name]
            rows.append((method, polls, run.rmse, run.coverage, sent[method] + unseen, *about))
        rows.append((DEADBAND, 0.0, errors[name], np.nan, sent[headline] + unseen, *about))
        if np.isfinite(limits := part.limits).any():
            everything = Run(part.truth, part.truth, np.isfinite(part.truth))
            for method, run in {
                headline: own[name],
                DEADBAND: held[name],
                EVERY_READING: everything,
            }.items():
                active = run.alerts
                if active is None:
                    active = alerts_from_readings(run.estimate, *limits)
                alerts.append([method, *score_alerts(part.truth, active, *limits), name])
    table = pd.DataFrame(rows, columns=_COLUMNS)
    alarms = pd.DataFrame(alerts, columns=["method", *AlertScore._fields, "quantity"])
    alarms[["delay_rounds", "worst_delay_rounds"]] /= recording.per_round
    past, later = (math.ceil(len(times) / recording.per_round) for times in recording.times)
    first = next(row for row in rows if row[0] == headline)
    return Scores(*first[:5], table, alarms, past, later, held, recording)


def by_sensor(recording: Recording, columns: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """A row for each sensor and quantity, from each quantity's `columns`."""
    frames = [
        recording.places.assign(**columns[name], quantity=name, unit=part.quantity.unit)
        for name, part in recording.parts.items()
    ]
    return pd.concat(frames, ignore_index=True)
