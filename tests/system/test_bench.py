# SPDX-License-Identifier: Apache-2.0
"""Each section of the benchmark yields numbers. It makes a rig inside this one."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from bench.log import log_trials
from bench.machines import Starts
from bench.trial import Row
from rig import BUILD


def bench(machine, *options, timeout=None):
    env = {"PYTHONPATH": str(machine.python_path), "CORPOCLAW_BUILD_DIR": str(BUILD)}
    return machine.run("python3", "-Bm", "bench", *options, env=env, timeout=timeout).check().stdout


def measured_rows(machine, section):
    saved = machine.make_folder() / "samples.json"
    bench(machine, "--only", section, "--scale", 0.02, "--rounds", 2, "--json", saved, timeout=900)
    return [row for row in json.loads(saved.read_text())["sections"][section] if not row["remark"]]


def test_the_benchmark_prints_every_ratio(machine):
    brief = ("--rounds", 2, "--repeats", 1, "--seconds", "0.05")
    plot = machine.make_folder() / "plot.svg"
    chosen = ("--only", "network", "--only", "kill", "--plot", plot)
    output = bench(machine, *brief, *chosen)

    judged = re.findall(r"[\d)] +[<>]= [\d.]+ (met|MISSED)$", output, re.MULTILINE)
    assert len(judged) >= 4
    assert len(ElementTree.parse(plot).findall("{*}circle")) == len(judged)


@pytest.mark.soak
def test_the_benchmarks_of_starts_memory_and_churn_run(machine):
    brief = ("--rounds", 2, "--repeats", 1, "--scale", "0.5", "--minutes", "0.01")
    chosen = ("--only", "start", "--only", "memory", "--only", "soak")
    output = bench(machine, *brief, *chosen)

    for title in "run -- true on runsc", "more for each sandbox", "descriptors":
        assert re.search(rf"^{title}, \w+ +[1-9]", output, re.MULTILINE)
    assert re.search("^control: one sandbox leaked.* seen$", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("side", "target", "usual", "slowed"), [("at_least", 0.97, 90, 84), ("at_most", 1.25, 140, 200)]
)
def test_a_control_is_not_seen_just_because_its_row_misses(side, target, usual, slowed):
    row = Row("row", "", [usual], [100], beside="bare", **{side: target})
    idle_brake = replace(row, **{side: row.control_target})

    assert not row.meets_target
    assert idle_brake.meets_target
    assert not replace(idle_brake, ours=[slowed]).meets_target


def test_the_benchmark_of_the_log_runs(machine):
    assert all(trial.ours() > 0 and trial.bare() > 0 for trial in log_trials(machine, 2000))


@pytest.mark.soak
def test_the_benchmark_of_machines_runs(agent):
    with Starts(agent, "qemu", "tcg") as starts:
        assert all(trial.bare() > 0 for trial in starts.trials())
        assert re.match(r"each added clone: [1-9]", starts.describe_memory(added=1))


@pytest.mark.soak
@pytest.mark.parametrize("section", ["network", "verdict"])
def test_each_row_about_the_filter_has_its_samples(machine, section):
    rows = measured_rows(machine, section)

    assert {row["control"] for row in rows} == {False, True}
    for row in rows:
        assert len(row["ours"]) == len(row["bare"]) >= 2 and all(row["ours"] + row["bare"]), row


@pytest.mark.soak
@pytest.mark.parametrize(
    ("section", "title"), [("loop", "an agent's loop"), ("tiers", "the loop on gvisor")]
)
def test_each_row_about_a_loop_has_its_samples(machine, section, title):
    rows = measured_rows(machine, section)

    assert title in [row["title"] for row in rows]
    for row in rows:
        assert [sample > 0 for sample in row["ours"] + row["bare"]] == [True] * 4, row


@pytest.mark.soak
def test_the_benchmark_of_the_hooks_yields_numbers(machine):
    """It boots a guest of its own, and takes minutes."""
    output = bench(machine, "--only", "hooks", "--rounds", 2, "--scale", 0.1, timeout=1800)

    assert len(re.findall(r"<= 1\.0[15] (met|MISSED)$", output, re.MULTILINE)) == 8
    assert "our log: has all 201 refusals" in output
