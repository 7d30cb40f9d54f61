# SPDX-License-Identifier: Apache-2.0
"""The scripts keep working. The demo and the benchmark each make a rig inside this one."""

import re
from xml.etree import ElementTree

import pytest

from bench.log import log_trials
from bench.machines import Starts
from rig import BUILD, SOURCE
from rig.agent import KILLED
from rig.egress_cases import CURL, FILES, allow
from rig.internet import GREETING

ENV = {"PYTHONPATH": str(SOURCE / "tests"), "CORPOCLAW_BUILD_DIR": str(BUILD)}


def test_run_is_offline_unless_it_is_given_a_policy(machine, agent, internet):
    def run(*words):
        return machine.run(SOURCE / "scripts/run", *words, cwd=agent.workspace, env=agent.env)

    fetch = f"{CURL} -o greeting https://files.example.com/hello".split()
    assert run(*fetch).status == KILLED
    assert internet.seen().packets == []

    run("--policy", agent.policy_file(allow(FILES)), "--", *fetch).check()
    assert (agent.workspace / "greeting").read_text() == GREETING


def test_the_demo(machine):
    output = machine.run("python3", "-B", "-m", "rig.demo", env=ENV).check().stdout

    assert GREETING in output
    assert "(exit status 137)" in output
    assert "DNS included: 0" in output


def test_the_benchmark_prints_every_ratio(machine):
    brief = ("--rounds", 2, "--repeats", 1, "--seconds", "0.05")
    plot = machine.make_folder() / "plot.svg"
    chosen = ("--only", "network", "--only", "kill", "--plot", plot)
    output = machine.run("python3", "-B", "-m", "bench", *brief, *chosen, env=ENV).check().stdout

    judged = re.findall(r"[\d)] +[<>]= [\d.]+ (met|MISSED)$", output, re.MULTILINE)
    assert len(judged) >= 4
    assert len(ElementTree.parse(plot).findall("{*}circle")) == len(judged)


@pytest.mark.soak
def test_the_benchmarks_of_starts_memory_and_churn_run(machine):
    brief = ("--rounds", 2, "--repeats", 1, "--scale", "0.5", "--minutes", "0.01")
    chosen = ("--only", "start", "--only", "memory", "--only", "soak")
    ran = machine.run("python3", "-B", "-m", "bench", *brief, *chosen, env=ENV).check()

    for title in "run -- true on runsc", "more for each sandbox", "descriptors":
        assert re.search(rf"^{title}, \w+ +[1-9]", ran.stdout, re.MULTILINE)
    assert re.search("^control: one sandbox leaked.* seen$", ran.stdout, re.MULTILINE)


def test_the_benchmark_of_the_log_runs(machine):
    assert all(trial.ours() > 0 and trial.bare() > 0 for trial in log_trials(machine, 2000))


@pytest.mark.soak
def test_the_benchmark_of_machines_runs(agent):
    with Starts(agent, "qemu", "tcg") as starts:
        assert all(trial.bare() > 0 for trial in starts.trials())
        assert re.match(r"each added clone: [1-9]", starts.describe_memory(added=1))
