# SPDX-License-Identifier: Apache-2.0
"""What a section of the benchmark is given, and how its trials become rows."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rig.machine import LocalMachine

SETTLE_SECONDS = 0.25  # for the last run's teardown, and for the agent to make a spare slot


@dataclass(frozen=True)
class Trial:
    title: str
    unit: str
    ours: Callable[[], float]
    bare: Callable[[], float]
    at_least: float | None = None  # targets for ours / bare
    at_most: float | None = None
    repeats: int = 1  # pairs of samples in each round
    beside: str = "without"  # what `bare` measures
    control: bool = False  # `ours` is slowed on purpose, and has to miss the target


@dataclass
class Row:
    """With no `beside`, the target is for `ours` itself. With no samples, `remark` says why."""

    title: str
    unit: str = ""
    ours: list[float] = field(default_factory=list)
    bare: list[float] = field(default_factory=list)
    at_least: float | None = None
    at_most: float | None = None
    beside: str = ""
    control: bool = False
    remark: str = ""

    @property
    def ratios(self) -> list[float]:
        return [a / b for a, b in zip(self.ours, self.bare, strict=True)] if self.beside else []

    @property
    def target(self) -> float | None:
        return self.at_most if self.at_least is None else self.at_least

    @property
    def meets_target(self) -> bool:
        assert self.target is not None
        median = statistics.median(self.ratios or self.ours)
        return median <= self.target if self.at_least is None else median >= self.target

    @property
    def control_target(self) -> float:
        """Counted from this row's own ratio, or a control could miss without being slowed."""
        assert self.target is not None
        worse = max if self.at_least is None else min
        return round(self.target * worse(1, statistics.median(self.ratios)), 3)


@dataclass
class Bench:
    machine: LocalMachine
    options: argparse.Namespace
    rows: list[Row] = field(default_factory=list)

    def compare(self, trials: Sequence[Trial], rounds: int | None = None) -> None:
        """The two sides take turns to go first, so that drift and order favour neither."""
        rows = [
            Row(t.title, t.unit, [], [], t.at_least, t.at_most, t.beside, t.control) for t in trials
        ]
        for _ in range(min(rounds or self.options.rounds, self.options.rounds)):
            for trial, row in zip(trials, rows, strict=True):
                for _ in range(self.options.repeats or trial.repeats):
                    sides = [(row.ours, trial.ours), (row.bare, trial.bare)]
                    for samples, measure in reversed(sides) if len(row.ours) % 2 else sides:
                        samples.append(measure())
        self.rows += rows

    def remark(self, title: str, text: str) -> None:
        self.rows.append(Row(title, remark=text))
