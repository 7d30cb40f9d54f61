# SPDX-License-Identifier: Apache-2.0
"""The demo and the benchmark keep working. Each makes a rig of its own inside this one."""

import re

from rig import BUILD, SOURCE
from rig.internet import GREETING

ENV = {"PYTHONPATH": str(SOURCE / "tests"), "CORPOCLAW_BUILD_DIR": str(BUILD)}


def test_the_demo(machine):
    output = machine.run("python3", "-B", "-m", "rig.demo", env=ENV).check().stdout

    assert GREETING in output
    assert "(exit status 137)" in output
    assert "DNS included: 0" in output


def test_the_benchmark_prints_every_ratio(machine):
    brief = ("--rounds", 2, "--seconds", "0.05")
    output = machine.run("python3", "-B", "-m", "bench", *brief, env=ENV).check().stdout

    assert len(re.findall(r"\d\) +[<>]= [\d.]+ (met|MISSED)$", output, re.MULTILINE)) == 4
