# SPDX-License-Identifier: Apache-2.0
"""The benchmark of the hooks boots a guest of its own and takes minutes, so it is on request."""

import re

import pytest

from rig import BUILD, SOURCE

pytestmark = pytest.mark.soak


def test_the_benchmark_of_the_hooks_yields_numbers(machine):
    env = {"PYTHONPATH": str(SOURCE / "tests"), "CORPOCLAW_BUILD_DIR": str(BUILD)}
    brief = ("--only", "hooks", "--rounds", 2, "--scale", "0.1")
    output = machine.run("python3", "-B", "-m", "bench", *brief, env=env, timeout=1800).check()

    assert len(re.findall(r"<= 1\.0[15] (met|MISSED)$", output.stdout, re.MULTILINE)) == 8
    assert "our log: has all 201 refusals" in output.stdout
