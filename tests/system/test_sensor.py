# SPDX-License-Identifier: Apache-2.0
"""The sensor inside gVisor: what it cannot tell is counted, and its end is never quiet."""

import os
import signal
from pathlib import Path

import pytest

from background import PATIENCE, listed, sandbox


@pytest.fixture
def runtime():
    return "gvisor"


def test_an_exec_that_the_sink_drops_is_counted(run, events, runtime):
    script = "/bin/true plain; /bin/true $(printf '\\377'); /bin/true $(seq 70000); /bin/true last"

    run("", "sh", "-c", script).check()

    assert [e["argv"][1] for e in events("exec") if e["path"].endswith("true")] == ["plain", "last"]
    assert [(e["source"], e["count"]) for e in events("loss")] == [("sensor", 1)] * 2


def test_the_reader_is_confined_and_its_death_ends_the_sandbox(agent, runtime, workspace):
    with sandbox(agent, before="echo work >made") as run:
        supervisor = listed(agent)[0]["supervisor_pid"]
        [reader] = (
            path.parent
            for path in Path("/proc").glob("[0-9]*/status")
            if is_reader_of(supervisor, path)
        )
        assert "Seccomp:\t2" in (reader / "status").read_text()
        assert "Uid:\t0" not in (reader / "status").read_text()
        assert not (reader / "root" / agent.state_dir.relative_to("/")).exists()

        os.kill(int(reader.name), signal.SIGKILL)

        assert run.wait(PATIENCE) == 125
        assert "sensor failed: Killed" in run.stderr.read()
    assert not (workspace / "made").exists()


def is_reader_of(supervisor, status):
    try:
        text = status.read_text()
    except OSError:
        return False
    return "corpoclaw-sense" in text and f"PPid:\t{supervisor}\n" in text
