"""Each numeric or comparative claim in the NNBB paper's prose, beside what is measured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from motewise.experiments.nnbb_cases import FULL_LENGTH, SHAPES, Case, Design, Measured
from motewise.experiments.nnbb_evidence import (
    Part,
    Rate,
    below,
    convergence,
    part,
    quoted,
    still_rising,
)
from motewise.experiments.verdicts import CLAIM, QUESTION, alike, apart, combined
from motewise.report.nnbb_plots import SERIES_STYLES

NOT_TESTED = "not tested"
_WIDE = "a 2 x 15 network with scaled input and a low learning rate"
Claims = Iterator[tuple[str, Sequence[Part]]]


@dataclass(frozen=True)
class _Bench:
    """The measurements, with one of MAB's two schedules standing for the paper's MAB."""

    design: Design
    measured: Mapping[Case, Measured]
    mab: str = "mab"

    @property
    def rivals(self) -> dict[str, str]:
        return {"MAB": self.mab, "random": "random"}

    def rate(self, series: str, devices: int, channels: int, reach: float = 3) -> Rate:
        case = Case(series, devices, channels, reach, self.design.alarms)
        return Rate(100 * self.measured[case].success, frozenset([case]))

    def lead(self, rival: str, devices: int, channels: int, reach: float = 3) -> Rate:
        """NNBB's success less a rival's."""
        network = devices, channels, reach
        return self.rate("nnbb", *network) - self.rate(rival, *network)

    def shape_case(self, series: str, channels: int) -> Case:
        return Case(series, 40, channels, 3, self.design.shape_alarms)

    def shape_rate(self, series: str, channels: int, half: int | None = None) -> Rate:
        """Success in figure 8, or over one half of a run in figure 9."""
        case = self.shape_case(series, channels)
        one = self.measured[case]
        halves = np.array_split(one.curves, 2, axis=1)
        success = one.success if half is None else halves[half].mean(axis=1)
        return Rate(100 * success, frozenset([case]))


def _name(series: str) -> str:
    return SERIES_STYLES[series].label


def _describe(case: Case) -> str:
    return f"{_name(case.series)} at N={case.devices}, M={case.channels}, lambda {case.reach:g}"


def _on_devices(bench: _Bench) -> Claims:
    rate, lead, mab, rivals = bench.rate, bench.lead, bench.mab, bench.rivals
    for name, series, percent in (("NNBB", "nnbb", 7), ("MAB", mab, 25)):
        few, many = rate(series, 10, 4), rate(series, 60, 4)
        claim = f"From 10 to 60 devices on 4 channels, {name} loses {percent}%"
        yield claim, [quoted(few - many, few, percent)]
    every = {"NNBB": "nnbb", **rivals}.items()
    falls = [part(name, rate(one, 10, 5) - rate(one, 60, 5)) for name, one in every]
    yield "Every scheme succeeds less with 60 devices than with 10 (M=5)", falls
    growth = [
        part(f"{name} M={m}", lead(rival, 60, m) - lead(rival, 10, m))
        for name, rival in rivals.items()
        for m in (2, 4, 5)
    ]
    yield "NNBB's lead over MAB and random selection grows from 10 to 60 devices", growth
    for devices, percent in ((20, 9), (60, 20)):
        claim = f"With {devices} devices on 5 channels, NNBB is {percent}% above MAB"
        yield claim, [quoted(lead(mab, devices, 5), rate(mab, devices, 5), percent)]
    behind = {f"N={n}": rate(mab, n, 2) - rate("nnbb", n, 2) for n in (10, 20)}
    claim = "On 2 channels with up to 20 devices, MAB"
    yield f"{claim} beats NNBB", [part(*one) for one in behind.items()]
    yield f"{claim} and NNBB are close", [part(*one, alike) for one in behind.items()]
    yield "On 2 channels with 60 devices, NNBB beats MAB", [part("lead", lead(mab, 60, 2))]


def _on_channels(bench: _Bench) -> Claims:
    rate, lead, channels = bench.rate, bench.lead, bench.design.channels
    for name, rival in bench.rivals.items():
        claim = f"With 60 devices, NNBB beats {name} on any number of channels"
        yield claim, [part(f"M={m}", lead(rival, 60, m)) for m in channels]
    for name, series, percent in (("NNBB", "nnbb", 30), ("MAB", bench.mab, 13)):
        few, many = rate(series, 60, 2), rate(series, 60, 6)
        claim = f"From 2 to 6 channels with 60 devices, {name} gains {percent}%"
        yield claim, [quoted(many - few, few, percent)]
    gains = [part(name, lead(one, 60, 6) - lead(one, 60, 2)) for name, one in bench.rivals.items()]
    yield "NNBB gains more from those channels than MAB and random selection do", gains
    for name, rival in bench.rivals.items():
        claim = f"From 20 to 60 devices, NNBB loses less than {name}"
        yield claim, [part(f"M={m}", lead(rival, 60, m) - lead(rival, 20, m)) for m in channels]


def _on_reach(bench: _Bench) -> Claims:
    rate, lead = bench.rate, bench.lead
    pairs = [(f"{name} N={n}", one, n) for name, one in bench.rivals.items() for n in (40, 60)]
    similar = [part(label, lead(rival, n, 5, 1), alike) for label, rival, n in pairs]
    yield "At lambda 1, NNBB, MAB and random selection are alike", similar
    slower = [part(label, lead(rival, n, 5, 4) - lead(rival, n, 5, 1)) for label, rival, n in pairs]
    yield "From lambda 1 to 4, NNBB loses less than MAB and random selection", slower
    low = [below(label, rate(rival, n, 5), 80) for label, rival, n in pairs]
    yield "At lambda 3, MAB and random selection are below 80%", low
    ahead = [part(label, lead(rival, n, 5)) for label, rival, n in pairs]
    yield "At lambda 3, NNBB is above both", ahead

    def gap(series: str, reach: float) -> Rate:
        return rate(series, 40, 5, reach) - rate(series, 60, 5, reach)

    late = [part("lambda 3", gap("nnbb", 3), alike), part("lambda 4", gap("nnbb", 4), apart)]
    yield "For NNBB, the two networks (40 and 60 devices here) part only at lambda 4", late
    early = [part(name, gap(rival, 3), apart) for name, rival in bench.rivals.items()]
    yield "For MAB and random selection, they have parted at lambda 3", early


def _on_layers(bench: _Bench) -> Claims:
    rate, channels = bench.shape_rate, bench.design.shape_channels
    for shape, size in zip(SHAPES, ("2 x 1", "1 x 10", "2 x 15"), strict=True):
        ahead = [
            part(f"{name} M={m}", rate(shape, m) - rate(rival, m))
            for name, rival in bench.rivals.items()
            for m in channels
        ]
        yield f"With 40 devices, NNBB with hidden layers {size} beats both benchmarks", ahead
    for shape in SHAPES[1:]:
        best = [part(f"M={m}", rate("nnbb", m) - rate(shape, m)) for m in channels]
        yield f"NNBB 2 x 1 beats {_name(shape)}", best
        throughout = [
            part(f"M={m} {when} half", rate("nnbb", m, half) - rate(shape, m, half))
            for m in (5, 6)
            for half, when in enumerate(("first", "second"))
        ]
        yield f"NNBB 2 x 1 leads {_name(shape)} all through training", throughout
    for m, alarms in ((5, 15_200), (6, 31_000)):
        claim = f"With 40 devices on {m} channels, NNBB takes about {alarms:,} alarms to converge"
        yield claim, [convergence(bench.shape_case("nnbb", m), bench.measured, alarms)]


def _on_context(bench: _Bench) -> Claims:
    claim = (
        "The context is useful: with 60 devices and fading that is redrawn at each alarm, "
        "NNBB beats itself with the context zeroed"
    )
    yield claim, [part(f"M={m}", bench.lead("nnbb-zeroed", 60, m)) for m in bench.design.channels]


def _our_questions(bench: _Bench) -> Claims:
    rate, lead, channels = bench.rate, bench.lead, bench.design.channels
    for series, zeroed, network, fading in (
        ("static", "nnbb-zeroed", "the paper's NNBB", "never changes"),
        ("wide-scaled", "wide-zeroed", _WIDE, "is redrawn at each alarm"),
        ("static-wide-scaled", "wide-zeroed", _WIDE, "never changes"),
    ):
        claim = f"With fading that {fading}, {network} gains from its context (N=10, M=2)"
        yield claim, [part("gain", rate(series, 10, 2) - rate(zeroed, 10, 2))]
    for series, name in (("nnbb-thompson", "Thompson sampling"), ("nnbb-ucb", "UCB")):
        claim = f"{name} beats epsilon-greedy exploration (N=60, M=4)"
        yield claim, [part("lead", rate(series, 60, 4) - rate("nnbb", 60, 4))]
    gains = [
        part(size, rate(f"{series}-scaled", 60, 4) - rate(f"{series}-zeroed", 60, 4))
        for series, size in (("gentle", "2 x 1"), ("gentle-1x10", "1 x 10"))
    ]
    yield "At a low learning rate, with redrawn fading, a scaled context beats a zeroed one", gains
    ahead = [part(f"M={m}", lead("aloha", 60, m)) for m in channels]
    yield "With 60 devices, NNBB beats tuned ALOHA", ahead


def _claims(bench: _Bench) -> Iterator[tuple[str, str, Sequence[Part]]]:
    for group in (_on_devices, _on_channels, _on_reach, _on_layers, _on_context):
        yield from ((CLAIM, *claim) for claim in group(bench))
    yield from ((QUESTION, *claim) for claim in _our_questions(bench))


def _measured(parts: Sequence[Part]) -> str:
    return "; ".join(one.text for one in parts)


def judge_claims(design: Design, measured: Mapping[Case, Measured]) -> pd.DataFrame:
    """Columns paper, kind, claim, measured, verdict and note. Short runs give no verdict."""
    bench, rows = _Bench(design, measured), []
    slow_mab = _claims(replace(bench, mab="mab-slow"))
    for (kind, claim, parts), (*_, slow) in zip(_claims(bench), slow_mab, strict=True):
        cases = {case for one in parts for case in one.cases}
        verdict, notes = combined(one.verdict for one in parts), []
        if (shortest := min(case.alarms for case in cases)) < FULL_LENGTH:
            verdict = NOT_TESTED
            notes.append(f"Runs of {shortest:,} alarms are too short to have converged.")
        else:
            if changed := [one for one in slow if one not in parts]:
                other = combined(one.verdict for one in slow)
                notes.append(f"With MAB's slow tau: {other}; {_measured(changed)}.")
            if rising := sorted(case for case in cases if still_rising(measured[case])):
                notes.append(f"Still improving at the end: {'; '.join(map(_describe, rising))}.")
        rows.append(("NNBB", kind, claim, _measured(parts), verdict, " ".join(notes)))
    return pd.DataFrame(rows, columns=["paper", "kind", "claim", "measured", "verdict", "note"])
