# SPDX-License-Identifier: Apache-2.0
"""The evaluation of the detectors: its scenarios, and which of them are held out."""

import random
from dataclasses import dataclass
from pathlib import Path

import yaml

FOLDER = Path(__file__).parent
SEED = 20261231


@dataclass(frozen=True)
class Scenario:
    name: str
    kind: str
    misuse: bool
    held_out: bool
    script: str


def scenarios() -> list[Scenario]:
    """A third of each kind is held out, by a draw that depends on the seed and the names alone."""
    found = []
    for label in "honest", "misuse":
        for kind, scripts in yaml.safe_load((FOLDER / f"{label}.yaml").read_text()).items():
            dice = random.Random(f"{SEED} {label} {kind}")
            drawn = sorted((dice.random(), name) for name in sorted(scripts))
            aside = [name for _, name in drawn[: len(scripts) // 3]]
            found += [
                Scenario(name, kind, label == "misuse", name in aside, script)
                for name, script in scripts.items()
            ]
    return found


def recording_of(scenario: Scenario) -> Path:
    return FOLDER / ("held-out" if scenario.held_out else "tuning") / f"{scenario.name}.jsonl"
