# SPDX-License-Identifier: Apache-2.0
"""The benchmark's sections about the filter yield numbers. On request: they take seconds each."""

import json
import sys

import pytest

from rig import BUILD

pytestmark = pytest.mark.soak


@pytest.mark.parametrize("section", ["network", "verdict"])
def test_each_row_has_its_samples(machine, section):
    saved = machine.make_folder() / "samples.json"
    options = "--only", section, "--scale", "0.02", "--rounds", "2", "--json", saved
    env = machine.environment(
        {"PYTHONPATH": str(machine.python_path), "CORPOCLAW_BUILD_DIR": str(BUILD)}
    )

    machine.run(sys.executable, "-Bm", "bench", *options, env=env, timeout=900).check()

    rows = [row for row in json.loads(saved.read_text())["sections"][section] if not row["remark"]]
    assert {row["control"] for row in rows} == {False, True}
    for row in rows:
        assert len(row["ours"]) == len(row["bare"]) >= 2 and all(row["ours"] + row["bare"]), row
