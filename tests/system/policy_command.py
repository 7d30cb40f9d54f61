# SPDX-License-Identifier: Apache-2.0
"""`corpoclaw policy` without the rig. A test file imports the fixtures `world` and `folder`."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from rig import BUILD, SOURCE

SCHEMA = json.loads((SOURCE / "schemas/policy.schema.json").read_text())
EXAMPLE = re.search(r"```yaml\n(.*?)```", (SOURCE / "docs/policy.md").read_text(), re.S)[1]
V1 = "version: 1\n"


@pytest.fixture(scope="session")
def world():
    """Replaces the rig, which these tests do not need."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A workspace as the current folder, with the manual's example in it as p.yaml."""
    workspace = tmp_path / "home/work"
    workspace.mkdir(parents=True)
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("HOME", str(workspace.parent))
    Path("p.yaml").write_text(EXAMPLE)


def policy(*arguments, stdin=""):
    command = [BUILD / "bin/corpoclaw", "policy", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def answer(*arguments, stdin=""):
    result = policy(*arguments, "--json", stdin=stdin)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)
