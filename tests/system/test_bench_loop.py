# SPDX-License-Identifier: Apache-2.0
"""The benchmark's sections about an agent's loop yield numbers. On request: they take a minute."""

import json
import sys

import pytest

from rig import BUILD


@pytest.mark.soak
@pytest.mark.parametrize(
    ("section", "title"), [("loop", "an agent's loop"), ("tiers", "the loop on gvisor")]
)
def test_each_row_has_its_samples(machine, section, title):
    saved = machine.make_folder() / "samples.json"
    options = "--only", section, "--scale", "0.02", "--rounds", "2", "--json", saved
    env = {"PYTHONPATH": str(machine.python_path), "CORPOCLAW_BUILD_DIR": str(BUILD)}

    machine.run(sys.executable, "-Bm", "bench", *options, env=env, timeout=900).check()

    rows = [r for r in json.loads(saved.read_text())["sections"][section] if not r["remark"]]
    assert title in [row["title"] for row in rows]
    for row in rows:
        assert [sample > 0 for sample in row["ours"] + row["bare"]] == [True] * 4, row
